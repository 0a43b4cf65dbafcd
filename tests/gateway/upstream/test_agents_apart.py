"""What one agent does on a shared server never reaches another."""

import asyncio
from pathlib import Path

import pytest

from tests.support.clients import ERAS, choose_green, error_of, over_http, until
from tests.support.mounting import alive, http_mount, unruly, value_of, when_ready
from tests.support.processes import eventually
from tests.support.unruly_http import unruly_on_http

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

AGENTS = """
plugins = []
legacy_sessions = true
agents.a = { key = "key-a", allow = ["*"], admin = true }
agents.b = { key = "key-b", allow = ["*"] }
"""


class Caller:
    """A client that notes every question and log message."""

    def __init__(self, served, key, version):
        self.received = []
        callbacks = {"elicitation_callback": self.on_question, "logging_callback": self.on_log}
        self.connection = over_http(served, key, mode=version, log_level="debug", **callbacks)

    async def on_question(self, context, params):
        self.received.append(params.message)
        return await choose_green(context, params)

    async def on_log(self, params):
        self.received.append(params.data)

    async def on_progress(self, progress, total, message):
        self.received.append(message)


async def ask_while_another_agent_calls(served, version):
    a, b = Caller(when_ready(served, key="key-a"), "key-a", version), Caller(served, "key-b", version)
    async with a.connection as asking, b.connection as holding:
        held = asyncio.create_task(holding.call_tool("u_hold"))
        await until(Path("started").exists)
        answer = value_of(await asking.call_tool("u_ask"))
        Path("release").touch()
        await held
    assert b.received == []
    return answer, a.received


@pytest.mark.parametrize("version", ERAS)
async def test_on_a_shared_stream_a_question_during_two_calls_goes_to_nobody(serve, version):
    answer, received = await ask_while_another_agent_calls(serve(AGENTS + unruly("u")), version)
    assert ("cannot tell which call" in answer, received) == (True, [])


@pytest.mark.parametrize("version", ERAS)
async def test_on_http_a_question_belongs_to_the_stream_that_it_came_on(serve, version):
    with unruly_on_http() as server:
        answer, received = await ask_while_another_agent_calls(
            serve(AGENTS + http_mount("u", f"{server.base}/mcp")), version
        )
    assert (answer, received) == ("green", ["about to ask", "Which colour?"])


async def test_isolation_leaves_no_doubt_either(serve):
    served = serve(AGENTS + unruly("u", more='isolation = "agent"'))
    assert await ask_while_another_agent_calls(served, "auto") == ("green", ["about to ask", "Which colour?"])


async def test_the_question_of_an_abandoned_call_does_not_go_to_the_next_caller(serve):
    served = when_ready(serve(AGENTS + unruly("u", more="timeout = 2")), key="key-a")
    abandoned = served.call("u_hold", {"until": "ask-now", "then": "ask"}, "key-a")
    assert "timed out" in abandoned["result"]["content"][0]["text"]
    b = Caller(served, "key-b", "auto")
    async with b.connection as client:
        held = asyncio.create_task(client.call_tool("u_hold", {"started": "b-started"}))
        await until(Path("b-started").exists)
        Path("ask-now").touch()
        await until(Path("asked").exists)
        Path("release").touch()
        await held
    assert b.received == []


@pytest.mark.parametrize("version", ERAS)
async def test_what_a_server_sends_after_one_agents_call_does_not_go_to_the_next_agent(serve, version):
    served = when_ready(serve(AGENTS + unruly("u")), key="key-a")
    a, b = Caller(served, "key-a", version), Caller(served, "key-b", version)
    async with a.connection as first, b.connection as second:
        assert value_of(await first.call_tool("u_ask")) == "green"
        await first.call_tool("u_linger", progress_callback=a.on_progress)
        held = asyncio.create_task(second.call_tool("u_hold", progress_callback=b.on_progress))
        await until(Path("started").exists)
        Path("go-on").touch()
        await until(Path("sent").exists)
        Path("release").touch()
        await held
        assert (a.received, b.received) == (["about to ask", "Which colour?"], [])
        assert value_of(await second.call_tool("u_ask")) == "green"


async def test_a_question_that_is_never_answered_frees_its_slot(connect):
    config = "plugins = []" + unruly("u", more="timeout = 1\nmax_concurrency = 1")
    async with connect(config, elicitation_callback=choose_green) as client:
        asked = await client.session.call_tool("u_ask", allow_input_required=True)
        await until(lambda: Path("asked").exists() and "did not answer in time" in Path("asked").read_text())
        late = client.session.call_tool("u_ask", request_state=asked.request_state)
        assert "has ended" in (await error_of(late)).message
        assert value_of(await client.call_tool("u_ask")) == "green"


def test_a_caller_with_no_session_is_told_how_to_be_asked(serve):
    assert "legacy_sessions = true" in value_of(serve("plugins = []" + unruly("u")).call("u_ask"))


def test_isolation_gives_each_agent_a_server_that_ends_when_idle(serve):
    served = serve(AGENTS + unruly("shared") + unruly("own", more='isolation = "agent"\nidle_timeout = 2'))
    for mount, seen_by_b in [("shared", "from a"), ("own", None)]:
        served.call(f"{mount}_remember", {"value": "from a"}, "key-a")
        assert value_of(served.call(f"{mount}_remember", key="key-a")) == "from a"
        assert value_of(served.call(f"{mount}_remember", key="key-b")) == seen_by_b
    pid = value_of(served.call("own_pid", key="key-a"))
    eventually(lambda: not alive(pid))
    assert value_of(served.call("own_remember", key="key-a")) is None


def test_isolation_gives_each_agent_its_own_instance_of_a_plugin(serve, install):
    install(
        "tally",
        """
        from itertools import count
        from mcp.server.mcpserver import MCPServer
        def regleta_server():
            server, numbers = MCPServer("tally", log_level=None), count(1)
            @server.tool()
            def take() -> dict[str, int]: return {"v": next(numbers)}
            return server
        """,
    )
    served = serve(AGENTS + 'mounts.t = { plugin = "tally", isolation = "agent" }')
    assert [value_of(served.call("t_take", key=f"key-{agent}")) for agent in "aab"] == [1, 2, 1]


async def test_what_a_subscription_makes_a_server_log_does_not_go_to_a_running_call(serve):
    served = when_ready(serve(AGENTS + unruly("u")), key="key-a")
    b = Caller(served, "key-b", "auto")
    async with b.connection as holding, over_http(served, "key-a") as subscribing:
        held = asyncio.create_task(holding.call_tool("u_hold"))
        await until(Path("started").exists)
        async with subscribing.listen(resource_subscriptions=["x://u/private"]):
            Path("release").touch()
            await held
    assert b.received == []
