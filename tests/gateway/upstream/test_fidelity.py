"""One real SDK server behind every kind of connection, for callers of either protocol version."""

import asyncio
from contextlib import ExitStack

import anyio
import pytest
from mcp import Client, types
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

from tests.support import processes
from tests.support.clients import ERAS, choose_green, error_of, over_http, text_of, tool_names, until
from tests.support.mounting import PROBE, free_port, http_mount, probe_on_port, stdio_mount, when_ready
from tests.support.probe import BIG, build_server

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")

NEWER = ["stdio", "http"]
OLDER = ["stdio-old", "http-old", "sse"]
every_mount = pytest.mark.parametrize("mount", NEWER + OLDER)
every_version = pytest.mark.parametrize("version", ERAS)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with ExitStack() as running:
        ports = {}
        for name, transport in {
            "http": "streamable-http",
            "http-old": "streamable-http",
            "sse": "sse",
        }.items():
            ports[name] = free_port()
            running.enter_context(probe_on_port(transport, ports[name]))
        (folder / "regleta.toml").write_text(
            "plugins = []\nlegacy_sessions = true"
            + stdio_mount("stdio", PROBE)
            + stdio_mount("stdio-old", PROBE, more='protocol = "legacy"')
            + http_mount("http", f"http://127.0.0.1:{ports['http']}/mcp")
            + http_mount("http-old", f"http://127.0.0.1:{ports['http-old']}/mcp", 'protocol = "legacy"')
            + http_mount("sse", f"http://127.0.0.1:{ports['sse']}/sse")
        )
        gateway = when_ready(running.enter_context(processes.serving(folder)))
        yield gateway
        assert "Traceback" not in gateway.output
        assert "failed" not in gateway.output


@every_mount
@every_version
async def test_definitions_results_and_errors_arrive_whole(served, mount, version):
    direct_version = "legacy" if mount in OLDER else version
    async with (
        Client(build_server(), mode=direct_version) as direct,
        over_http(served, mode=version) as client,
    ):
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        for tool in (await direct.list_tools()).tools:
            same = {"exclude": {"name", "meta"}}
            assert listed[f"{mount}_{tool.name}"].model_dump(**same) == tool.model_dump(**same)
        assert listed[f"{mount}_links"].meta == {
            "ui": {"resourceUri": f"ui://{mount}/page"},
            "example.com/big": BIG,
        }
        numbers = (await direct.call_tool("numbers")).structured_content
        assert (await client.call_tool(f"{mount}_numbers")).structured_content == numbers

        value = {"big": BIG, "none": None, "text": "ñ\u2028😀" * 100_000, "float": 0.1}
        assert (await client.call_tool(f"{mount}_echo", {"value": value})).structured_content == {
            "value": value
        }
        result = await client.call_tool(f"{mount}_links")
        assert result.meta["example.com/trace"] == [1, None]
        for uri in (result.content[0].uri, result.content[-1].resource.uri, f"ui://{mount}/page"):
            assert (await client.read_resource(uri)).contents[0].uri == uri
        error = await error_of(client.call_tool(f"{mount}_refuse"))
        assert (error.code, error.message, error.data) == (
            4242,
            "Refused on purpose.",
            {"why": ["because", BIG]},
        )

        prompt = await client.get_prompt(f"{mount}_review", {"topic": "tea"})
        assert prompt.messages[1].content.uri == f"note://{mount}/first"
        ref = types.PromptReference(name=f"{mount}_review")
        assert (await client.complete(ref, {"name": "topic", "value": "t"})).completion.values == ["review:t"]


@every_mount
@every_version
async def test_progress_logs_and_questions_reach_the_caller(served, mount, version):
    progress, logs = [], []

    async def on_progress(*report):
        progress.append(report)

    async def on_log(params):
        logs.append(params.data)

    options = {"logging_callback": on_log, "log_level": "debug", "elicitation_callback": choose_green}
    async with over_http(served, mode=version, **options) as client:
        await client.call_tool(f"{mount}_count", progress_callback=on_progress)
        await until(lambda: len(progress) == len(logs) == 2)
        assert (progress, logs) == ([(1, 2, "step 1"), (2, 2, "step 2")], ["step detail", "step warning"])
        assert text_of(await client.call_tool(f"{mount}_paint")) == "painted green"


@every_mount
@every_version
async def test_a_caller_that_cannot_be_asked_is_told_so(served, mount, version):
    async with over_http(served, mode=version) as client:
        assert "elicitation" in (await error_of(client.call_tool(f"{mount}_paint"))).message


@every_mount
async def test_callers_with_the_same_token_each_get_their_own_progress(served, mount):
    async def count(label):
        received = []

        async def on_progress(progress, total, message):
            received.append(message)

        async with over_http(served, mode="2026-07-28") as client:
            await client.call_tool(f"{mount}_count", {"label": label}, progress_callback=on_progress)
            await until(lambda: len(received) == 2)
        return received

    assert await asyncio.gather(*map(count, "abc")) == [[f"{x} 1", f"{x} 2"] for x in "abc"]


@every_mount
async def test_a_hang_up_cancels_the_call_in_the_server(served, mount, tmp_path):
    marker = tmp_path / "marker"
    async with over_http(served) as client, anyio.create_task_group() as calls:
        calls.start_soon(client.call_tool, f"{mount}_wait", {"seconds": 600, "marker": str(marker)})
        await until(marker.exists)
        calls.cancel_scope.cancel()
    await until(lambda: marker.read_text() == "cancelled")


@every_mount
async def test_a_changed_list_is_read_again_and_announced(served, mount):
    async with over_http(served) as client, client.listen(tools_list_changed=True) as events:
        await client.call_tool(f"{mount}_grow", {"name": "extra"})
        with anyio.fail_after(30):
            assert await anext(events) == ToolsListChanged()
        assert f"{mount}_extra" in await tool_names(client)


@every_mount
async def test_an_updated_resource_reaches_its_subscribers(served, mount):
    uri, received = f"note://{mount}/first", []

    async def on_message(message):
        received.append(getattr(message.params, "uri", None))

    async with over_http(served, mode="legacy", message_handler=on_message) as older:
        await older.subscribe_resource(uri)
        await older.call_tool(f"{mount}_touch", {"uri": "note://first"})
        await until(lambda: uri in received)
    async with over_http(served) as client, client.listen(resource_subscriptions=[uri]) as events:
        await client.call_tool(f"{mount}_touch", {"uri": "note://first"})
        with anyio.fail_after(30):
            assert await anext(events) == ResourceUpdated(uri)
