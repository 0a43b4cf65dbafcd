"""A tool is spared a task of its own only if nothing in it can wait."""

import functools

import anyio
import pytest
from mcp.server.mcpserver import Context, MCPServer

from regleta.sdk import EmbeddedServer


async def computes() -> int:
    return 1


def synchronous() -> int:
    return 1


async def awaits() -> int:
    return await computes()


async def enters() -> None:
    async with anyio.Lock():
        pass


async def iterates(lines: list[str]) -> list[str]:
    return [line async for line in lines]


async def takes_context(ctx: Context) -> int:
    return 1


@functools.wraps(computes)
async def decorated() -> int:
    await anyio.sleep(1)
    return await computes()


@pytest.mark.parametrize("tool", [computes, synchronous, awaits, enters, iterates, takes_context, decorated])
def test_only_an_async_tool_with_no_await_answers_at_once(tool):
    server = MCPServer("s", log_level=None)
    server.add_tool(tool, name="it")
    embedded = EmbeddedServer(server, print)
    direct = embedded.direct_tool("tools/call", {"name": "it"}, "2026-07-28")
    assert bool(direct and direct.answers_at_once) is (tool is computes)
    assert not embedded.direct_tool("prompts/get", {"name": "it"}, "2026-07-28")
