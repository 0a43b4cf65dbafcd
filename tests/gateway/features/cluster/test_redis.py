"""Two gateway processes on one Redis: what their users see, also while it is unavailable."""

import asyncio
import re

import anyio
import pytest
from mcp import types
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

from tests.support import probe
from tests.support.clients import choose_green, error_of, over_http, text_of, until
from tests.support.mounting import unruly, value_of, when_ready
from tests.support.processes import eventually

GREEN = {"question": types.ElicitResult(action="accept", content={"colour": "green"})}
CONFIG = """
admin_key = "admin-key"
plugins = []
mounts.probe = { plugin = "probe" }
agents.ten = { key = "ten-key", allow = ["probe"], rate = "10/minute" }
agents.busy = { key = "busy-key", allow = ["probe"], rate = "1000000/day" }
agents.asker = { key = "asker-key", allow = ["u"], rate = "2/hour" }
agents.free = { key = "free-key", allow = ["probe", "u"] }
""" + unruly("u")


@pytest.fixture(scope="module")
def replicas(start_replicas):
    replicas = start_replicas(CONFIG, {"probe": probe.PLUGIN})
    for each in replicas:
        when_ready(each, key="admin-key")
    return replicas


def outcomes(served, agent):
    return sorted(row["outcome"] for row in served.items(f"audit?agent={agent}&limit=200", "admin-key"))


async def test_of_calls_fired_at_both_at_once_exactly_the_rate_passes(replicas):
    a, b = replicas
    async with over_http(a, "ten-key") as at_a, over_http(b, "ten-key") as at_b:
        results = await asyncio.gather(*(client.call_tool("probe_echo") for client in [at_a, at_b] * 20))
    refusals = [text_of(result) for result in results if result.is_error]
    assert len(refusals) == 30
    for text in refusals:
        assert re.fullmatch(
            r"Rate limit reached: ten may make 10 calls per minute\. Retry in [4-6]\d s\.", text
        )
    await until(lambda: outcomes(a, "ten") == ["limited"] * 30 + ["ok"] * 10)
    command = replicas.regleta("call", "probe_echo", "--agent", "ten")
    assert "Rate limit reached" in command.stdout + command.stderr


async def test_an_answer_finds_its_parked_call_and_is_counted_once(replicas):
    a, b = replicas
    async with (
        over_http(a, "asker-key", elicitation_callback=choose_green) as at_a,
        over_http(b, "asker-key", elicitation_callback=choose_green) as at_b,
    ):
        asked = await at_a.session.call_tool("u_ask", allow_input_required=True)
        answer = {"input_responses": GREEN, "request_state": asked.request_state}
        assert value_of(await at_b.session.call_tool("u_ask", **answer)) == "green"
    await until(lambda: outcomes(a, "asker") == ["ok", "pending"])


async def test_a_listener_hears_what_a_call_at_the_other_changed(replicas):
    a, b = replicas
    uri = "note://probe/first"
    async with over_http(a, "free-key") as at_a, at_a.listen(resource_subscriptions=[uri]) as events:
        await asyncio.to_thread(b.call, "probe_touch", {"uri": "note://first"}, "free-key")
        with anyio.fail_after(30):
            assert await anext(events) == ResourceUpdated(uri)


@pytest.mark.parametrize("how", ["stopped", "frozen"])
async def test_while_redis_is_unavailable_only_agents_without_a_rate_go_on(replicas, redis_server, how):
    a, _ = replicas
    failed_before = outcomes(a, "busy").count("error")
    async with over_http(a, "free-key") as free, free.listen(tools_list_changed=True) as events:
        with getattr(redis_server, how)():
            refused = a.call("probe_echo", key="busy-key")["result"]
            assert refused["isError"]
            assert "cannot be checked while Redis is unavailable" in refused["content"][0]["text"]
            assert not (await free.call_tool("probe_echo")).is_error
            eventually(lambda: all(each.get("/ready").status_code == 503 for each in replicas))
            assert a.get("/ready").json() == {"status": "failed"}
            redis = a.get("/ready", "admin-key").json()["redis"]
            assert redis["state"] == "failed"
            assert re.search("did not answer|Connection", redis["error"])
            eventually(lambda: outcomes(a, "busy").count("error") == failed_before + 1)
        with anyio.fail_after(30):
            assert await anext(events) == ToolsListChanged()
    replicas.wait_until_ready()
    assert not any(each.call("probe_echo", key="busy-key")["result"].get("isError") for each in replicas)


async def test_an_answer_for_a_process_that_was_killed_says_that_the_call_has_ended(replicas):
    """The last test of this file, as it leaves one replica."""
    a, b = replicas
    async with over_http(a, "free-key", elicitation_callback=choose_green) as at_a:
        asked = await at_a.session.call_tool("u_ask", allow_input_required=True)
    a.process.kill()
    a.process.wait()
    async with over_http(b, "free-key", elicitation_callback=choose_green) as at_b:
        answer = at_b.session.call_tool("u_ask", input_responses=GREEN, request_state=asked.request_state)
        assert "has ended. Call again" in (await error_of(answer)).message
