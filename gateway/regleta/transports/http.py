"""Streamable HTTP: the middleware that checks and authenticates each request, and the MCP endpoint."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import anyio.lowlevel
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.auth.authentication import Authenticator, AuthError, CannotCheck, Login, UnknownAgent
from regleta.auth.throttle import Throttle
from regleta.calls import ANONYMOUS, NOBODY, Origin, Timers, acting_as, current_caller, request_origin
from regleta.errors import quoted
from regleta.extensions import Extensions
from regleta.runtime.registry import Registry
from regleta.settings import Settings
from regleta.system import is_loopback
from regleta.transports.exchange import Cancellations, Exchange, FastPath
from regleta.transports.messages import (
    ARRIVED,
    MAX_BYTES,
    BadMessage,
    Headers,
    Turns,
    parse_message,
    read_body,
    replaying,
)
from regleta.transports.paths import BAD_PATH, NARROWED, PATHS, caller_at, is_endpoint, is_metadata
from regleta.transports.proxies import Proxies
from regleta.transports.server import LOGIN, Handlers
from regleta.transports.sessions import Sessions, new_session_id, with_session_id
from regleta.transports.tool_lists import with_cached_tools

ADMIN_API = "/admin/api/"
LAST_ADMITTED = "regleta.last_admitted"
"""Where a request's scope may hold a dictionary that lasts as long as its connection."""
HEADERS = "regleta.headers"
"""Where it holds its headers as a dictionary, made once."""

_SERVING = "regleta.serving"
"""Where a request's scope holds the `CancelScope` that it is served in."""
# A load balancer has no key, and what /ready tells a stranger is only whether to send traffic.
_NEEDS_NO_KEY = "/ready"
_ADMIN_PATHS = (ADMIN_API, _NEEDS_NO_KEY, "/metrics")
_CONSOLE_PAGES = ("/admin", "/admin/")
_CONSOLE_FILES = "/admin/console/"
_ACCOUNT_FORMS = "/account/"
_CHALLENGE = 'Bearer realm="regleta"'
_NOT_FOR_ADMIN = "A token from signing in is for tools alone. Administer the gateway with a key."
_DECISIVE = (b"host", b"origin", b"authorization", b"mcp-session-id", b"user-agent")
"""Every header that an `_Admission` depends on."""
_STRANGERS = ""
_KNOWN_HOSTS = 64


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The one shape of an HTTP error."""
    challenge = {"WWW-Authenticate": _CHALLENGE} if status == 401 else {}
    return JSONResponse(
        {"error": {"code": status, "message": message}}, status, {**challenge, **(headers or {})}
    )


class _Admission(NamedTuple):
    """What was found of a request. The next on its connection mostly says the same, and then needs only its
    key checked again."""

    login: Login
    origin: Origin
    settings: Settings
    secrets_known: int


class AuthMiddleware:
    """Before every route but /health: the Host and Origin checks, who is calling, and whose turn it is."""

    def __init__(
        self,
        mcp: ASGIApp,
        others: ASGIApp,
        registry: Registry,
        authenticator: Authenticator,
        extensions: Extensions,
    ) -> None:
        """MCP goes around the `others`, whose middleware and routing it would only pay for."""
        self._mcp = mcp
        self._others = others
        self._registry = registry
        self._authenticator = authenticator
        self._extensions = extensions
        self._throttle = Throttle()
        self._turns = Turns()
        self._proxies = Proxies(registry.settings.trusted_proxies)
        self._on_loopback = registry.settings.on_loopback
        self._is_loopback = lru_cache(_KNOWN_HOSTS)(is_loopback)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (path := scope["path"]) == "/health":
            return await self._others(scope, receive, send)
        if path.startswith(ADMIN_API):
            send = partial(_never_stored, send)
        headers = scope[HEADERS] = scope.get(HEADERS) or dict(scope["headers"])
        settings, secrets_known = self._registry.settings, self._registry.secrets.count
        if settings.trusted_proxies and scope.get("client"):
            self._set_client(scope, settings)
        last: dict[object, _Admission] = scope.get(LAST_ADMITTED, {})
        known = last.get(said := (path, scope.get("client"), *map(headers.get, _DECISIVE)))
        if not (known and known.settings is settings and known.secrets_known == secrets_known):
            known = None
            if answer := self._answer_before_key(scope, headers, settings):
                return await self._serve_stranger(answer, scope, receive, send)
        if not (known and self._authenticator.admits_again(known.login)):
            if not isinstance(login := await self._authenticate(headers, scope), Login):
                answer = self._others if path == _NEEDS_NO_KEY else login
                return await self._serve_stranger(answer, scope, receive, send)
            if not (known and known.login == login):
                known = _Admission(login, self._origin(scope, headers, login), settings, secrets_known)
                last.clear()
                last[said] = known
        request_origin.set(known.origin)
        with acting_as(known.login.caller if path in PATHS else caller_at(path, known.login.caller)):
            return await self._while_valid(known.login, scope, receive, send)

    def _answer_before_key(self, scope: Scope, headers: Headers, settings: Settings) -> ASGIApp | None:
        """The refusal of a Host or an Origin, or a route that takes no key."""
        path = scope["path"]
        host = headers.get(b"host", b"").decode("latin-1").lower()
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        key = _bearer_key(headers.get(b"authorization"))
        is_console = path in _CONSOLE_PAGES or path.startswith(_CONSOLE_FILES)
        # A page that DNS rebinding has brought here is of the same origin too. But it has no key, a wrong one
        # is refused below, the console's files are no secret, and the account page asks for a key itself.
        from_own_page = (
            origin
            and (is_console or key or path.startswith(_ACCOUNT_FORMS))
            and origin in (f"http://{host}", f"https://{host}")
        )
        if not self._serves_host(host, settings):
            return refusal(421, f"The Host {quoted(host)} is not allowed. Add it to allowed_hosts.")
        if origin and not from_own_page and not _serves_origin(origin, settings):
            return refusal(403, f"The Origin {quoted(origin)} is not allowed. Add it to allowed_origins.")
        if is_console:
            return self._others
        if path not in PATHS and (route := self._keyless_route(path)):
            request_origin.set(self._origin(scope, headers, None))
            return route
        return refusal(404, BAD_PATH) if path.startswith(NARROWED) and not is_endpoint(path) else None

    async def _serve_stranger(self, answer: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._turns.is_free():
            try:
                await self._turns.wait(_STRANGERS)
            except BadMessage as error:
                answer = refusal(error.status, str(error))
        with acting_as(NOBODY):
            await answer(scope, receive, send)

    def _set_client(self, scope: Scope, settings: Settings) -> None:
        """The audit, the throttles, registration's limits and plugins' routes all read it there."""
        if self._proxies.trusted is not settings.trusted_proxies:
            self._proxies = Proxies(settings.trusted_proxies)
        scope["client"] = self._proxies.client_of(scope), scope["client"][1]

    def _origin(self, scope: Scope, headers: Headers, login: Login | None) -> Origin:
        """Each request has a task of its own, so this needs no undoing."""
        session = headers.get(b"mcp-session-id")
        client = (
            (session and unquote(session.partition(b".")[2]))
            or (login and login.client)
            or headers.get(b"user-agent", b"").decode(errors="replace")
        )
        address = peer[0] if (peer := scope.get("client")) else None
        return Origin(login and login.credential, address, self._registry.secrets.label(client) or None)

    def _serves_host(self, host: str, settings: Settings) -> bool:
        name = host.rpartition(":")[0] if ":" in host and not host.endswith("]") else host
        if self._on_loopback and (name == settings.host or self._is_loopback(name)):
            return True
        if settings.public_url and host == settings.public_url.partition("://")[2]:
            return True
        if settings.allowed_hosts:
            return host in settings.allowed_hosts or name in settings.allowed_hosts
        return not self._on_loopback

    def _keyless_route(self, path: str) -> ASGIApp | None:
        for extension in self._extensions:
            if route := extension.keyless_route(path):
                return route
        if is_metadata(path):
            return refusal(404, "This gateway takes no OAuth tokens: it has no public_url or [oidc] table.")
        return None

    async def _authenticate(self, headers: Headers, scope: Scope) -> Login | JSONResponse:
        path, key = scope["path"], _bearer_key(headers.get(b"authorization"))
        refused: AuthError | None = None
        try:
            administers = path.startswith(_ADMIN_PATHS)
            if login := await self._authenticator.identify(key, administers=administers):
                # Whoever lets a client use their tools does not mean it to issue keys or approve its calls.
                return refusal(403, _NOT_FOR_ADMIN) if administers and login.delegated else login
            problem = "This gateway needs a key." if key is None else "The key is not valid."
            problem += " Send it as 'Authorization: Bearer <key>'."
            if key and self._registry.settings.oidc:
                problem += " An issuer's token must be a JWT."
        except UnknownAgent as error:
            self._audit_refusal(key, error, scope)
            return refusal(403, str(error))
        except CannotCheck as error:
            return refusal(503, str(error), {"Retry-After": "5"})
        except AuthError as error:
            problem, refused = str(error), error
        self._audit_refusal(key, refused, scope)
        if key and not await self._throttle.delay_refusal((scope.get("client") or [""])[0]):
            problem += " Too many wrong keys have come from this address."
            return refusal(429, problem, {"Retry-After": "5", "Connection": "close"})
        host = headers.get(b"host", b"").decode("latin-1").lower()
        more = (part for it in self._extensions for part in it.challenge(host, path, had_token=bool(key)))
        return refusal(401, problem, {"WWW-Authenticate": ", ".join([_CHALLENGE, *more])})

    def _audit_refusal(self, key: str | None, error: AuthError | None, scope: Scope) -> None:
        """A request with no key leaves no row: that is how every OAuth client begins."""
        if key:
            request_origin.set(self._origin(scope, scope[HEADERS], None))
            self._authenticator.audit_refusal(key, error)

    async def _while_valid(self, login: Login, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the request, unless its key stops working first."""
        scope[LOGIN], path = login, scope["path"]
        last: Message = {}

        def tracked(message: Message) -> Awaitable[None]:
            nonlocal last
            last = message
            return send(message)

        open_requests = self._authenticator.open_requests
        with anyio.CancelScope() as serving:
            scope[_SERVING], open_requests[serving] = serving, login
            try:
                try:
                    if not self._turns.is_free():
                        await self._wait_in_line(scope)
                    if ARRIVED not in scope:
                        receive = partial(self._receive_in_turn, scope, receive)
                    if is_change := scope["method"] != "GET" and path.startswith(ADMIN_API):
                        receive = replaying(await read_body(scope[HEADERS], receive), receive)
                except BadMessage as error:
                    return await refusal(error.status, str(error))(scope, receive, tracked)
                except ClientDisconnect:
                    return None
                if is_change:
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    # A change that has arrived is seen through, and may well be the one that ends its key.
                    del open_requests[serving]
                app = self._mcp if path in PATHS or is_endpoint(path) else self._others
                return await app(scope, receive, tracked)
            finally:
                open_requests.pop(serving, None)
        # A hang-up ends here too, and then what is sent goes nowhere.
        if not last:
            # After a 401 an OAuth client gets a new token and repeats the call, which would then run twice.
            status, what = (403, "token") if login.token_holds else (401, "key")
            if status == 401 and self._authenticator.key_may_be_good(login):
                status = 503
            problem = f"The {what} stopped being valid during the request, which may have had its effect."
            await refusal(status, problem)(scope, receive, send)
        elif last["type"] == "http.response.start" or last.get("more_body"):
            await send({"type": "http.response.body"})
        return None

    async def _wait_in_line(self, scope: Scope) -> None:
        await self._turns.wait(scope[LOGIN].caller.identity)
        # It must not start with a key that has ended since the last sweep.
        if self._authenticator.has_ended(scope[LOGIN]):
            scope[_SERVING].cancel()
        await anyio.lowlevel.checkpoint_if_cancelled()

    async def _receive_in_turn(self, scope: Scope, receive: Receive) -> Message:
        """The work on a request begins with the end of its body, so one that comes late waits again."""
        message = await receive()
        if message["type"] == "http.request" and not message.get("more_body") and not self._turns.is_free():
            await self._wait_in_line(scope)
        return message


def _serves_origin(origin: str, settings: Settings) -> bool:
    if origin in settings.allowed_origins or origin == settings.public_url:
        return True
    try:
        parts = urlsplit(origin)
    except ValueError:
        return False
    name = parts.hostname or ""
    return is_loopback(name) or name in settings.allowed_hosts or parts.netloc in settings.allowed_hosts


def _bearer_key(authorization: bytes | None) -> str | None:
    if authorization is None:
        return None
    scheme, _, key = authorization.decode("latin-1").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def _never_stored(send: Send, message: Message) -> Awaitable[None]:
    if message["type"] == "http.response.start":
        headers = MutableHeaders(scope=message)
        headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
    return send(message)


class StreamableHTTP:
    """Stateless for everyone, with sessions for older clients if `legacy_sessions` is on.

    Without them, an older client is still given a session id, of which nothing is stored. Request ids
    collide between clients, even under one key, and this is what tells whose call a cancellation means.
    """

    def __init__(self, handlers: Handlers, cancellations: Cancellations, *, legacy_sessions: bool) -> None:
        self._subscriptions = handlers.subscriptions
        self._cancellations = cancellations
        self._timers = Timers()
        server = handlers.server()
        self._stateless = StreamableHTTPSessionManager(
            server, stateless=True, json_response=True, max_request_body_size=MAX_BYTES
        )
        self._fast_path = FastPath(
            handlers.pipeline, server, with_cached_tools(self._stateless.handle_request)
        )
        self._sessions = Sessions(server) if legacy_sessions else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._stateless.run())
            if self._sessions:
                await stack.enter_async_context(self._sessions.manager.run())
            yield

    def close_streams(self) -> None:
        """End the responses that would stay open for ever, and so hold up a stop."""
        self._subscriptions.close()
        if self._sessions:
            self._sessions.close_streams()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: Headers = scope[HEADERS]
        if scope["method"] == "POST":
            try:
                await self._post(scope, headers, receive, send)
            except BadMessage as error:
                await JSONResponse(error.reply(), error.status)(scope, receive, send)
        elif self._sessions and b"mcp-session-id" in headers:
            await self._sessions.serve_until_closed(scope, receive, send)
        else:
            refusal = BadMessage("This is an MCP endpoint: POST a JSON-RPC message to it.")
            await JSONResponse(refusal.reply(), 405, {"Allow": "POST"})(scope, receive, send)

    async def _post(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        try:
            body = await read_body(headers, receive, arrived=ARRIVED in scope)
        except ClientDisconnect:
            return
        message = parse_message(body)
        _fill_in_for_curl(scope, headers)
        replay = replaying(body, receive)
        if self._sessions and _belongs_to_a_session(headers, message):
            await self._sessions.serve(scope, replay, send)
        elif (method := message.get("method")) == "subscriptions/listen":
            await self._stateless.handle_request(scope, replay, send)
        else:
            # `*/*` is what curl sends, and whoever pipes its output expects JSON.
            accept = headers.get(b"accept", b"*/*")
            may_stream = b"text/event-stream" in accept or (b"*/*" in accept and b'"progressToken"' in body)
            if method == "initialize":
                send = partial(with_session_id, new_session_id(message), send)
            elif method == "notifications/cancelled":
                cancelled = (message.get("params") or {}).get("requestId")
                if request := self._request_key(scope, headers, cancelled):
                    self._cancellations.cancel(request)
            exchange = Exchange(receive, send, scope[_SERVING], may_stream=may_stream)
            serving = exchange.serve(
                partial(self._fast_path.serve, headers, message, exchange), scope, replay, self._timers
            )
            if not (request := self._request_key(scope, headers, message.get("id"))):
                await serving
            elif await self._was_cancelled(request, serving):
                await exchange.end_unanswered(message["id"], as_stream=may_stream)

    def _request_key(self, scope: Scope, headers: Headers, request_id: object) -> str | None:
        """The same in every process, and short. None if the request cannot be told from another client's."""
        if type(request_id) not in (int, str):
            return None
        caller, client = current_caller(), headers.get(b"mcp-session-id")
        # A key will do if it has one such call, which only a lone process can know.
        if not client and not self._cancellations.are_forwarded and _is_older(headers):
            client = scope[LOGIN].key if caller.agent.name != ANONYMOUS.name else None
        return (
            hashlib.sha256(repr((caller.identity, client, request_id)).encode()).hexdigest()
            if client
            else None
        )

    async def _was_cancelled(self, request: str, serving: Awaitable[None]) -> bool:
        with anyio.CancelScope() as running:
            self._cancellations.add(request, running)
            try:
                await serving
            finally:
                self._cancellations.remove(request, running)
        return running.cancelled_caught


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
