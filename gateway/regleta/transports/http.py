"""Streamable HTTP: stateless for everyone, with sessions for older clients if `legacy_sessions` is on.

Without them, an older client is still given a session id, of which nothing is stored. Request ids collide
between clients, even under one key, and this is what tells whose call a cancellation means.
"""

import hashlib
import secrets
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import anyio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from regleta.auth.authentication import CALLER, SERVING
from regleta.calls import ANONYMOUS, current_agent
from regleta.runtime.gateway import Gateway
from regleta.transports.exchange import Exchange
from regleta.transports.fast_path import ShortCut
from regleta.transports.messages import MAX_BYTES, BadMessage, Headers, parse_message, read_body, replaying
from regleta.transports.server import build_server
from regleta.transports.subscriptions import Subscriptions

PATHS = frozenset({"/mcp", "/mcp/", "/"})


class StreamableHTTP:
    def __init__(self, gateway: Gateway) -> None:
        self._subscriptions = Subscriptions(gateway)
        self._cancellations = gateway.admission.cancellations
        server = build_server(gateway, self._subscriptions)
        self._stateless = StreamableHTTPSessionManager(
            server, stateless=True, json_response=True, max_request_body_size=MAX_BYTES
        )
        self._short_cut = ShortCut(gateway, server, self._stateless.handle_request)
        self._sessions: StreamableHTTPSessionManager | None = None
        if gateway.settings.legacy_sessions:
            self._sessions = StreamableHTTPSessionManager(server, max_request_body_size=MAX_BYTES)
        self._session_streams: set[anyio.Event] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for manager in filter(None, (self._stateless, self._sessions)):
                await stack.enter_async_context(manager.run())
            yield

    def close_streams(self) -> None:
        """End the responses that would stay open for ever, and so hold up a stop."""
        self._subscriptions.close()
        for closed in self._session_streams:
            closed.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: Headers = dict(scope["headers"])
        if scope["method"] == "POST":
            try:
                await self._post(scope, headers, receive, send)
            except BadMessage as error:
                await JSONResponse(error.reply(), error.status)(scope, receive, send)
        elif self._sessions and b"mcp-session-id" in headers:
            await self._until_closed(self._sessions, scope, receive, send)
        else:
            refusal = BadMessage("This is an MCP endpoint: POST a JSON-RPC message to it.")
            await JSONResponse(refusal.reply(), 405, {"Allow": "POST"})(scope, receive, send)

    async def _post(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        try:
            body = await read_body(headers, receive)
        except ClientDisconnect:
            return
        message = parse_message(body)
        _fill_in_for_curl(scope, headers)
        replay = replaying(body, receive)
        if self._sessions and _belongs_to_a_session(headers, message):
            await _in_session(self._sessions, scope, replay, send)
        elif (method := message.get("method")) == "subscriptions/listen":
            await self._stateless.handle_request(scope, replay, send)
        else:
            # `*/*` is what curl sends, and whoever pipes its output expects JSON.
            accept = headers.get(b"accept", b"*/*")
            may_stream = b"text/event-stream" in accept or (b"*/*" in accept and b'"progressToken"' in body)
            if method == "initialize":
                send = partial(_with_session_id, send)
            elif method == "notifications/cancelled":
                cancelled = (message.get("params") or {}).get("requestId")
                if request := self._request_key(scope, headers, cancelled):
                    self._cancellations.cancel(request)
            exchange = Exchange(receive, send, scope[SERVING], may_stream=may_stream)
            serving = exchange.serve(
                partial(self._short_cut.serve, headers, message, exchange), scope, replay
            )
            if not (request := self._request_key(scope, headers, message.get("id"))):
                await serving
            elif await self._was_cancelled(request, serving):
                await exchange.end_unanswered(message["id"], as_stream=may_stream)

    def _request_key(self, scope: Scope, headers: Headers, request_id: object) -> str | None:
        """The same in every process, and short. None if the request cannot be told from another client's."""
        if type(request_id) not in (int, str):
            return None
        agent, client = current_agent().name, headers.get(b"mcp-session-id")
        # A key will do if it has one such call, which only a lone process can know.
        if not client and not self._cancellations.forwarders and _is_older(headers):
            client = scope[CALLER].key if agent != ANONYMOUS.name else None
        return hashlib.sha256(repr((agent, client, request_id)).encode()).hexdigest() if client else None

    async def _was_cancelled(self, request: str, serving: Awaitable[None]) -> bool:
        with anyio.CancelScope() as running:
            self._cancellations.add(request, running)
            try:
                await serving
            finally:
                self._cancellations.remove(request, running)
        return running.cancelled_caught

    async def _until_closed(
        self, sessions: StreamableHTTPSessionManager, scope: Scope, receive: Receive, send: Send
    ) -> None:
        closed = anyio.Event()
        unfinished = False

        async def tracked(message: Message) -> None:
            nonlocal unfinished
            unfinished = message["type"] == "http.response.start" or message.get("more_body", False)
            await send(message)

        async def serve() -> None:
            await _in_session(sessions, scope, receive, tracked)
            closed.set()

        self._session_streams.add(closed)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(serve)
                await closed.wait()
                tasks.cancel_scope.cancel()
        finally:
            self._session_streams.discard(closed)
        if unfinished:
            await send({"type": "http.response.body"})


async def _in_session(
    sessions: StreamableHTTPSessionManager, scope: Scope, receive: Receive, send: Send
) -> None:
    # The SDK lets only the user who opened a session use it.
    scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=current_agent().name, scopes=[]))
    await sessions.handle_request(scope, receive, send)


async def _with_session_id(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start" and message["status"] == 200:
        session = (b"mcp-session-id", secrets.token_hex(16).encode())
        message = {**message, "headers": [*message["headers"], session]}
    await send(message)


def _is_older(headers: Headers) -> bool:
    version = headers.get(b"mcp-protocol-version")
    return version is None or version.decode("latin-1") in HANDSHAKE_PROTOCOL_VERSIONS


def _belongs_to_a_session(headers: Headers, message: dict[str, Any]) -> bool:
    return _is_older(headers) and (b"mcp-session-id" in headers or message.get("method") == "initialize")


def _fill_in_for_curl(scope: Scope, headers: Headers) -> None:
    """Supply the headers that a hand-typed request lacks. A browser, which sends Origin, gets no help."""
    if b"origin" in headers:
        return
    missing = {} if b"accept" in headers else {b"accept": b"*/*"}
    if headers.get(b"content-type") in (None, b"application/x-www-form-urlencoded"):
        missing[b"content-type"] = b"application/json"
    if missing:
        scope["headers"] = [*(pair for pair in scope["headers"] if pair[0] not in missing), *missing.items()]
