"""Every HTTP route, as one ASGI application."""

import codecs
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
import anyio.to_thread
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta import __version__
from regleta.admin import API_PREFIX
from regleta.admin.console_files import console_router
from regleta.admin.health import health_router
from regleta.admin.metrics import Gather, metrics_router
from regleta.errors import Conflict, Forbidden, InvalidCursor, NotFound, RegletaError
from regleta.features.openai_routes.routes import openai_router
from regleta.features.plugin_routes import plugin_routes
from regleta.runtime.gateway import Gateway
from regleta.store import StoreError
from regleta.transports.http import PATHS, StreamableHTTP
from regleta.transports.messages import BadMessage, json_of, read_body, replaying
from regleta.transports.middleware import Guard, refusal

ADMIN_PATHS = f"{API_PREFIX}/"

_STATUSES = {InvalidCursor: 400, Forbidden: 403, NotFound: 404, Conflict: 409, StoreError: 503}
# FastAPI would trace every probe and scrape, and export query strings and the text of errors.
_NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False}


def never_stored(app: ASGIApp) -> ASGIApp:
    """It goes outside the guard, whose refusals are answers too."""

    def serve(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if not scope["path"].startswith(ADMIN_PATHS):
            return app(scope, receive, send)

        def with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
            return send(message)

        return app(scope, receive, with_headers)

    return serve


def with_checked_bodies(app: ASGIApp) -> ASGIApp:
    """FastAPI's parser takes NaN, half characters and any depth, which a trial would pass on to a server."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            # The guard has read it already, so this neither waits nor fails.
            body = (await read_body(dict(scope["headers"]), receive)).removeprefix(codecs.BOM_UTF8)
            try:
                if body:
                    json_of(body, Headers(scope=scope).get("content-type", ""))
            except BadMessage as error:
                return await refusal(error.status, str(error))(scope, receive, send)
            receive = replaying(body, receive)
        return await app(scope, receive, send)

    return serve


def build_api(gateway: Gateway) -> FastAPI:
    """Every route but MCP's. The admin API's are slow to build, so a start leaves them for later."""
    from regleta.admin.api import admin_router

    api = _api_without_admin(gateway)
    api.include_router(admin_router())
    return api


def _api_without_admin(gateway: Gateway, gather: Gather | None = None) -> FastAPI:
    api = FastAPI(title="Regleta", version=__version__, openapi_url=None, telemetry=_NO_TELEMETRY)
    api.state.gateway = gateway
    api.include_router(health_router(gateway))
    api.include_router(metrics_router(gateway, gather))
    api.include_router(console_router())
    api.include_router(openai_router(gateway))
    api.router.routes.append(plugin_routes(gateway))
    api.exception_handler(HTTPException)(_http_error)
    api.exception_handler(RegletaError)(_expected_failure)
    api.exception_handler(RequestValidationError)(_wrong_request)
    api.exception_handler(Exception)(_unexpected_failure)
    return api


def build_web_app(
    gateway: Gateway, mcp: StreamableHTTP | None = None, gather: Gather | None = None
) -> ASGIApp:
    mcp = mcp or StreamableHTTP(gateway)
    api = _api_without_admin(gateway, gather)
    admin_api = with_checked_bodies(_built_on_first_use(partial(build_api, gateway)))

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        # MCP goes around FastAPI, whose middleware and routing it would only pay for.
        path = scope["path"]
        part = mcp if path in PATHS else admin_api if path.startswith(ADMIN_PATHS) else api
        await part(scope, receive, send)

    app: ASGIApp = Guard(route, gateway)
    if origins := gateway.settings.allowed_origins:
        exposed = ["Mcp-Session-Id", "WWW-Authenticate"]
        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed)
    return never_stored(app)


def _built_on_first_use(build: Callable[[], ASGIApp]) -> ASGIApp:
    app: ASGIApp | None = None
    building = anyio.Lock()

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal app
        async with building:
            # With a limiter of its own, it does not queue behind busy plugins.
            app = app or await anyio.to_thread.run_sync(build, limiter=anyio.CapacityLimiter(1))
        await app(scope, receive, send)

    return serve


async def _http_error(_: Request, error: HTTPException) -> Response:
    return refusal(error.status_code, error.detail, error.headers)


async def _expected_failure(request: Request, error: RegletaError) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
    return refusal(status, request.app.state.gateway.secrets.mask(str(error)))


async def _unexpected_failure(_: Request, __: Exception) -> Response:
    return refusal(500, "The gateway failed. Its log says why.")


async def _wrong_request(_: Request, error: RequestValidationError) -> Response:
    problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in error.errors()[:10])
    return refusal(422, " ".join(problems))
