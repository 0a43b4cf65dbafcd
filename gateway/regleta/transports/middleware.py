"""What stands before every route but /health: the Host and Origin checks, and who is calling."""

from collections.abc import Awaitable, Mapping
from urllib.parse import urlsplit

import anyio
import anyio.lowlevel
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.auth.authentication import CALLER, SERVING, Caller, CannotCheck, TokenRefused, UnknownAgent
from regleta.calls import ANONYMOUS, acting_as
from regleta.errors import quoted
from regleta.features.oidc import metadata
from regleta.runtime.gateway import Gateway
from regleta.settings import Settings
from regleta.system import is_loopback
from regleta.transports.messages import BadMessage, read_body, replaying

# A load balancer has no key, and what /ready tells a stranger is only whether to send traffic.
_NEEDS_NO_KEY = "/ready"
_ADMIN_API = "/admin/api/"
_ADMIN_PATHS = (_ADMIN_API, _NEEDS_NO_KEY, "/metrics")
_MISSED_A_RELOAD = "This gateway process has missed a change to its config, and cannot serve you. Try again."
_CONSOLE_PAGES = ("/admin", "/admin/")
_CONSOLE_FILES = "/admin/console/"
_CHALLENGE = 'Bearer realm="regleta"'


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The one shape of an HTTP error."""
    challenge = {"WWW-Authenticate": _CHALLENGE} if status == 401 else {}
    return JSONResponse(
        {"error": {"code": status, "message": message}}, status, {**challenge, **(headers or {})}
    )


class Guard:
    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app = app
        self._gateway = gateway
        self._on_loopback = gateway.settings.on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/health":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        settings = self._gateway.settings
        host = headers.get(b"host", b"").decode("latin-1").lower()
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        key = _bearer_key(headers.get(b"authorization"))
        is_console = scope["path"] in _CONSOLE_PAGES or scope["path"].startswith(_CONSOLE_FILES)
        # A page that DNS rebinding has brought here is of the same origin too. But it has no key, a wrong one
        # is refused below, and the console's files are no secret.
        from_console = origin and (is_console or key) and origin in (f"http://{host}", f"https://{host}")
        if not self._serves_host(host, settings):
            response = refusal(421, f"The Host {quoted(host)} is not allowed. Add it to allowed_hosts.")
        elif origin and not from_console and not _serves_origin(origin, settings):
            response = refusal(403, f"The Origin {quoted(origin)} is not allowed. Add it to allowed_origins.")
        elif is_console:
            return await self._app(scope, receive, send)
        elif scope["path"] in metadata.DOCUMENTS:
            response = self._metadata(scope, host)
        elif isinstance(admitted := await self._admit(key, host, scope), Caller):
            with acting_as(admitted.agent):
                return await self._while_admitted(admitted, scope, receive, send)
        elif scope["path"] == _NEEDS_NO_KEY:
            with acting_as(ANONYMOUS):
                return await self._app(scope, receive, send)
        else:
            response = admitted
        return await response(scope, receive, send)

    async def _admit(self, key: str | None, host: str, scope: Scope) -> Caller | JSONResponse:
        admission, path = self._gateway.admission, scope["path"]
        try:
            if caller := await admission.identify(key):
                if self._gateway.upkeep.withdrawals.problem and admission.is_withheld(
                    caller, administers=path.startswith(_ADMIN_PATHS)
                ):
                    raise CannotCheck(_MISSED_A_RELOAD)
                return caller
            problem = "This gateway needs a key." if key is None else "The key is not valid."
            problem += " Send it as 'Authorization: Bearer <key>'."
            if key and self._gateway.settings.oidc:
                problem += " An issuer's token must be a JWT."
        except UnknownAgent as error:
            return refusal(403, str(error))
        except CannotCheck as error:
            return refusal(503, str(error), {"Retry-After": "5"})
        except TokenRefused as error:
            problem = str(error)
        if key and not await admission.throttle.delay_refusal((scope.get("client") or [""])[0]):
            problem += " Too many wrong keys have come from this address."
            return refusal(429, problem, {"Retry-After": "5", "Connection": "close"})
        return refusal(401, problem, {"WWW-Authenticate": self._challenge(key, host, path)})

    def _challenge(self, key: str | None, host: str, path: str) -> str:
        parts = [_CHALLENGE]
        if oidc := self._gateway.settings.oidc:
            if key:
                parts.append('error="invalid_token"')
            if url := metadata.document_url(oidc, host, path):
                parts.append(f'resource_metadata="{url}"')
        return ", ".join(parts)

    def _metadata(self, scope: Scope, host: str) -> JSONResponse:
        if (oidc := self._gateway.settings.oidc) is None:
            return refusal(404, "This gateway takes no OAuth tokens: it has no [oidc] table.")
        if scope["method"] not in ("GET", "HEAD"):
            return refusal(405, "Read this document with GET.", {"Allow": "GET, HEAD"})
        if (address := metadata.public_address(oidc, host)) is None:
            return refusal(400, f"The Host {quoted(host)} is not a host's name.")
        return JSONResponse(metadata.document(oidc, address, scope["path"]))

    async def _while_admitted(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the request, unless its key stops working first."""
        scope[CALLER] = caller
        last: Message = {}

        def tracked(message: Message) -> Awaitable[None]:
            nonlocal last
            last = message
            return send(message)

        open_requests = self._gateway.admission.open_requests
        with anyio.CancelScope() as serving:
            scope[SERVING], open_requests[serving] = serving, caller
            try:
                if scope["method"] != "GET" and scope["path"].startswith(_ADMIN_API):
                    try:
                        receive = replaying(await read_body(dict(scope["headers"]), receive), receive)
                    except BadMessage as error:
                        return await refusal(error.status, str(error))(scope, receive, tracked)
                    except ClientDisconnect:
                        return None
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    # A change that has arrived is seen through, and may well be the one that ends its key.
                    del open_requests[serving]
                return await self._app(scope, receive, tracked)
            finally:
                open_requests.pop(serving, None)
        # A hang-up ends here too, and then what is sent goes nowhere.
        if not last:
            # After a 401 an OAuth client gets a new token and repeats the call, which would then run twice.
            status, what = (403, "token") if caller.token else (401, "key")
            still_known = self._gateway.directory.authenticate(caller.key, in_use=False) == caller.agent
            if status == 401 and (still_known or self._gateway.keyring.in_doubt):
                status = 503  # The key may well be good.
            problem = f"The {what} stopped being valid during the request, which may have had its effect."
            await refusal(status, problem)(scope, receive, send)
        elif last["type"] == "http.response.start" or last.get("more_body"):
            await send({"type": "http.response.body"})
        return None

    def _serves_host(self, host: str, settings: Settings) -> bool:
        name = host.rpartition(":")[0] if ":" in host and not host.endswith("]") else host
        if self._on_loopback and (name == settings.host or is_loopback(name)):
            return True
        if settings.allowed_hosts:
            return host in settings.allowed_hosts or name in settings.allowed_hosts
        return not self._on_loopback


def _serves_origin(origin: str, settings: Settings) -> bool:
    if origin in settings.allowed_origins:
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
