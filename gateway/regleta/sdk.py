"""Every use of the SDK's less public parts. tests/gateway/test_sdk.py fails if an upgrade moves one."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, get_args

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server.connection import Connection
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.server import _wrap_output_schema
from mcp.server.request_state import RequestStateBoundary
from mcp.server.runner import ServerRunner
from mcp.shared import _httpx_utils
from mcp.shared._middleware import dump_result
from mcp.shared.dispatcher import CallOptions, DispatchContext
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import MessageMetadata
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp.shared.transport_context import TransportContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from regleta.calls import Result

Params = Mapping[str, Any]
Notify = Callable[[str, Params | None], Awaitable[None]]

SERVER_URL_EXTENSION = _httpx_utils.SERVER_URL_EXTENSION
"""Tells the SDK's OAuth which server a request to another of its paths is for."""

TRACER_NAME = "mcp-python-sdk"
"""The name under which the SDK makes spans of its own."""

_LOG_LEVELS: tuple[str, ...] = get_args(types.LoggingLevel)
_LOG_LEVEL = "regleta.log_level"


@dataclass(slots=True)
class Peer:
    """The caller's end of one request: what it speaks, and the way back to it.

    It is also the SDK's `DispatchContext`, so a plugin's handlers talk to the caller through it.
    """

    version: str
    client: types.InitializeRequestParams | None = None
    capabilities: types.ClientCapabilities | None = None
    log_level: str | None = None
    """The least severe log messages that it wants, if any."""
    _dispatch: DispatchContext[TransportContext] | None = None
    _notify: Notify | None = None

    @classmethod
    def of(cls, ctx: ServerRequestContext[Any, Any], notify: Notify | None = None) -> "Peer":
        """The sender of `ctx`. `notify` replaces the SDK's way of sending it notifications."""
        session = ctx.session
        dispatch = session._request_outbound
        return cls(
            ctx.protocol_version,
            session.client_params,
            session.client_capabilities,
            _log_level(ctx),
            dispatch,
            notify or dispatch.notify,
        )

    @property
    def modern(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS

    @property
    def request_id(self) -> types.RequestId | None:
        return self._dispatch.request_id if self._dispatch else 0

    @property
    def progress_token(self) -> types.ProgressToken | None:
        return getattr(self._dispatch, "progress_token", None)

    @property
    def can_send_request(self) -> bool:
        return self._dispatch is not None and self._dispatch.can_send_request

    @property
    def message_metadata(self) -> MessageMetadata:
        return self._dispatch.message_metadata if self._dispatch else None

    @property
    def transport(self) -> TransportContext:
        if self._dispatch is None:
            return TransportContext(kind="direct", can_send_request=False)
        return self._dispatch.transport

    @property
    def cancel_requested(self) -> anyio.Event:
        return self._dispatch.cancel_requested if self._dispatch else anyio.Event()

    async def notify(self, method: str, params: Params | None, opts: CallOptions | None = None) -> None:
        if method == "notifications/message":
            wanted = _LOG_LEVELS[_LOG_LEVELS.index(self.log_level) :] if self.log_level else ()
            if (params or {}).get("level") not in wanted:
                return
        if self._notify:
            await self._notify(method, params)

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if (token := self.progress_token) is not None:
            fields = {"progressToken": token, "progress": progress, "total": total, "message": message}
            given = {name: value for name, value in fields.items() if value is not None}
            await self.notify("notifications/progress", given)

    async def send_raw_request(
        self, method: str, params: Params | None, opts: CallOptions | None = None
    ) -> Result:
        if self._dispatch is None:
            raise NoBackChannelError(method)
        return await self._dispatch.send_raw_request(method, params, opts)


def session_state(ctx: ServerRequestContext[Any, Any]) -> dict[str, Any]:
    """What lasts as long as the caller's connection: one request, unless it has a session."""
    return ctx.session._connection.state


def has_session(ctx: ServerRequestContext[Any, Any]) -> bool:
    """Whether the caller can be sent notifications between its requests."""
    return ctx.session._connection.has_standalone_channel


def set_log_level(ctx: ServerRequestContext[Any, Any], level: str) -> None:
    session_state(ctx)[_LOG_LEVEL] = level


def _log_level(ctx: ServerRequestContext[Any, Any]) -> str | None:
    """The newer era asks for log messages with each request. The older gets all until it sets a level."""
    level: str | None = session_state(ctx).get(_LOG_LEVEL, "debug")
    if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
        level = (ctx.params or {}).get("_meta", {}).get(types.LOG_LEVEL_META_KEY)
    return level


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


class EmbeddedServer:
    """An `MCPServer` that is called directly, with no transport or client in between."""

    def __init__(self, server: MCPServer[Any], on_change: Callable[[ServerEvent], None]) -> None:
        self._server = server._lowlevel_server
        self._bus = server._subscriptions
        self._on_change = on_change
        self._lifespan_state: Any = None
        remove_default_middleware(self._server)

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
        outbound = _Outbound(peer, self._on_change)
        connection = Connection(outbound, protocol_version=peer.version, client_params=peer.client)
        connection.client_capabilities = peer.capabilities
        connection.initialized.set()
        runner = ServerRunner(self._server, connection, self._lifespan_state)
        entry = self._server.get_request_handler(method)
        if method != "tools/call" or not entry or self._server.middleware or self._server._handler_wrappers:
            return await runner.on_request(peer, method, params)
        # The gateway's own server checks the request and the result against the protocol. With nothing
        # between them and the handler, the plugin's runner would only do both again.
        typed = types.CallToolRequestParams.model_validate(params, by_name=False)
        ctx = runner._make_context(peer, method, params, typed.meta, peer.version)
        return dump_result(await entry.handler(ctx, typed))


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
