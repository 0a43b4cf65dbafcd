"""The gateway as one MCP server: the SDK speaks the protocol, and these handlers answer."""

from functools import partial
from operator import attrgetter
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from regleta import __version__, sdk
from regleta.auth.authentication import CALLER
from regleta.calls import Result, acting_as, current_agent
from regleta.catalogue import page_of
from regleta.errors import DENIED, InvalidCursor
from regleta.mounts.listing import APPS_EXTENSION, Kind
from regleta.runtime.gateway import Gateway
from regleta.transports.exchange import exchange_of
from regleta.transports.subscriptions import Subscriptions

# Large, because many clients read only the first page.
PAGE_SIZE = 1000

_CALLS = ("tools/call", "prompts/get", "resources/read", "completion/complete")

Context = ServerRequestContext[Any, Any]


class _Unparsed(BaseModel):
    """The SDK has checked a call's params before it wants a model, and they are passed on as they came."""


def build_server(gateway: Gateway, subscriptions: Subscriptions, agent: str | None = None) -> Server[Any]:
    """`agent` makes every request that agent's; otherwise the transport says who calls."""
    server: Server[Any] = Server(
        "regleta", version=__version__, get_tool_input_schema=partial(schema_with_headers, gateway)
    )
    for kind in Kind:
        server.add_request_handler(
            kind.list_method, types.PaginatedRequestParams, partial(_list, gateway, kind)
        )
    for method in _CALLS:
        server.add_request_handler(method, _Unparsed, partial(_call, gateway))
    server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _set_log_level)
    subscriptions.serve_on(server)

    sdk.remove_default_middleware(server)
    if agent is not None:
        server.middleware.append(partial(_as_agent, gateway, agent))
    security = RequestStateSecurity(keys=[gateway.state_key], bind_principal=lambda _: current_agent().name)
    server.middleware += [
        RequestStateBoundary(security, default_audience="regleta"),
        partial(_finish, gateway),
    ]
    return server


async def _call(gateway: Gateway, ctx: Context, _: object) -> Result:
    exchange = exchange_of(ctx.request)
    if exchange and exchange.outcome is not None:
        if isinstance(exchange.outcome, Exception):
            raise exchange.outcome
        return _completed(ctx, exchange.outcome)
    peer = sdk.Peer.of(ctx, exchange.notify if exchange else None)
    call = partial(gateway.call, current_agent(), ctx.method, ctx.params or {}, peer)
    if exchange or ctx.request is None:
        return _completed(ctx, await call())
    # A session's call outlives the request that brought it, so ending that request does not end it.
    with anyio.CancelScope() as running, gateway.admission.watching(running, ctx.request.scope[CALLER]):
        return _completed(ctx, await call())
    raise MCPError(
        DENIED, "The key or token stopped being valid during the call, which may have had its effect."
    )


async def _list(gateway: Gateway, kind: Kind, ctx: Context, params: types.PaginatedRequestParams) -> Result:
    listed = gateway.view(current_agent()).shown(kind)
    try:
        entries, cursor = page_of(listed, attrgetter("name"), params.cursor, PAGE_SIZE)
    except InvalidCursor as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None
    definitions = [entry.definition for entry in entries]
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        definitions = list(map(sdk.for_older_clients, definitions))
    return _completed(ctx, {kind.list_field: definitions, "nextCursor": cursor})


def _completed(ctx: Context, result: Result) -> Result:
    """Adds the fields that 2026-07-28 requires, and that a middleware's own answer may lack."""
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS or result.get("resultType") == "input_required":
        return result
    if result.get("structuredContent", {}) is None:
        result = result | {"structuredContent": sdk.NULL}
    if ctx.method in ("tools/call", "prompts/get", "completion/complete"):
        return {"resultType": "complete"} | result
    # Private, because each agent sees something else.
    return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} | result


async def _set_log_level(ctx: Context, params: types.SetLevelRequestParams) -> Result:
    sdk.set_log_level(ctx, params.level)
    return {}


def schema_with_headers(gateway: Gateway, name: str) -> Any:
    """Through the agent's view, or a refused `Mcp-Param-*` header would reveal a hidden tool."""
    matches = gateway.view(current_agent()).find(Kind.TOOL, name)
    if len(matches) == 1 and matches[0].own_name in matches[0].section.listing.header_arguments:
        return matches[0].definition["inputSchema"]
    return None


async def _as_agent(gateway: Gateway, name: str, ctx: Context, call_next: CallNext) -> HandlerResult:
    with acting_as(gateway.directory.now(name)):
        return await call_next(ctx)


async def _finish(gateway: Gateway, ctx: Context, call_next: CallNext) -> HandlerResult:
    """Completes the two answers that the SDK writes by itself: the greeting, and a refusal of params."""
    try:
        result = await call_next(ctx)
    except ValidationError as error:
        raise MCPError(
            types.INVALID_PARAMS, f"Wrong {ctx.method} request. {sdk.first_problem(error)}"
        ) from None
    if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
        _introduce(gateway, ctx, result)
    return result


def _introduce(gateway: Gateway, ctx: Context, greeting: Result) -> None:
    view = gateway.view(current_agent())
    if instructions := view.instructions():
        greeting["instructions"] = instructions
    capabilities = greeting["capabilities"]
    if ctx.method == "initialize":
        pushes = sdk.has_session(ctx)
        capabilities["tools"] = capabilities["prompts"] = {"listChanged": pushes}
        capabilities["resources"] = {"listChanged": pushes, "subscribe": pushes}
    for section in view.sections():
        if APPS_EXTENSION in section.listing.extensions:
            capabilities["extensions"] = {APPS_EXTENSION: section.listing.extensions[APPS_EXTENSION]}
