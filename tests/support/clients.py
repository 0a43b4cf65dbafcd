"""The SDK's client on each transport, and short ways to read its answers."""

import asyncio
import os
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import PLAIN_HTTP, REGLETA, eventually

ERAS = ["2026-07-28", "legacy"]


@asynccontextmanager
async def over_http(served, key=None, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with httpx2.AsyncClient(headers=headers, **PLAIN_HTTP) as http:
        transport = streamable_http_client(
            served.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        )
        async with Client(transport, cache=None, **options) as client:
            yield client


def over_stdio(*flags, **options):
    arguments = [*REGLETA[1:], "serve", "--stdio", *flags]
    server = StdioServerParameters(command=REGLETA[0], args=arguments, env=dict(os.environ))
    return Client(server, cache=None, **options)


def text_of(result):
    return "".join(block.text for block in result.content if block.type == "text")


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def error_of(request):
    with pytest.raises(MCPError) as raised:
        await request
    return raised.value


async def choose_green(context, params):
    return types.ElicitResult(action="accept", content={"colour": "green"})


async def until(condition):
    return await asyncio.to_thread(eventually, condition)
