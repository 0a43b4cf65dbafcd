"""The cache of `tools/list` against the SDK: both send the same bytes."""

import json
import sys
from contextlib import asynccontextmanager
from itertools import product
from pathlib import Path

import httpx2
import pytest
from mcp import types

from regleta.app.asgi import build_web_app
from regleta.cli.local import local_gateway
from regleta.transports import http, server, tool_lists
from tests.support import listing

MODERN = "2026-07-28"
VERSIONS = [MODERN, "2025-11-25", "2025-06-18", "2024-11-05", None]
OBJECT = {"type": "object"}
TOOLS = [
    {"name": "plain", "inputSchema": OBJECT},
    {"inputSchema": OBJECT, "description": 'Año 😀 \u2028 \x7f "tools":[] %b \\', "name": "text", "odd": 1},
    {"name": "values", "inputSchema": OBJECT | {"default": None, "examples": [1e-7, 1e22, 2**70, 1.0, None]}},
    {"name": "output", "inputSchema": OBJECT, "outputSchema": OBJECT, "annotations": {"readOnlyHint": True}},
    {"name": "task", "inputSchema": OBJECT, "execution": {"taskSupport": "optional"}, "_meta": {"a": None}},
]
CONFIG = f"""
plugins = ["template"]
mounts.listed = {{ command = {json.dumps(sys.executable)}, args = [{json.dumps(listing.__file__)}] }}
agents.all = {{ key = "all", allow = ["*"] }}
agents.some = {{ key = "some", allow = ["listed"], deny = ["listed_plain"] }}
agents.short = {{ key = "short", allow = ["*"], max_result = 5000 }}
agents.searcher = {{ key = "searcher", allow = ["*"], discovery = "search" }}
"""


@pytest.fixture
def both_ways(configure, monkeypatch, probe):
    """A gateway, its cache, and a client of each of two endpoints: with the cache, and without."""

    def client_of(gateway, mcp):
        transport = httpx2.ASGITransport(build_web_app(gateway, mcp))
        return httpx2.AsyncClient(transport=transport, base_url="http://localhost")

    @asynccontextmanager
    async def running():
        Path("tools.json").write_text(json.dumps(TOOLS))
        configure(CONFIG + 'mounts.probe.plugin = "probe"')
        async with local_gateway(Path("regleta.toml")) as gateway:
            await gateway.start()
            handlers = gateway.handlers()
            cached = http.StreamableHTTP(handlers, gateway.cancellations, legacy_sessions=False)
            monkeypatch.setattr(http, "with_cached_tools", lambda app: app)
            plain = http.StreamableHTTP(handlers, gateway.cancellations, legacy_sessions=False)
            async with cached.running(), plain.running():
                yield gateway, handlers.tool_cache, client_of(gateway, cached), client_of(gateway, plain)

    monkeypatch.setattr(server, "PAGE_SIZE", 16)
    return running


async def pages(client, key, version=MODERN, path="/mcp"):
    headers, params, sent = {"authorization": f"Bearer {key}", "mcp-method": "tools/list"}, {}, []
    if version:
        headers["mcp-protocol-version"] = version
    if version == MODERN:
        params["_meta"] = {types.PROTOCOL_VERSION_META_KEY: MODERN, types.CLIENT_CAPABILITIES_META_KEY: {}}
    while params.get("cursor", True):
        message = {"jsonrpc": "2.0", "id": '"tools":[]', "method": "tools/list", "params": params}
        answer = await client.post(path, json=message, headers=headers)
        sent.append((answer.status_code, answer.headers.raw, answer.content))
        params["cursor"] = answer.json()["result"].get("nextCursor")
    return sent


async def test_each_caller_gets_the_bytes_that_the_sdk_would_send(both_ways):
    async with both_ways() as (_, cache, cached, plain):
        listed = str(await pages(plain, "all"))
        assert all(f"listed_{tool['name']}" in listed for tool in TOOLS)
        assert cache.size == 0
        for case in product(("all", "some", "short", "searcher"), VERSIONS, ("/mcp", "/mcp/listed")):
            expected = await pages(plain, *case)
            assert await pages(cached, *case) == expected == await pages(cached, *case), case
        size = cache.size
        for key, path in product(("all", "short", "searcher"), ("/mcp/probe", "/mcp/template,x", "/mcp/x")):
            assert await pages(cached, key, path=path) == await pages(plain, key, path=path)
        assert cache.size == size > 0


async def test_it_is_written_once_follows_a_change_and_is_bounded(both_ways, monkeypatch):
    async with both_ways() as (gateway, cache, cached, plain):
        before = await pages(cached, "some")
        with monkeypatch.context() as patched:
            patched.delattr(tool_lists, "_as_the_sdk")
            assert await pages(cached, "some", path="/mcp/listed") == before
            patched.delattr(tool_lists.ToolCache, "_json")
            assert await pages(cached, "some") == before
        Path("tools.json").write_text(json.dumps([TOOLS[1] | {"description": "Changed."}]))
        await gateway.reloader.restart("listed")
        assert await pages(cached, "some") == await pages(plain, "some") != before
        cache._most_bytes = 500
        assert await pages(cached, "all") == await pages(plain, "all")
        assert cache.size <= 500
        assert sum(map(len, cache._pages.values())) <= 500
