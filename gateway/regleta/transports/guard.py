"""What stands before every route but /health: the Host and Origin checks, and who is calling."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from regleta.calls import ANONYMOUS, acting_as
from regleta.errors import quoted
from regleta.runtime import Gateway
from regleta.settings import Settings
from regleta.settings.model import is_loopback

# A load balancer has no key, and what /ready tells a stranger is only whether to send traffic.
_NEEDS_NO_KEY = "/ready"


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The one shape of an HTTP error."""
    challenge = {"WWW-Authenticate": 'Bearer realm="regleta"'} if status == 401 else {}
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
            await self._app(scope, receive, send)
            return
        headers = dict(scope["headers"])
        settings = self._gateway.settings
        host = headers.get(b"host", b"").decode("latin-1").lower()
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        key = _bearer_key(headers.get(b"authorization"))
        agent = self._gateway.directory.authenticate(key)
        if not self._serves_host(host, settings):
            response = refusal(421, f"The Host {quoted(host)} is not allowed. Add it to allowed_hosts.")
        elif origin and not _serves_origin(origin, settings):
            response = refusal(403, f"The Origin {quoted(origin)} is not allowed. Add it to allowed_origins.")
        elif agent is None and scope["path"] != _NEEDS_NO_KEY:
            problem = "This gateway needs a key." if key is None else "The key is not valid."
            response = refusal(401, f"{problem} Send it as 'Authorization: Bearer <key>'.")
        else:
            with acting_as(agent or ANONYMOUS):
                await self._app(scope, receive, send)
            return
        await response(scope, receive, send)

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
