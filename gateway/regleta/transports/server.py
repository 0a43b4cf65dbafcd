"""The gateway as one MCP server: the SDK speaks the protocol, and these handlers answer."""

import hmac
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.inbound import MCP_NAME_HEADER, decode_header_value
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, Field, ValidationError

from regleta import __version__, sdk
from regleta.auth.authentication import Authenticator
from regleta.calls import Caller, Result, acting_as, current_caller
from regleta.catalogue import Entry, page_of
from regleta.errors import DENIED, CallFailed, InvalidCursor
from regleta.extensions import Extensions
from regleta.mounts.listing import APPS_EXTENSION, Kind
from regleta.pipeline.steps import Pipeline
from regleta.runtime.registry import Registry
from regleta.transports.exchange import exchange_of, schema_with_headers
from regleta.transports.subscriptions import Subscriptions
from regleta.transports.tool_lists import ToolCache

# Large, because many clients read only the first page.
PAGE_SIZE = 1000
LOGIN = "regleta.login"
"""Where an HTTP request's scope holds its `Login`."""

_GREETING_WAIT = 2
"""For the instructions of a caller's own servers. Clients give up on a greeting sooner than on a list."""
_CALLS = ("tools/call", "prompts/get", "resources/read", "completion/complete")

Context = ServerRequestContext[Any, Any]


class _Unparsed(BaseModel):
    """The SDK has checked a call's params before it wants a model, and they are passed on as they came."""


class _TaskParams(BaseModel):
    task_id: str = Field(alias="taskId")
    responses: dict[str, Any] | None = Field(None, alias="inputResponses")


@dataclass(frozen=True)
class Handlers:
    pipeline: Pipeline
    registry: Registry
    authenticator: Authenticator
    subscriptions: Subscriptions
    extensions: Extensions
    state_key: bytes = field(repr=False)
    """Seals `requestState`, alike in every process."""
    tool_cache: ToolCache = field(default_factory=ToolCache)

    def server(self, caller: Caller | None = None) -> Server[Any]:
        """`caller` makes every request that caller's; otherwise the transport says who calls."""
        server: Server[Any] = Server(
            "regleta", version=__version__, get_tool_input_schema=partial(schema_with_headers, self.pipeline)
        )
        for kind in Kind:
            server.add_request_handler(
                kind.list_method, types.PaginatedRequestParams, partial(self._list, kind)
            )
        for method in _CALLS:
            server.add_request_handler(method, _Unparsed, self._call)
        for method in sdk.TASK_METHODS:
            server.add_request_handler(method, _Unparsed, self._about_task)
        server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _set_log_level)
        self.subscriptions.serve_on(server)

        sdk.remove_default_middleware(server)
        if caller is not None:
            server.middleware.append(partial(self._acting_as, caller))
        security = RequestStateSecurity(
            keys=[self.state_key], bind_principal=lambda _: current_caller().identity
        )
        server.middleware += [RequestStateBoundary(security, default_audience="regleta"), self._finish]
        return server

    async def _call(self, ctx: Context, _: object) -> Result:
        exchange = exchange_of(ctx.request)
        if exchange and exchange.outcome is not None:
            if isinstance(exchange.outcome, Exception):
                raise exchange.outcome
            return _completed(ctx, exchange.outcome)
        peer = sdk.Peer.of(ctx, exchange.notify if exchange else None)
        call = partial(self.pipeline.call, current_caller(), ctx.method, ctx.params or {}, peer)
        if exchange or ctx.request is None:
            return _completed(ctx, await call())
        # A session's call outlives the request that brought it, so ending that request does not end it.
        with anyio.CancelScope() as running, self.authenticator.watching(running, ctx.request.scope[LOGIN]):
            return _completed(ctx, await call())
        raise MCPError(
            DENIED, "The key or token stopped being valid during the call, which may have had its effect."
        )

    async def _about_task(self, ctx: Context, _: object) -> Result:
        peer, params = sdk.Peer.of(ctx), ctx.params or {}
        if peer.modern:
            sdk.check_takes_tasks(peer)
            task_id = _TaskParams.model_validate(params).task_id
            if ctx.request and decode_header_value(ctx.request.headers.get(MCP_NAME_HEADER)) != task_id:
                raise MCPError(types.HEADER_MISMATCH, "The Mcp-Name header must be the request's taskId.")
            for extension in self.extensions:
                if result := await extension.answer(current_caller(), ctx.method, params, peer):
                    return result
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found", ctx.method)

    async def _list(self, kind: Kind, ctx: Context, params: types.PaginatedRequestParams) -> Result:
        await self.registry.prepare(current_caller())
        view, version = self.registry.view(current_caller()), ctx.protocol_version
        try:
            entries, cursor = page_of(view.shown(kind), self._name_in_cursor, params.cursor, PAGE_SIZE)
            if kind is Kind.TOOL and self.tool_cache.attach(
                ctx.request, version, self.registry.catalogue, view, entries
            ):
                entries = []
            definitions = await self.pipeline.definitions(current_caller(), entries)
        except InvalidCursor as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        except CallFailed as error:
            raise MCPError(error.code, str(error)) from None
        if version not in MODERN_PROTOCOL_VERSIONS:
            definitions = list(map(sdk.for_older_clients, definitions))
        return _completed(ctx, {kind.list_field: definitions, "nextCursor": cursor})

    def _name_in_cursor(self, entry: Entry) -> str:
        """A URI may hold what the caller is not to see."""
        if not entry.kind.is_uri:
            return entry.name
        return hmac.digest(self.state_key, f"cursor:{entry.name!a}".encode(), "sha256")[:12].hex()

    async def _acting_as(self, caller: Caller, ctx: Context, call_next: CallNext) -> HandlerResult:
        with acting_as(self.registry.agents.renewed(caller)):
            return await call_next(ctx)

    async def _finish(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Completes the two answers that the SDK writes by itself: the greeting, and a refusal of params."""
        try:
            result = await call_next(ctx)
        except ValidationError as error:
            raise MCPError(
                types.INVALID_PARAMS, f"Wrong {ctx.method} request. {sdk.first_problem(error)}"
            ) from None
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            await self.registry.prepare(current_caller(), _GREETING_WAIT)
            self._introduce(ctx, result)
        return result

    def _introduce(self, ctx: Context, greeting: Result) -> None:
        view = self.registry.view(current_caller())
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
        if ctx.method == "server/discover":
            for declared in filter(None, (extension.declared(view) for extension in self.extensions)):
                capabilities["extensions"] = {**capabilities.get("extensions", {}), **declared}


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
