"""An `MCPServer` as a part of the gateway."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server._results import with_cache_hint
from mcp.server.connection import Connection
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.server.mcpserver.server import _needs_result_wrapper, _wrap_output_schema
from mcp.server.request_state import RequestStateBoundary
from mcp.server.runner import ServerRunner
from mcp.shared._middleware import dump_result
from mcp.shared.dispatcher import CallOptions
from mcp.shared.subscriptions import ServerEvent, event_from_wire

from regleta.calls import Result, tool_error
from regleta.sdk.peer import Params, Peer

logger = logging.getLogger(__name__)


def remove_default_middleware(server: Server[Any]) -> None:
    """Take off the SDK's tracing, and its sealing of request state with a key of its own.

    The gateway seals the state once, with a key that all of its processes share.
    """
    defaults = (OpenTelemetryMiddleware, RequestStateBoundary)
    server.middleware[:] = [step for step in server.middleware if not isinstance(step, defaults)]


def for_older_clients(tool: dict[str, Any]) -> dict[str, Any]:
    """Before 2026-07-28 structured output must be an object, so any other goes inside `result`."""
    schema = tool.get("outputSchema")
    if schema is None or schema.get("type") == "object":
        return tool
    return tool | {"outputSchema": _wrap_output_schema(schema)}


def _is_the_sdks(method: Any) -> bool:
    """Not overridden, replaced or wrapped. `wraps` copies a function's names, but not its globals."""
    module: str = getattr(method, "__globals__", {}).get("__name__", "")
    return module.startswith("mcp.")


class _Runner(ServerRunner[Any]):
    """Leaves to the gateway the checks in which the SDK would lose the valid parts with the invalid."""

    def _serialize(self, method: str, version: str, result: Any) -> dict[str, Any]:
        if not method.endswith("/list"):
            return dump_result(with_cache_hint(result, self.server.cache_hints.get(method)))
        tools = result.tools if isinstance(result, types.ListToolsResult) else ()
        if any(tool.input_schema.get("type") != "object" for tool in tools):
            return dump_result(result)
        return super()._serialize(method, version, result)


class EmbeddedServer:
    """An `MCPServer` that is called directly, with no transport or client in between."""

    def __init__(self, server: MCPServer[Any], on_change: Callable[[ServerEvent], None]) -> None:
        self._server = server._lowlevel_server
        self._bus = server._subscriptions
        self._on_change = on_change
        self._lifespan_state: Any = None
        remove_default_middleware(self._server)
        self._whole = server
        entry = self._server.get_request_handler("tools/call")
        # An extension that intercepts calls would stand in the place of the server's own handler.
        handlers = getattr(entry and entry.handler, "args", ())
        self._usual_entry = (
            entry if handlers == (server._handle_call_tool,) and _is_the_sdks(handlers[0]) else None
        )
        self._no_context: Context[Any, Any] = Context(mcp_server=server)

    @property
    def instructions(self) -> str | None:
        return self._server.instructions

    @property
    def extensions(self) -> Mapping[str, Any]:
        return self._server.extensions

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._server.lifespan(self._server) as self._lifespan_state:
            unsubscribe = self._bus.subscribe(self._on_change)
            try:
                yield
            finally:
                unsubscribe()

    async def request(self, method: str, params: Params, peer: Peer) -> Result:
        if method == "tools/call" and self._takes_no_context(params["name"], peer.version):
            return await self._call_without_context(params["name"], params.get("arguments") or {})
        outbound = _Outbound(peer, self._on_change)
        # Copies, because clients that describe themselves alike share these, and a tool might change them.
        client, capabilities = deepcopy((peer.client, peer.capabilities))
        connection = Connection(outbound, protocol_version=peer.version, client_params=client)
        connection.client_capabilities = capabilities
        connection.initialized.set()
        runner = _Runner(self._server, connection, self._lifespan_state)
        entry = self._server.get_request_handler(method)
        if method != "tools/call" or not entry or self._server.middleware or self._server._handler_wrappers:
            return await runner.on_request(peer, method, params)
        # The gateway's own server checks the request and the result against the protocol. With nothing
        # between them and the handler, the plugin's runner would only do both again.
        typed = types.CallToolRequestParams.model_validate(params, by_name=False)
        ctx = runner._make_context(peer, method, params, typed.meta, peer.version)
        return dump_result(await entry.handler(ctx, typed))

    def _takes_no_context(self, name: str, version: str) -> bool:
        """Whether nothing could look at a call's context, which costs more to make than most tools to run."""
        tools = self._whole._tool_manager
        tool = tools.get_tool(name)
        return (
            tool is not None
            and not (tool.context_kwarg or tool.resolved_params)
            and not (self._server.middleware or self._server._handler_wrappers)
            and self._server.get_request_handler("tools/call") is self._usual_entry
            and all(map(_is_the_sdks, (self._whole.call_tool, tools.call_tool, tool.run)))
            and not _needs_result_wrapper(tool.output_schema, version)
        )

    async def _call_without_context(self, name: str, arguments: dict[str, Any]) -> Result:
        try:
            result = await self._whole.call_tool(name, arguments, self._no_context)
        except ToolError as error:
            if isinstance(error, UnexpectedToolError):
                logger.exception("The tool %r failed.", name)
            return tool_error(str(error))
        return dump_result(result)


@dataclass(slots=True)
class _Outbound:
    """What a handler sends on its session: changes concern every agent, the rest only the caller."""

    peer: Peer
    on_change: Callable[[ServerEvent], None]

    async def notify(self, method: str, params: Params | None, opts: CallOptions | None = None) -> None:
        if event := event_from_wire(method, params):
            self.on_change(event)
        else:
            await self.peer.notify(method, params)

    async def send_raw_request(
        self, method: str, params: Params | None, opts: CallOptions | None = None
    ) -> Result:
        return await self.peer.send_raw_request(method, params, opts)
