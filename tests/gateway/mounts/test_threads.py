"""A tool that runs in a thread cannot be stopped, so it keeps its slot and not its caller."""

import sys

import pytest

from tests.support.clients import text_of, until

PLUGIN = """
import threading, anyio
from mcp.server.mcpserver import MCPServer
server = MCPServer("s", log_level=None)
release, entered, cleaned = threading.Event(), [], threading.Event()

@server.tool()
def synchronous() -> str:
    entered.append(threading.get_ident())
    return str(release.wait(30))

@server.tool()
async def offloading() -> str:
    return await anyio.to_thread.run_sync(synchronous)

@server.tool()
async def sleeping() -> str:
    try:
        await anyio.sleep(30)
    finally:
        cleaned.set()

@server.tool()
async def quick() -> str: return "done"
"""
CONFIG = 'plugins = []\nmounts.slow = { plugin = "slow", timeout = 0.2, max_concurrency = 2 }'


@pytest.mark.parametrize("tool", ["synchronous", "offloading"])
async def test_threads_that_outlive_their_timeout_still_count_against_max_concurrency(connect, install, tool):
    install("slow", PLUGIN, attribute="server")
    async with connect(CONFIG) as client:
        plugin = sys.modules["regleta_slow"]
        try:
            # No thread ends before `release`, so each answer has come while its tool still ran.
            for _ in range(4):
                assert "timed out" in text_of(await client.call_tool(tool))
            assert len(plugin.entered) == 2
        finally:
            plugin.release.set()
        assert text_of(await client.call_tool("quick")) == "done"


async def test_an_async_tool_is_cancelled_at_its_timeout_and_frees_its_slot(connect, install):
    install("slow", PLUGIN, attribute="server")
    async with connect(CONFIG) as client:
        for _ in range(2):
            assert "timed out" in text_of(await client.call_tool("sleeping"))
        await until(sys.modules["regleta_slow"].cleaned.is_set)
        assert text_of(await client.call_tool("quick")) == "done"
