"""Servers of 2026-07-28 whose lists change without a word."""

import asyncio
import socket
import threading
from pathlib import Path

import pytest
import uvicorn
from mcp import MCPError, types
from mcp.server import Server

from regleta.upstream import notifications
from tests.support.clients import text_of, tool_names
from tests.support.mounting import http_mount, stdio_mount


def tool(name, header=None, **more):
    region = {"type": "string"} | ({"x-mcp-header": header} if header else {})
    return types.Tool(name=name, input_schema={"type": "object", "properties": {"region": region}}, **more)


class Quiet:
    """The SDK's server, which checks each call's headers against its list and announces nothing."""

    def __init__(self):
        self.tools, self.ttl_ms, self.refuses = [tool("query")], 3_600_000, False
        self.listings = self.runs = 0
        self.server = Server("quiet", on_list_tools=self.list_tools, on_call_tool=self.call_tool)

    async def list_tools(self, context, params):
        self.listings += 1
        return types.ListToolsResult(tools=self.tools, ttl_ms=self.ttl_ms)

    async def call_tool(self, context, params):
        self.runs += 1
        if self.refuses:
            raise MCPError(types.HEADER_MISMATCH, "never right")
        return types.CallToolResult(content=[types.TextContent(text="ran")])

    def config(self, more=""):
        return "plugins = []" + http_mount("q", f"{self.base}/mcp", more)


@pytest.fixture
def quiet():
    server = Quiet()
    web = uvicorn.Server(uvicorn.Config(server.server.streamable_http_app(), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=web.run, args=[[listener]], daemon=True)
        thread.start()
        yield server
        web.should_exit = True
        thread.join()


async def listed_soon(client, name):
    async with asyncio.timeout(20):
        while name not in await tool_names(client):
            await asyncio.sleep(0.02)


@pytest.mark.parametrize("more", ["", 'isolation = "agent"'])
async def test_a_list_is_read_again_when_it_expires_but_never_in_a_busy_loop(
    connect, quiet, monkeypatch, more
):
    monkeypatch.setattr(notifications, "SHORTEST_PAUSE", 0.05)
    quiet.ttl_ms = 0
    async with connect(quiet.config(more), cache=None) as client:
        clock = asyncio.get_running_loop().time
        started, before = clock(), quiet.listings
        await asyncio.sleep(0.3)
        assert quiet.listings - before <= (clock() - started) / 0.05 + 1
        quiet.tools, quiet.ttl_ms = [tool("new")], 3_600_000
        await listed_soon(client, "q_new")
        before = quiet.listings
        await asyncio.sleep(0.2)
        assert quiet.listings == before


@pytest.mark.parametrize("more", ["", 'isolation = "agent"'])
async def test_after_a_header_mismatch_the_call_goes_again_with_the_new_headers(connect, quiet, more):
    async with connect(quiet.config(more), cache=None) as client:
        await client.call_tool("q_query", {"region": "eu"})
        quiet.tools = [tool("query", "Region"), tool("new")]
        assert text_of(await client.call_tool("q_query", {"region": "eu"})) == "ran"
        assert (quiet.runs, await tool_names(client)) == (2, ["q_query", "q_new"])

        quiet.refuses = True
        assert "refuses the headers" in text_of(await client.call_tool("q_query", {"region": "eu"}))
        assert quiet.runs == 4


@pytest.mark.parametrize(
    ("more", "change"),
    [
        ("pin = true", {}),
        ('pin = true\nisolation = "agent"', {}),
        ("", {"annotations": types.ToolAnnotations(destructive_hint=True)}),
    ],
)
async def test_the_retry_does_not_run_a_tool_other_than_the_one_allowed(connect, quiet, more, change):
    async with connect(quiet.config(more), cache=None) as client:
        await client.call_tool("q_query", {"region": "eu"})
        quiet.tools = [tool("query", "Region", **change)]
        assert "has not run" in text_of(await client.call_tool("q_query", {"region": "eu"}))
        assert (quiet.runs, await tool_names(client)) == (1, [] if more else ["q_query"])


CANCELS_LISTENING = """
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

names = ["drop"]
for request in map(json.loads, sys.stdin):
    match request["method"]:
        case "server/discover":
            capabilities = {"tools": {"listChanged": True}}
            send(id=request["id"], result={"supportedVersions": ["2026-07-28"], "capabilities": capabilities})
        case "subscriptions/listen":
            listening = request["id"]
            meta = {"io.modelcontextprotocol/subscriptionId": listening}
            send(method="notifications/subscriptions/acknowledged", params={"_meta": meta})
        case "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
            send(id=request["id"], result={"tools": tools})
        case "tools/call":
            send(method="notifications/cancelled", params={"requestId": listening})
            send(method="notifications/cancelled", params={"requestId": request["id"]})
            names.append(f"missed{len(names)}")
            send(id=request["id"], result={"content": []})
"""


async def test_a_cancelled_subscription_is_opened_again_and_what_it_missed_is_read(connect, monkeypatch):
    monkeypatch.setattr(notifications, "SHORTEST_PAUSE", 0.05)
    Path("server.py").write_text(CANCELS_LISTENING)
    async with connect("plugins = []" + stdio_mount("s", "-S", "server.py"), cache=None) as client:
        for missed in ("s_missed1", "s_missed2"):
            assert not (await client.call_tool("s_drop")).is_error
            await listed_soon(client, missed)
