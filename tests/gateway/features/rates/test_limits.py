import asyncio
import sys

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta.errors import LIMITED, Refused
from regleta.features.rates import Window
from regleta.mounts import base as places
from regleta.settings.tables import Rate
from tests.support.clients import error_of, over_http, text_of, until

CONFIG = """
mounts.probe = { plugin = "probe", max_concurrency = 64 }
plugins = []
agents.slow = { key = "slow-key", allow = ["probe"], rate = "3/hour" }
agents.other = { key = "other-key", allow = ["probe"], rate = "3 per hour" }
agents.flood = { key = "flood-key", allow = ["probe"] }
"""


async def test_past_its_rate_an_agent_is_told_when_to_retry_and_others_go_on(serve, regleta, probe, in_store):
    served = serve(CONFIG)
    async with over_http(served, "slow-key") as slow, over_http(served, "other-key") as other:
        for _ in range(5):
            await slow.list_tools()
        assert not (await slow.call_tool("echo")).is_error
        await slow.read_resource("note://first")
        await slow.get_prompt("review", {"topic": "x"})
        refused = await slow.call_tool("echo")
        assert refused.is_error
        assert "slow may make 3 calls per hour. Retry in 3" in text_of(refused)
        assert (await error_of(slow.read_resource("note://first"))).code == LIMITED
        assert (await slow.list_tools()).tools
        assert not (await other.call_tool("echo")).is_error
    # Another process learns of the calls from the store, which is written a moment after them.
    await until(lambda: in_store("SELECT sum(calls) FROM regleta_usage WHERE agent = 'slow'") == [(3,)])
    assert "Rate limit reached" in regleta("call", "probe_echo", "--agent", "slow").stderr


def test_a_wrong_rate_is_explained(configure, regleta):
    configure('agents.bot.rate = "60/fortnight"')
    assert 'such as "60/minute"' in regleta("check").stderr


@given(st.integers(1, 20), st.lists(st.floats(0, 20), max_size=200))
def test_no_window_holds_more_than_the_rate_and_the_wait_is_true(calls, gaps):
    rate, window, now, passed = Rate(calls, "minute", 60), Window(), 0.0, []
    for gap in gaps:
        now += gap
        if wait := window.wait(rate, now):
            # Slots may hold a call back for a hundredth of the window longer.
            assert sum(at > now - 60.61 for at in passed) >= calls
            now += wait + 1e-6
            assert window.wait(rate, now) == 0
        window.add(now, 1, 60)
        passed.append(now)
        assert sum(at > now - 60 for at in passed) <= calls


async def test_a_flood_does_not_starve_another_agent(serve, probe, tmp_path):
    served = serve(CONFIG)
    async with over_http(served, "flood-key") as flood, over_http(served, "other-key") as other:
        markers = [tmp_path / f"marker{number}" for number in range(60)]
        blocking = [
            asyncio.create_task(flood.call_tool("block", {"seconds": 8, "marker": str(m)})) for m in markers
        ]
        await until(lambda: all(marker.exists() for marker in markers))
        assert (await other.call_tool("whoami")).structured_content["name"] == "other"
        assert not any(call.done() for call in blocking)
        served.process.kill()
        for call in blocking:
            call.cancel()
        await asyncio.gather(*blocking, return_exceptions=True)


async def test_a_free_place_goes_to_the_agent_that_holds_the_fewest(monkeypatch):
    monkeypatch.setattr(places, "MOST_WAITING", 5)
    shared, served = places.FairSemaphore(2), []

    async def wait(agent):
        await shared.acquire(agent)
        served.append(agent)

    waiting = [asyncio.create_task(wait(agent)) for agent in ["flood"] * 7 + ["gone", "other"]]
    await anyio.wait_all_tasks_blocked()
    with pytest.raises(Refused, match="5 of your calls already wait"):
        await shared.acquire("flood")
    waiting[-2].cancel()
    for _ in range(2):
        shared.release("flood")
        await anyio.wait_all_tasks_blocked()
    assert served == ["flood", "flood", "other", "flood"]
    for task in waiting:
        task.cancel()


async def test_one_agents_streams_leave_room_for_anothers(serve, probe):
    few = "from regleta.transports import subscriptions; subscriptions.MAX_STREAMS = 1"
    served = serve(CONFIG, command=(sys.executable, "-c", f"{few}; from regleta.cli import main; main()"))
    async with (
        over_http(served, "flood-key") as flood,
        over_http(served, "other-key") as other,
        flood.listen(tools_list_changed=True),
        other.listen(tools_list_changed=True),
    ):
        refusal = await error_of(flood.listen(tools_list_changed=True).__aenter__())
    assert "flood already has 1 open streams" in refusal.message
