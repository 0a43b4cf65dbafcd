"""Servers on the TypeScript SDK 1.x, which most servers in the field are."""

import asyncio
import json
import subprocess

import pytest

from tests.conformance.node import FOLDER, node_script
from tests.gateway.upstream.test_agents_apart import AGENTS, Caller
from tests.support.clients import ERAS, choose_green, text_of, until
from tests.support.mounting import http_mount, when_ready
from tests.support.requirements import program

pytestmark = pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sdk1")


@pytest.fixture(scope="module")
def base(folder):
    node_script("@modelcontextprotocol/server-everything", "mcp-server-everything")  # It brings the SDK.
    command = [program("node"), FOLDER / "sdk1_server.mjs"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


async def test_a_question_on_the_get_stream_reaches_its_caller_and_nobody_else(serve, base, folder):
    mounts = http_mount("shared", f"{base}/mcp") + http_mount("json", f"{base}/json")
    served = serve(AGENTS + mounts + http_mount("own", f"{base}/mcp", 'isolation = "agent"'))
    when_ready(served, key="key-a")
    for version in ERAS:
        a = Caller(served, "key-a", version)
        async with a.connection as client:
            for mount in ("shared", "json", "own"):
                assert text_of(await client.call_tool(f"{mount}_ask")) == "green"
        assert a.received == ["about to ask", "Which colour?"] * 3

    a, b = Caller(served, "key-a", "auto"), Caller(served, "key-b", "auto")
    async with a.connection as asking, b.connection as holding:
        held = asyncio.create_task(holding.call_tool("shared_hold"))
        await until((folder / "started").exists)
        assert "cannot tell which call" in text_of(await asking.call_tool("shared_ask"))
        held.cancel()
        await until(lambda: "cancelled" in json.dumps(served.items("audit", "key-a")))
        # The server may still be working on the call that the other agent gave up.
        assert "cannot tell which call" in text_of(await asking.call_tool("shared_ask"))
    assert (a.received, b.received) == ([], [])


async def test_a_broken_stream_is_resumed_and_the_call_runs_once(connect, base):
    async with connect("plugins = []" + http_mount("t", f"{base}/mcp")) as client:
        assert [text_of(await client.call_tool("t_cut")) for _ in range(2)] == ["run 1", "run 2"]


async def test_an_sse_server_is_recognised_at_any_path(connect, base):
    config = "plugins = []" + http_mount("t", f"{base}/events")
    async with connect(config, elicitation_callback=choose_green) as client:
        assert text_of(await client.call_tool("t_ask")) == "green"


def test_a_wrong_url_or_a_wrong_transport_is_still_reported(configure, regleta, base):
    told = http_mount("told", f"{base}/events", 'transport = "http"')
    configure("plugins = []" + http_mount("wrong", f"{base}/nothing") + told)
    errors = [mount["error"] for mount in json.loads(regleta("check", "--json").stdout)]
    assert errors == ["It answered HTTP 404 Not Found. Check the mount's url."] * 2
