"""The HTTP routes beside MCP's, on FastAPI."""

import codecs
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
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
from regleta.transports.http import refusal
from regleta.transports.messages import BadMessage, json_of, read_body, replaying

_STATUSES = {InvalidCursor: 400, Forbidden: 403, NotFound: 404, Conflict: 409, StoreError: 503}
# FastAPI would trace every probe and scrape, and export query strings and the text of errors.
_NO_TELEMETRY: Any = {"tracing": False, "metrics": False, "logs": False}


def metrics_of(gateway: Gateway) -> Metrics:
    return Metrics(gateway.recorder.metrics, gateway.registry, gateway.sync, gateway.audit_log)


def build_admin_app(gateway: Gateway) -> ASGIApp:
    return _with_checked_bodies(build_api(gateway))


def build_api(gateway: Gateway) -> FastAPI:
    """Every route but MCP's.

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
    api = build_api_without_admin(gateway)
    api.include_router(admin_router(parts), prefix=API_PREFIX)
    return api


def build_api_without_admin(gateway: Gateway, gather: Gather | None = None, since: float = 0) -> FastAPI:
    """The admin API is slow to build, and a probe need not wait for it. The gateway has run `since` then."""
    api = FastAPI(title="Regleta", version=__version__, openapi_url=None, telemetry=_NO_TELEMETRY)
    api.state.administration = gateway.administration
    api.include_router(
        health_router(gateway.registry, gateway.sync, gateway.required, gateway.extensions, since)
    )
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
