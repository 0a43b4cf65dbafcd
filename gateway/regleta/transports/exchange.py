"""One stateless POST: how it is answered, how it is cancelled, and the fast path of a plain `tools/call`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

import anyio
import pydantic_core
from mcp import MCPError, types
from mcp.server import Server
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta import sdk
from regleta.calls import Result, Timers, current_caller
from regleta.mounts.listing import Kind
from regleta.pipeline.steps import Pipeline
from regleta.sdk import Params
from regleta.transports.messages import Headers

KEEP_ALIVE = 15

_SCOPE_KEY = "regleta.exchange"
_WATCH_AFTER = 0.05
_REQUEST_CANCELLED = -32800
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)

_VERSIONS: dict[bytes | None, str] = {
    None: types.DEFAULT_NEGOTIATED_VERSION,
    **{version.encode(): version for version in (*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS)},
}
_ACCEPTS = {
    b"application/json, text/event-stream",
    b"text/event-stream, application/json",
    b"application/json",
    b"*/*",
}
_ENVELOPE = {"jsonrpc", "id", "method", "params"}
_PARAMS = {"name", "arguments", "_meta"}
_RESERVED = "io.modelcontextprotocol/"
_CLIENT = {types.PROTOCOL_VERSION_META_KEY, types.CLIENT_INFO_META_KEY, types.CLIENT_CAPABILITIES_META_KEY}
_KNOWN_CLIENTS = 256
_LONGEST_CLIENT = 4096


def exchange_of(request: Request | None) -> "Exchange | None":
    if request is None or _SCOPE_KEY not in request.scope:
        return None
    exchange: Exchange | None = request.scope[_SCOPE_KEY]
    if exchange is None:
        # The SDK may get here after a hang-up, and would run again a call whose outcome has been freed.
        raise MCPError(types.CONNECTION_CLOSED, "The request has ended.")
    return exchange


class Exchange:
    """The answer is plain JSON, unless there turns out to be something to stream.

    The SDK's streaming mode costs twice the CPU of its JSON mode, and its JSON mode drops progress, log
    messages and keep-alives, and misses hang-ups. So the SDK and the fast path always answer in JSON, and
    this puts back what is dropped: the first notification turns the response into an event stream, whose
    last event is their answer. Only a call that lasts is watched.
    """

    def __init__(self, receive: Receive, send: Send, serving: anyio.CancelScope, *, may_stream: bool) -> None:
        """`receive` has been read to the end of the body. A hang-up cancels `serving`."""
        self.outcome: Result | Exception | None = None
        """Set if the call has run already, and the SDK is only to word its answer."""
        self._receive = receive
        self._send = send
        self._may_stream = may_stream
        self._streaming = False
        self._answered = False
        self._serving = serving
        self._watcher: asyncio.Task[None] | None = None

    async def serve(self, app: ASGIApp, scope: Scope, replay: Receive, timers: Timers) -> None:
        scope[_SCOPE_KEY] = self
        timers.start(_WATCH_AFTER, self._start_watching)
        try:
            await app(scope, replay, self._answer)
        finally:
            self._may_stream = False
            timers.cancel(_WATCH_AFTER, self._start_watching)
            if self._watcher:
                self._watcher.cancel()
            # Each leads back here, and a cycle would keep the request and its result until a collection.
            self.outcome = self._watcher = scope[_SCOPE_KEY] = None

    async def notify(self, method: str, params: Params | None) -> None:
        notification: dict[str, Any] = {"jsonrpc": "2.0", "method": method, "params": params or {}}
        await self._stream(_event(pydantic_core.to_json(notification)))

    async def end_unanswered(self, request_id: str | int, *, as_stream: bool) -> None:
        """A cancelled request should get no response, which only a stream can do without."""
        if self._answered:
            return
        headers: list[tuple[bytes, bytes]] = list(_STREAM_HEADERS)
        body = b""
        if not as_stream:
            error = {"code": _REQUEST_CANCELLED, "message": "The request was cancelled."}
            headers = [(b"content-type", b"application/json")]
            body = pydantic_core.to_json({"jsonrpc": "2.0", "id": request_id, "error": error})
        if not self._streaming:
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    def _answer(self, message: Message) -> Awaitable[None]:
        self._may_stream, self._answered = False, True
        return self._answer_in_stream(message) if self._streaming else self._send(message)

    async def _answer_in_stream(self, message: Message) -> None:
        if message["type"] == "http.response.body":
            await self._send({"type": "http.response.body", "body": _event(message["body"])})

    async def _stream(self, chunk: bytes) -> None:
        if not self._may_stream:
            return
        if not self._streaming:
            self._streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            with anyio.move_on_after(KEEP_ALIVE):
                if (await self._receive())["type"] == "http.disconnect":
                    # A finished response also reads as a disconnect, and by then there is nothing to cancel.
                    self._serving.cancel()
                    return
            # A proxy closes a connection that stays silent.
            await self._stream(b": ping\r\n\r\n")


def _event(json: bytes) -> bytes:
    return b"event: message\r\ndata: " + json + b"\r\n\r\n"


class Cancellations:
    """The running requests that a notification can cancel, here or at another process."""

    def __init__(self) -> None:
        self._running: dict[str, list[anyio.CancelScope]] = {}
        self._forwarders: list[Callable[[str], None]] = []

    @property
    def are_forwarded(self) -> bool:
        return bool(self._forwarders)

    def forward_through(self, forward: Callable[[str], None]) -> None:
        """`forward` passes a cancellation on to other processes, without waiting."""
        self._forwarders.append(forward)

    def add(self, request: str, scope: anyio.CancelScope) -> None:
        self._running.setdefault(request, []).append(scope)

    def remove(self, request: str, scope: anyio.CancelScope) -> None:
        self._running[request].remove(scope)
        if not self._running[request]:
            del self._running[request]

    def cancel(self, request: str) -> None:
        if request in self._running:
            self.cancel_here(request)
        else:
            for forward in self._forwarders:
                forward(request)

    def cancel_here(self, request: str) -> None:
        # Of two under one id, nothing tells which is meant.
        if len(scopes := self._running.get(request, [])) == 1:
            scopes[0].cancel()


class FastPath:
    """Takes a plain `tools/call` past the SDK's HTTP layer, which costs more than all the rest of a call.

    It refuses nothing and words no error. A request that is not plain goes to the SDK before it has run,
    and an outcome that is not a plain result goes to the SDK afterwards. So a client cannot tell which way
    it was served, which tests/gateway/transports/test_fast_path.py holds.
    """

    def __init__(self, pipeline: Pipeline, server: Server[Any], through_sdk: ASGIApp) -> None:
        self._pipeline = pipeline
        self._through_sdk = through_sdk
        self._server_info = {types.SERVER_INFO_META_KEY: server.server_info_stamp}
        # A client describes itself alike in every request, so the SDK's models check that once.
        self._client_of = lru_cache(_KNOWN_CLIENTS)(sdk.described_client)

    async def serve(
        self,
        headers: Headers,
        message: dict[str, Any],
        exchange: Exchange,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        if (peer := self._plain_peer(scope, headers, message, exchange)) is None:
            return await self._through_sdk(scope, receive, send)
        try:
            exchange.outcome = await self._pipeline.call(
                current_caller(), "tools/call", message["params"], peer
            )
        except Exception as error:
            exchange.outcome = error
            return await self._through_sdk(scope, receive, send)
        if (body := self._answer(message["id"], exchange.outcome, peer)) is None:
            return await self._through_sdk(scope, receive, send)
        described = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": described})
        return await send({"type": "http.response.body", "body": body})

    def _plain_peer(
        self, scope: Scope, headers: Headers, message: dict[str, Any], exchange: Exchange
    ) -> sdk.Peer | None:
        version = _VERSIONS.get(headers.get(b"mcp-protocol-version"))
        if not (version and _is_plain_call(message) and _are_plain(headers, len(scope["headers"]))):
            return None
        name, meta = message["params"]["name"], message["params"].get("_meta", {})
        request = sdk.StatelessRequest(scope, message["id"], meta.get("progressToken"))
        if version not in MODERN_PROTOCOL_VERSIONS:
            return sdk.Peer(version, None, None, "debug", request, exchange.notify)
        if meta.get(types.PROTOCOL_VERSION_META_KEY) != version or not self._routes_plainly(headers, name):
            return None
        reserved = meta if meta.keys() <= _CLIENT else {k: meta[k] for k in meta if k.startswith(_RESERVED)}
        described = pydantic_core.to_json(reserved)
        if len(described) > _LONGEST_CLIENT or (client := self._client_of(version, described)) is None:
            return None
        return sdk.Peer(version, *client, meta.get(types.LOG_LEVEL_META_KEY), request, exchange.notify)

    def _routes_plainly(self, headers: Headers, name: str) -> bool:
        return (
            headers.get(b"mcp-method") == b"tools/call"
            and name.isascii()
            and headers.get(b"mcp-name") == name.encode()
            and not name.startswith("=?")
            and schema_with_headers(self._pipeline, name) is None
        )

    def _answer(self, request_id: str | int, result: Result, peer: sdk.Peer) -> bytes | None:
        """The pipeline has made the result valid for this version."""
        if result.get("resultType", "complete") != "complete":
            return None
        result = result | {"resultType": "complete"}
        try:
            if not peer.modern:
                result.pop("resultType", None)
            elif types.SERVER_INFO_META_KEY in (meta := result.get("_meta", {})):
                return None
            else:
                result["_meta"] = meta | self._server_info
            answer = {"jsonrpc": "2.0", "id": request_id, "result": result}
            return pydantic_core.to_json(answer, inf_nan_mode="null")
        except ValueError:
            return None


def _is_plain_call(message: dict[str, Any]) -> bool:
    params = message.get("params")
    return (
        message.keys() == _ENVELOPE
        and message["method"] == "tools/call"
        and params is not None
        and params.keys() <= _PARAMS
        and type(params.get("name")) is str
        and type(params.get("arguments", {})) is dict
        and type(meta := params.get("_meta", {})) is dict
        and type(meta.get("progressToken", 0)) in (int, str)
    )


def _are_plain(headers: Headers, lines: int) -> bool:
    return (
        len(headers) == lines
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept") in _ACCEPTS
    )


def schema_with_headers(pipeline: Pipeline, name: str) -> Any:
    """Through the agent's view, or a refused `Mcp-Param-*` header would reveal a hidden tool."""
    matches = pipeline.view(current_caller()).find(Kind.TOOL, name)
    if len(matches) == 1 and matches[0].own_name in matches[0].section.listing.header_arguments:
        return matches[0].definition["inputSchema"]
    return None
