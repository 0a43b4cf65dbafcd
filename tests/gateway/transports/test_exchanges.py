"""What travels beside a call: progress, logs, cancellation, questions and change notifications."""

import socket
from contextlib import asynccontextmanager
from json import dumps
from pathlib import Path

import anyio
import pytest
from mcp import types
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

from tests.support.clients import (
    ERAS,
    choose_green,
    error_of,
    over_http,
    over_stdio,
    text_of,
    tool_names,
    until,
)
from tests.support.processes import eventually

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

ROADS = ["http", "http legacy", "http session", "stdio", "stdio legacy"]


@pytest.fixture
def reach(configure, serve, probe):
    @asynccontextmanager
    async def client_on(road, **options):
        options["mode"] = "legacy" if " " in road else "auto"
        configure(probe + f"legacy_sessions = {str('session' in road).lower()}")
        opening = over_stdio(**options) if "stdio" in road else over_http(serve(None), **options)
        async with opening as client:
            yield client

    return client_on


@pytest.mark.parametrize("road", ROADS)
async def test_progress_logs_and_questions_reach_the_caller(reach, road):
    progress, logs = [], []

    async def on_progress(*report):
        progress.append(report)

    async def on_log(params):
        logs.append(params.data)

    options = {"logging_callback": on_log, "log_level": "debug", "elicitation_callback": choose_green}
    async with reach(road, **options) as client:
        assert text_of(await client.call_tool("probe_count", progress_callback=on_progress)) == "counted"
        await until(lambda: len(progress) == len(logs) == 2)
        assert (progress, logs) == ([(1, 2, "step 1"), (2, 2, "step 2")], ["step detail", "step warning"])
        if road == "http legacy":
            assert "legacy_sessions = true" in (await error_of(client.call_tool("probe_paint"))).message
        else:
            assert text_of(await client.call_tool("probe_paint")) == "painted green"


@pytest.mark.parametrize("road", ["http", "http session", "stdio", "stdio legacy"])
async def test_a_cancelled_call_stops_in_the_plugin(reach, road):
    marker = Path("marker")
    async with reach(road) as client, anyio.create_task_group() as calls:
        calls.start_soon(client.call_tool, "wait", {"seconds": 600, "marker": "marker"})
        await until(marker.exists)
        calls.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await until(lambda: marker.read_text() == "cancelled")


def test_a_hang_up_cancels_a_call_that_has_no_session(serve, probe):
    served = serve(probe)
    params = {"name": "wait", "arguments": {"seconds": 600, "marker": "marker"}}
    body = dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    with socket.create_connection(("127.0.0.1", int(served.base.rpartition(":")[2]))) as connection:
        connection.sendall(
            f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(Path("marker").exists)
    eventually(lambda: Path("marker").read_text() == "cancelled")
    assert served.get("/health").status_code == 200
    assert "error" not in served.output


async def test_a_question_is_answered_on_any_process_but_only_by_its_agent(serve, probe):
    agents = 'agents = { a = { key = "key-a", allow = ["*"] }, b = { key = "key-b", allow = ["*"] } }'
    first, second = serve(probe + agents), serve(None)
    async with over_http(first, "key-a", elicitation_callback=choose_green) as client:
        asked = await client.session.call_tool("paint", allow_input_required=True)
    answer = {
        "input_responses": {key: await choose_green(None, None) for key in asked.input_requests},
        "request_state": asked.request_state,
    }
    async with over_http(second, "key-b", elicitation_callback=choose_green) as client:
        assert "requestState" in (await error_of(client.session.call_tool("paint", **answer))).message
    async with over_http(second, "key-a", elicitation_callback=choose_green) as client:
        assert text_of(await client.session.call_tool("paint", **answer)) == "painted green"


@pytest.mark.parametrize("road", ["http", "stdio"])
async def test_a_listen_stream_hears_of_changes(reach, road):
    wanted = {
        "tools_list_changed": True,
        "resource_subscriptions": ["note://probe/first", "note://by-name/x"],
    }
    async with reach(road) as client, client.listen(**wanted) as events:
        with anyio.fail_after(30):
            await client.call_tool("grow", {"name": "extra"})
            assert await anext(events) == ToolsListChanged()
            assert "probe_extra" in await tool_names(client)
            for uri in ("note://by-name/unwatched", "note://first", "note://by-name/x"):
                await client.call_tool("touch", {"uri": uri})
            assert await anext(events) == ResourceUpdated("note://probe/first")
            assert await anext(events) == ResourceUpdated("note://by-name/x")


@pytest.mark.parametrize("road", ["http session", "stdio legacy"])
async def test_a_session_hears_of_changes_and_sets_its_log_level(reach, road):
    heard = []

    async def on_message(message):
        heard.append(getattr(message.params, "uri", None) or getattr(message.params, "data", message.method))

    async with reach(road, message_handler=on_message) as client:
        assert client.server_capabilities.tools.list_changed
        await client.subscribe_resource("note://probe/first")
        await client.set_logging_level("warning")
        await client.call_tool("count")
        await client.call_tool("grow", {"name": "extra"})
        for uri in ("note://by-name/unwatched", "note://first"):
            await client.call_tool("touch", {"uri": uri})
        await until(lambda: "note://probe/first" in heard)
    assert heard == ["step warning", "notifications/tools/list_changed", "note://probe/first"]


async def test_an_agent_hears_nothing_of_what_it_may_not_use(serve, probe):
    served = serve(
        """plugins = []
        admin_key = "admin-key"
        mounts = { hidden.plugin = "probe", shown.plugin = "probe" }
        agents.bot = { key = "bot-key", allow = ["shown"] }"""
    )
    uris = ["note://hidden/first", "note://shown/first"]
    async with (
        over_http(served, "admin-key") as admin,
        over_http(served, "bot-key") as bot,
        bot.listen(tools_list_changed=True, resource_subscriptions=uris) as events,
    ):
        await admin.call_tool("hidden_grow", {"name": "extra"})
        for mount in ("hidden", "shown"):
            await admin.call_tool(f"{mount}_touch", {"uri": "note://first"})
        with anyio.fail_after(30):
            assert await anext(events) == ResourceUpdated("note://shown/first")


@pytest.mark.parametrize("era", ERAS)
async def test_a_caller_that_cannot_be_asked_gets_an_error(connect, probe, era):
    async with connect(probe, mode=era) as client:
        error = await error_of(client.call_tool("paint"))
    assert error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY
