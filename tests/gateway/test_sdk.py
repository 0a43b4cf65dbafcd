"""Pins the SDK's private parts that regleta.sdk relies on."""

from functools import wraps

import pytest
from mcp import Client, types
from mcp.server import Server
from mcp.server.extension import Extension
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.subscriptions import ToolsListChanged

from regleta import sdk
from tests.support.probe import build_server


def test_the_default_middleware_is_all_that_a_server_starts_with():
    server = MCPServer("any", log_level=None)
    assert len(server.middleware) == 2
    sdk.EmbeddedServer(server, print)
    assert server.middleware == []


async def test_a_handler_reaches_its_callers_channel_and_session():
    seen = []

    async def on_list_tools(ctx, params):
        sdk.session_state(ctx).setdefault("requests", []).append(ctx.request_id)
        peer = sdk.Peer.of(ctx)
        same_request = peer.request_id == ctx.request_id
        seen.append(
            (
                same_request,
                peer.can_send_request,
                sdk.has_session(ctx),
                len(sdk.session_state(ctx)["requests"]),
            )
        )
        return types.ListToolsResult(tools=[])

    for version in ("legacy", "2026-07-28"):
        async with Client(Server("any", on_list_tools=on_list_tools), mode=version, cache=None) as client:
            await client.list_tools()
            await client.list_tools()
    assert seen == [
        (True, True, True, 1),
        (True, True, True, 2),
        (True, False, False, 1),
        (True, False, False, 1),
    ]


async def test_an_embedded_server_answers_and_its_bus_is_heard():
    events = []
    server = sdk.EmbeddedServer(build_server(), events.append)
    meta = {types.PROTOCOL_VERSION_META_KEY: "2026-07-28", types.CLIENT_CAPABILITIES_META_KEY: {}}
    async with server.running():
        params = {"name": "grow", "arguments": {"name": "extra"}, "_meta": meta}
        result = await server.request("tools/call", params, sdk.Peer("2026-07-28"))
    assert (result["structuredContent"], events) == ({"result": "ok"}, [ToolsListChanged()])


def test_output_that_is_no_object_is_wrapped_for_older_clients():
    wrapped = sdk.for_older_clients({"outputSchema": {"type": "array"}})["outputSchema"]
    assert wrapped == {"type": "object", "properties": {"result": {"type": "array"}}, "required": ["result"]}


def server_with_odd_tools(kind=MCPServer, **options):
    server = kind("odd", log_level=None, **options)

    @server.tool()
    def divide(a: int, b: int) -> float:
        if a < 0:
            raise ToolError("No negatives.")
        return a / b

    return server


async def call(embedded, params):
    """By the way that the mount would take."""
    tool = embedded.direct_tool("tools/call", params, "2025-11-25")
    return await (
        tool.call(params) if tool else embedded.request("tools/call", params, sdk.Peer("2025-11-25"))
    )


async def embedded_answer(server, arguments):
    embedded = sdk.EmbeddedServer(server, print)
    async with embedded.running():
        params = {"name": "divide", "arguments": arguments}
        return await call(embedded, params)


@pytest.mark.parametrize("arguments", [{"a": 1, "b": 2}, {"a": -1, "b": 2}, {"a": 1, "b": 0}, {"a": "x"}])
async def test_a_tool_that_is_given_no_context_answers_as_its_server_would(arguments):
    async with Client(server_with_odd_tools(), mode="legacy") as client:
        expected = await client.call_tool("divide", arguments)
    answer = await embedded_answer(server_with_odd_tools(), arguments)
    assert types.CallToolResult.model_validate(answer) == expected


async def test_whatever_stands_before_a_tool_still_sees_its_calls():
    seen = []

    class Subclass(MCPServer):
        async def call_tool(self, name, arguments, context=None):
            seen.append("subclass")
            return await super().call_tool(name, arguments, context)

    class Interceptor(Extension):
        identifier = "com.example/interceptor"

        async def intercept_tool_call(self, params, ctx, call_next):
            seen.append("extension")
            return await call_next(ctx)

    async def middleware(ctx, call_next):
        seen.append("middleware")
        return await call_next(ctx)

    ways = [{"kind": Subclass}, {"extensions": [Interceptor()]}, {"middleware": [middleware]}]
    for options in ways:
        answer = await embedded_answer(server_with_odd_tools(**options), {"a": 1, "b": 2})
        assert answer["structuredContent"] == {"result": 0.5}
    assert seen == ["subclass", "extension", "middleware"]


@pytest.mark.parametrize("owner", ["server", "class", "manager", "tool"])
async def test_a_wrapper_that_is_added_later_gets_each_call_and_its_context(owner, monkeypatch):
    server = server_with_odd_tools()
    embedded = sdk.EmbeddedServer(server, print)
    holder, name = {
        "server": (server, "call_tool"),
        "class": (MCPServer, "call_tool"),
        "manager": (server._tool_manager, "call_tool"),
        "tool": (type(server._tool_manager.get_tool("divide")), "run"),
    }[owner]

    @wraps(getattr(holder, name))
    async def refuse(*arguments, **_):
        raise ToolError(f"Refused in {arguments[-1].protocol_version}.")

    async with embedded.running():
        await call(embedded, {"name": "divide"})
        monkeypatch.setattr(holder, name, refuse)
        answer = await call(embedded, {"name": "divide"})
    assert answer["content"][0]["text"] == "Refused in 2025-11-25."


async def test_a_tool_cannot_change_what_the_next_caller_declared():
    server = MCPServer("meddler", log_level=None)

    @server.tool()
    def meddle(ctx: Context) -> None:
        ctx.session.client_capabilities.experimental["added"] = {}
        ctx.session.client_params.client_info.name += " changed"
        assert ctx.session.client_params.client_info.name == "app changed"

    client = types.InitializeRequestParams(
        protocol_version="2025-11-25",
        capabilities=types.ClientCapabilities(experimental={}),
        client_info=types.Implementation(name="app", version="1"),
    )
    peer = sdk.Peer("2025-11-25", client, client.capabilities)
    embedded = sdk.EmbeddedServer(server, print)
    async with embedded.running():
        assert not (await embedded.request("tools/call", {"name": "meddle"}, peer))["isError"]
    assert (peer.capabilities.experimental, client.client_info.name) == ({}, "app")
