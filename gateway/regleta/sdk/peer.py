"""The caller of a request, and what lasts of it between requests."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import anyio
from mcp import types
from mcp.server import ServerRequestContext
from mcp.shared.dispatcher import CallOptions, DispatchContext
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import MessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from regleta.calls import Result
from regleta.logs import Secrets
from regleta.sdk.stateless import StatelessRequest

Params = Mapping[str, Any]
Notify = Callable[[str, Params | None], Awaitable[None]]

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
    _dispatch: DispatchContext[TransportContext] | StatelessRequest | None = None
    _notify: Notify | None = None
    secrets: Secrets | None = None
    """What is masked in all that it is sent."""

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
            await self._notify(method, await self._masked(params))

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
        return await self._dispatch.send_raw_request(method, await self._masked(params), opts)

    async def _masked(self, params: Params | None) -> Params | None:
        return await self.secrets.mask_outgoing(dict(params)) if self.secrets and params else params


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
