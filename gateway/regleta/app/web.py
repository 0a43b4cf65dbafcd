"""Every HTTP route, as one ASGI application."""

import codecs
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio.to_thread
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from regleta import __version__
from regleta.admin.api import API_PREFIX, admin_router
from regleta.admin.console_files import console_router
from regleta.admin.monitoring import Gather, Metrics, health_router, metrics_router
from regleta.app.gateway import Gateway
from regleta.errors import Conflict, Forbidden, InvalidCursor, NotFound, RegletaError
from regleta.features.openai_routes.routes import openai_router
from regleta.features.plugin_routes import PluginRoutes
from regleta.masking import Secrets
from regleta.store import StoreError
from regleta.transports.http import ADMIN_API, AuthMiddleware, StreamableHTTP, refusal
from regleta.transports.messages import BadMessage, json_of, read_body, replaying

_STATUSES = {InvalidCursor: 400, Forbidden: 403, NotFound: 404, Conflict: 409, StoreError: 503}
# FastAPI would trace every probe and scrape, and export query strings and the text of errors.
_NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False}


def build_mcp(gateway: Gateway) -> StreamableHTTP:
    return StreamableHTTP(
        gateway.handlers(), gateway.cancellations, legacy_sessions=gateway.settings.legacy_sessions
    )


def metrics_of(gateway: Gateway) -> Metrics:
    return Metrics(gateway.recorder.metrics, gateway.registry, gateway.sync, gateway.audit_log)


def build_web_app(
    gateway: Gateway, mcp: StreamableHTTP | None = None, gather: Gather | None = None
) -> ASGIApp:
    api = _api_without_admin(gateway, gather)
    admin_api = _with_checked_bodies(_built_on_first_use(partial(build_api, gateway)))

    def others(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return (admin_api if scope["path"].startswith(ADMIN_API) else api)(scope, receive, send)

    app: ASGIApp = AuthMiddleware(
        mcp or build_mcp(gateway), others, gateway.registry, gateway.authenticator, gateway.extensions
    )
    if origins := gateway.settings.allowed_origins:
        exposed = ["Mcp-Session-Id", "WWW-Authenticate"]
        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=exposed)
    return app


def build_api(gateway: Gateway) -> FastAPI:
    """Every route but MCP's. The admin API's are slow to build, so a start leaves them for later.

    A feature's admin routes are there while it is off too, as the store may hold its rows.
    """
    from regleta.admin import access_routes, mount_routes
    from regleta.features.approvals import routes as approval_routes
    from regleta.features.pins import routes as pin_routes
    from regleta.features.sign_in.people import people_router

    parts = [
        mount_routes.mounts_router(gateway.registry, gateway.operations, gateway.plugin_reporter),
        pin_routes.router,
        mount_routes.catalogue_router(),
        mount_routes.trials_router(gateway.operations, gateway.authenticator),
        access_routes.access_router(gateway.keys, gateway.features.rule_warnings),
        people_router(gateway.features.revoke_account),
        approval_routes.router,
        access_routes.audit_router(),
    ]
    api = _api_without_admin(gateway)
    api.include_router(admin_router(parts), prefix=API_PREFIX)
    return api


def _api_without_admin(gateway: Gateway, gather: Gather | None = None) -> FastAPI:
    api = FastAPI(title="Regleta", version=__version__, openapi_url=None, telemetry=_NO_TELEMETRY)
    api.state.administration = gateway.administration
    api.include_router(health_router(gateway.registry, gateway.sync, gateway.required, gateway.extensions))
    api.include_router(metrics_router(metrics_of(gateway), gather))
    api.include_router(console_router(gateway.registry))
    api.include_router(openai_router(gateway.pipeline))
    api.router.routes.append(
        PluginRoutes(
            gateway.registry, gateway.recorder, gateway.extensions, gateway.features.spend_rate
        ).route
    )
    api.exception_handler(HTTPException)(_http_error)
    api.exception_handler(RegletaError)(partial(_expected_failure, gateway.secrets))
    api.exception_handler(RequestValidationError)(_wrong_request)
    api.exception_handler(Exception)(_unexpected_failure)
    return api


def _with_checked_bodies(app: ASGIApp) -> ASGIApp:
    """FastAPI's parser takes NaN, half characters and any depth, which a test call would pass on."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            # The middleware has read it already, so this neither waits nor fails.
            body = (await read_body(dict(scope["headers"]), receive)).removeprefix(codecs.BOM_UTF8)
            try:
                if body:
                    json_of(body, Headers(scope=scope).get("content-type", ""))
            except BadMessage as error:
                return await refusal(error.status, str(error))(scope, receive, send)
            receive = replaying(body, receive)
        return await app(scope, receive, send)

    return serve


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


async def _expected_failure(secrets: Secrets, _: Request, error: RegletaError) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
    return refusal(status, secrets.mask(str(error)))


async def _unexpected_failure(_: Request, __: Exception) -> Response:
    return refusal(500, "The gateway failed. Its log says why.")


async def _wrong_request(_: Request, error: RequestValidationError) -> Response:
    problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in error.errors()[:10])
    return refusal(422, " ".join(problems))
