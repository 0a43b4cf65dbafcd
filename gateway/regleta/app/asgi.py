"""The gateway as one ASGI application. FastAPI is slow to import, so MCP and /health do without it."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio.to_thread
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from regleta.app.gateway import Gateway
from regleta.transports.http import ADMIN_API, AuthMiddleware, StreamableHTTP

if TYPE_CHECKING:
    from regleta.admin.monitoring import Gather


def build_mcp(gateway: Gateway) -> StreamableHTTP:
    return StreamableHTTP(
        gateway.handlers(), gateway.cancellations, legacy_sessions=gateway.settings.legacy_sessions
    )


def build_web_app(
    gateway: Gateway, mcp: StreamableHTTP | None = None, gather: "Gather | None" = None
) -> ASGIApp:
    started = time.monotonic()

    def build_api() -> ASGIApp:
        from regleta.app.web import build_api_without_admin

        return build_api_without_admin(gateway, gather, started)

    def build_admin_api() -> ASGIApp:
        from regleta.app.web import build_admin_app

        return build_admin_app(gateway)

    # They take turns, as threads that import one package at once can deadlock.
    turn = anyio.Lock()
    api, admin_api = _built_on_first_use(build_api, turn), _built_on_first_use(build_admin_api, turn)

    def others(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["path"] == "/health" and scope["method"] in ("GET", "HEAD"):
            return JSONResponse({"status": "ok"})(scope, receive, send)
        return (admin_api if scope["path"].startswith(ADMIN_API) else api)(scope, receive, send)

    app: ASGIApp = AuthMiddleware(
        mcp or build_mcp(gateway), others, gateway.registry, gateway.authenticator, gateway.extensions
    )
    if origins := gateway.settings.allowed_origins:
        exposed = ["Mcp-Session-Id", "WWW-Authenticate"]
        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed)
    return app


def _built_on_first_use(build: Callable[[], ASGIApp], turn: anyio.Lock) -> ASGIApp:
    app: ASGIApp | None = None

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal app
        if app is None:
            async with turn:
                # With a limiter of its own, it does not queue behind busy plugins.
                app = app or await anyio.to_thread.run_sync(build, limiter=anyio.CapacityLimiter(1))
        await app(scope, receive, send)

    return serve
