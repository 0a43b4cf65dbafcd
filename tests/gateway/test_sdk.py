"""Pins the SDK's private parts that regleta.sdk relies on."""

from mcp import Client, types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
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

    for era in ("legacy", "2026-07-28"):
        async with Client(Server("any", on_list_tools=on_list_tools), mode=era, cache=None) as client:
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
