"""Every use of the SDK's less public parts. Its tests fail when an upgrade moves one."""

import dis
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from types import CodeType
from typing import Any, get_args

import anyio
import pydantic_core
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server._results import with_cache_hint
from mcp.server.connection import Connection
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.server.mcpserver.server import _needs_result_wrapper, _wrap_output_schema
from mcp.server.mcpserver.tools import Tool
from mcp.server.mcpserver.utilities.func_metadata import FuncMetadata, _takes_text
from mcp.server.request_state import RequestStateBoundary
from mcp.server.runner import ServerRunner
from mcp.shared import _httpx_utils
from mcp.shared._middleware import dump_result
from mcp.shared.dispatcher import CallOptions, DispatchContext
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import MessageMetadata, ServerMessageMetadata
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp.shared.transport_context import TransportContext
from mcp.types import methods
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from mcp_types import _v2026_07_28 as modern
from pydantic import RootModel, TypeAdapter, ValidationError
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Scope

from regleta.calls import Result, tool_error
from regleta.masking import Secrets

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")

NULL = RootModel[None](None)
"""Goes out as JSON's null, where the SDK would leave out a field that is None."""

# The SDK's own table also takes an `InputRequiredResult`, whose optional fields fit any object.
_COMPLETE_RESULTS = {
    **methods.SERVER_RESULTS,
    ("tools/call", "2026-07-28"): modern.CallToolResult,
    ("prompts/get", "2026-07-28"): modern.GetPromptResult,
    ("resources/read", "2026-07-28"): modern.ReadResourceResult,
}

Params = Mapping[str, Any]
Notify = Callable[[str, Params | None], Awaitable[None]]

_LOG_LEVELS: tuple[str, ...] = get_args(types.LoggingLevel)
_LOG_LEVEL = "regleta.log_level"

SERVER_URL_EXTENSION = _httpx_utils.SERVER_URL_EXTENSION
"""Tells the SDK's OAuth which server a request to another of its paths is for."""

TRACER_NAME = "mcp-python-sdk"
"""The name under which the SDK makes spans of its own."""

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class StatelessRequest:
    """What a `Peer` asks of the SDK's dispatch context, for a POST that the SDK has not seen."""

    scope: Scope
    request_id: types.RequestId
    progress_token: types.ProgressToken | None
    can_send_request = False

    @property
    def message_metadata(self) -> MessageMetadata:
        return ServerMessageMetadata(request_context=Request(self.scope))

    @property
    def transport(self) -> TransportContext:
        return TransportContext(
            kind="streamable-http", can_send_request=False, headers=Headers(scope=self.scope)
        )

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()  # A cancellation reaches the handler's task instead.

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Result:
        raise NoBackChannelError(method)


def described_client(
    version: str, meta_json: bytes
) -> tuple[types.InitializeRequestParams | None, types.ClientCapabilities | None] | None:
    """Who a 2026 request's `_meta` says is calling, or None if the SDK would refuse it."""
    meta = pydantic_core.from_json(meta_json)
    try:
        methods.validate_client_request("tools/call", version, {"name": "", "_meta": meta})
    except ValueError:
        return None
    info, capabilities = meta.get(types.CLIENT_INFO_META_KEY), meta[types.CLIENT_CAPABILITIES_META_KEY]
    connection = Connection.from_envelope(version, info, capabilities)
    return connection.client_params, connection.client_capabilities


def complete_result(method: str, version: str, result: Result) -> Result:
    """Less what that version does not define. Raises ValueError if the protocol forbids it."""
    complete = result | {"resultType": "complete"}
    return methods.serialize_server_result(method, version, complete, surface=_COMPLETE_RESULTS)


def check_input_required(result: Result) -> None:
    """Raises ValueError if the protocol forbids it."""
    asking = modern.InputRequiredResult.model_validate(result, by_name=False)
    if not result.get("inputRequests") and asking.request_state is None:
        raise ValueError("An input_required result needs inputRequests or requestState.")


def first_problem(error: ValueError) -> str:
    """The field and what is wrong with it. Pydantic's own text would repeat the value."""
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))[:200]}: {problem['msg']}."


@dataclass(slots=True)
class Peer:
    """The caller's end of one request: what it speaks, and the way back to it.

    It is also the SDK's `DispatchContext`, so a plugin's handlers talk to the caller through it.
    """

    version: str
    client: types.InitializeRequestParams | None = None
    capabilities: types.ClientCapabilities | None = None
    log_level: str | None = None
    """The least severe log messages that it wants, if any."""
    _dispatch: DispatchContext[TransportContext] | StatelessRequest | None = None
    _notify: Notify | None = None
    secrets: Secrets | None = None
    """What is masked in all that it is sent."""
    outgoing: Callable[[Params], Awaitable[Params]] | None = None
    """What all that it is sent passes through after that."""

    @classmethod
    def of(cls, ctx: ServerRequestContext[Any, Any], notify: Notify | None = None) -> "Peer":
        """The sender of `ctx`. `notify` replaces the SDK's way of sending it notifications."""
        session = ctx.session
        dispatch = session._request_outbound
        return cls(
            ctx.protocol_version,
            session.client_params,
            session.client_capabilities,
            _log_level(ctx),
            dispatch,
            notify or dispatch.notify,
        )

    @property
    def modern(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS

    @property
    def is_client(self) -> bool:
        """False for a command, a script or a route, where the gateway itself makes the request."""
        return self._dispatch is not None

    @property
    def takes_tasks(self) -> bool:
        return self.modern and TASKS_EXTENSION in ((self.capabilities and self.capabilities.extensions) or ())

    @property
    def request_id(self) -> types.RequestId | None:
        return self._dispatch.request_id if self._dispatch else 0

    @property
    def progress_token(self) -> types.ProgressToken | None:
        return getattr(self._dispatch, "progress_token", None)

    @property
    def can_send_request(self) -> bool:
        return self._dispatch is not None and self._dispatch.can_send_request

    @property
    def message_metadata(self) -> MessageMetadata:
        return self._dispatch.message_metadata if self._dispatch else None

    @property
    def http_headers(self) -> Iterable[tuple[bytes, bytes]]:
        """Those of its request, as ASGI gives them."""
        if isinstance(self._dispatch, StatelessRequest):
            return self._dispatch.scope.get("headers") or ()
        request = getattr(self.message_metadata, "request_context", None)
        return () if request is None else request.headers.raw

    @property
    def transport(self) -> TransportContext:
        if self._dispatch is None:
            return TransportContext(kind="direct", can_send_request=False)
        return self._dispatch.transport

    @property
    def cancel_requested(self) -> anyio.Event:
        return self._dispatch.cancel_requested if self._dispatch else anyio.Event()

    async def notify(self, method: str, params: Params | None, opts: CallOptions | None = None) -> None:
        if method == "notifications/message":
            wanted = _LOG_LEVELS[_LOG_LEVELS.index(self.log_level) :] if self.log_level else ()
            if (params or {}).get("level") not in wanted:
                return
        if self._notify:
            await self._notify(method, await self._masked(params))

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if (token := self.progress_token) is not None:
            fields = {"progressToken": token, "progress": progress, "total": total, "message": message}
            given = {name: value for name, value in fields.items() if value is not None}
            await self.notify("notifications/progress", given)

    async def send_raw_request(
        self, method: str, params: Params | None, opts: CallOptions | None = None
    ) -> Result:
        if self._dispatch is None:
            raise NoBackChannelError(method)
        return await self._dispatch.send_raw_request(method, await self._masked(params), opts)

    async def _masked(self, params: Params | None) -> Params | None:
        if self.secrets and params:
            params = await self.secrets.mask_outgoing(dict(params))
        return await self.outgoing(params) if self.outgoing and params else params


def session_state(ctx: ServerRequestContext[Any, Any]) -> dict[str, Any]:
    """What lasts as long as the caller's connection: one request, unless it has a session."""
    return ctx.session._connection.state


def has_session(ctx: ServerRequestContext[Any, Any]) -> bool:
    """Whether the caller can be sent notifications between its requests."""
    return ctx.session._connection.has_standalone_channel


def set_log_level(ctx: ServerRequestContext[Any, Any], level: str) -> None:
    session_state(ctx)[_LOG_LEVEL] = level


def _log_level(ctx: ServerRequestContext[Any, Any]) -> str | None:
    """Since 2026-07-28 each request asks for log messages. An older client gets all until it sets a level."""
    level: str | None = session_state(ctx).get(_LOG_LEVEL, "debug")
    if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
        level = (ctx.params or {}).get("_meta", {}).get(types.LOG_LEVEL_META_KEY)
    return level


def remove_default_middleware(server: Server[Any]) -> None:
    """Take off the SDK's tracing, and its sealing of request state with a key of its own.

    The gateway seals the state once, with a key that all of its processes share.
    """
    defaults = (OpenTelemetryMiddleware, RequestStateBoundary)
    server.middleware[:] = [step for step in server.middleware if not isinstance(step, defaults)]


def requires_task(tool: Mapping[str, Any]) -> bool:
    execution = tool.get("execution")
    return isinstance(execution, dict) and execution.get("taskSupport") == "required"


def check_takes_tasks(peer: Peer) -> None:
    if not peer.takes_tasks:
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            f"This needs a client that declares the extension {TASKS_EXTENSION}.",
            {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}},
        )


def for_older_clients(tool: dict[str, Any]) -> dict[str, Any]:
    """Before 2026-07-28 structured output must be an object, so any other goes inside `result`."""
    if requires_task(tool):  # Such a client would not call it, and the gateway waits for the task instead.
        tool = {name: value for name, value in tool.items() if name != "execution"}
    schema = tool.get("outputSchema")
    if schema is None or schema.get("type") == "object":
        return tool
    return tool | {"outputSchema": _wrap_output_schema(schema)}


def _is_the_sdks(method: Any) -> bool:
    """Not overridden, replaced or wrapped. `wraps` copies a function's names, but not its globals."""
    module: str = getattr(method, "__globals__", {}).get("__name__", "")
    return module.startswith("mcp.")


class _Runner(ServerRunner[Any]):
    """Leaves to the gateway the checks in which the SDK would lose the valid parts with the invalid."""

    def _serialize(self, method: str, version: str, result: Any) -> dict[str, Any]:
        if not method.endswith("/list"):
            return dump_result(with_cache_hint(result, self.server.cache_hints.get(method)))
        tools = result.tools if isinstance(result, types.ListToolsResult) else ()
        if any(tool.input_schema.get("type") != "object" for tool in tools):
            return dump_result(result)
        return super()._serialize(method, version, result)


def _suspends(code: CodeType) -> bool:
    return any(instruction.opname == "YIELD_VALUE" for instruction in dis.get_instructions(code))


class _PreparedMetadata(FuncMetadata):
    """The SDK's own checks, without the study of the tool's models that it repeats at each call."""

    may_be_json: tuple[str, ...]
    """The arguments whose text the SDK tries to read as JSON."""
    adapter: TypeAdapter[Any] | None

    def validate_arguments(self, arguments_to_validate: dict[str, Any]) -> dict[str, Any]:
        arguments = arguments_to_validate
        for name in self.may_be_json:
            if isinstance(arguments.get(name), str):
                return super().validate_arguments(arguments)
        return vars(self.arg_model.model_validate(dict(arguments)))

    def convert_result(self, result: Any) -> Any:
        """Text goes straight into the form in which the SDK's models would be dumped."""
        adapter = self.adapter
        if type(result) is not str or (adapter and not self.wrap_output):
            return super().convert_result(result)
        answer: Result = {"content": [{"type": "text", "text": result}]}
        if adapter:
            valid = adapter.validator.validate_python({"result": result}, by_alias=True, by_name=True)
            answer["structuredContent"] = adapter.serializer.to_python(valid, mode="json", by_alias=True)
            if answer["structuredContent"] != {"result": result}:
                return types.CallToolResult.model_validate(answer)
        answer["isError"], answer["resultType"] = False, "complete"
        return answer

    def _output_adapter(self, output_model: Any) -> TypeAdapter[Any]:
        return self.adapter or super()._output_adapter(output_model)


class _PreparedTool(Tool):
    def _to_keywords(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments


def _prepared(tool: Tool) -> Tool:
    """A quicker copy, unless the tool has aliases or parts that are not the SDK's."""
    own = tool.fn_metadata
    fields = own.arg_model.model_fields
    parts = (own.validate_arguments, own.call_fn, own.convert_result, own.arg_model.model_dump_one_level)
    if (
        (type(tool), type(own)) != (Tool, FuncMetadata)
        or not all(map(_is_the_sdks, parts))
        or any(field.alias for field in fields.values())
    ):
        return tool
    output_model = own.output_model if own.output_schema is not None else None
    prepared: dict[str, Any] = {
        "output_model": output_model,
        "adapter": None if output_model is None else own._output_adapter(output_model),
        "may_be_json": tuple(name for name, field in fields.items() if not _takes_text(field)),
    }
    copy = _PreparedTool.model_construct(**vars(tool))
    copy.fn_metadata = _PreparedMetadata.model_construct(**vars(own) | prepared)
    return copy


class DirectTool:
    """A tool whose context nothing could look at. A context costs more to make than most tools to run."""

    def __init__(self, tool: Tool, no_context: Context[Any, Any]) -> None:
        code = getattr(tool.fn, "__code__", None) if tool.is_async else None
        self.answers_at_once = code is not None and not _suspends(code)
        """Whether it is `async` with no `await`, and so ends before anything could cancel it."""
        self._tool = _prepared(tool)
        self._no_context = no_context

    async def call(self, params: Params) -> Result:
        try:
            result: Any = await self._tool.run(params.get("arguments") or {}, self._no_context, True)
        except ToolError as error:
            if isinstance(error, UnexpectedToolError):
                logger.exception("The tool %r failed.", self._tool.name)
            return tool_error(str(error))
        return result if type(result) is dict else dump_result(result)


class EmbeddedServer:
    """An `MCPServer` that is called directly, with no transport or client in between."""

    def __init__(self, server: MCPServer[Any], on_change: Callable[[ServerEvent], None]) -> None:
        self._server = server._lowlevel_server
        self._bus = server._subscriptions
        self._on_change = on_change
        self._lifespan_state: Any = None
        remove_default_middleware(self._server)
        self._whole = server
        entry = self._server.get_request_handler("tools/call")
        # An extension that intercepts calls would stand in the place of the server's own handler.
        handlers = getattr(entry and entry.handler, "args", ())
        self._usual_entry = (
            entry if handlers == (server._handle_call_tool,) and _is_the_sdks(handlers[0]) else None
        )
        self._no_context: Context[Any, Any] = Context(mcp_server=server)
        self._direct: dict[tuple[str, bool], tuple[object, DirectTool | None]] = {}

    @property
    def instructions(self) -> str | None:
        return self._server.instructions

    @property
    def extensions(self) -> Mapping[str, Any]:
        return self._server.extensions

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._server.lifespan(self._server) as self._lifespan_state:
            unsubscribe = self._bus.subscribe(self._on_change)
            try:
                yield
            finally:
                unsubscribe()

    async def request(self, method: str, params: Params, peer: Peer) -> Result:
        connection = _CallersConnection(_Outbound(peer, self._on_change))
        runner = _Runner(self._server, connection, self._lifespan_state)
        entry = self._server.get_request_handler(method)
        if method != "tools/call" or not entry or self._server.middleware or self._server._handler_wrappers:
            return await runner.on_request(peer, method, params)
        # The gateway's own server checks the request and the result against the protocol. With nothing
        # between them and the handler, the plugin's runner would only do both again.
        typed = types.CallToolRequestParams.model_validate(params, by_name=False)
        ctx = runner._make_context(peer, method, params, typed.meta, peer.version)
        return dump_result(await entry.handler(ctx, typed))

    def direct_tool(self, method: str, params: Params, version: str) -> DirectTool | None:
        """The tool that this request calls, if it needs no context."""
        server, tools = self._server, self._whole._tool_manager
        if method != "tools/call" or server.middleware or server._handler_wrappers:
            return None
        if (tool := tools.get_tool(params["name"])) is None:
            return None
        # A plugin may change or wrap any of these while it runs.
        way = (self._whole.call_tool, tools.call_tool, tool.run)
        entry = server.get_request_handler(method)
        parts = (way, entry, vars(tool), vars(tool.fn_metadata))
        key = (params["name"], version in MODERN_PROTOCOL_VERSIONS)
        if (known := self._direct.get(key)) and known[0] == parts:
            return known[1]
        is_direct = (
            not (tool.context_kwarg or tool.resolved_params)
            and entry is self._usual_entry
            and all(map(_is_the_sdks, way))
            and not _needs_result_wrapper(tool.output_schema, version)
        )
        direct = DirectTool(tool, self._no_context) if is_direct else None
        if len(self._direct) > 2 * len(tools._tools):  # Some have been removed.
            self._direct.clear()
        self._direct[key] = (way, entry, dict(vars(tool)), dict(vars(tool.fn_metadata))), direct
        return direct


@dataclass(slots=True)
class _Outbound:
    """What a handler sends on its session: changes concern every agent, the rest only the caller."""

    peer: Peer
    on_change: Callable[[ServerEvent], None]

    async def notify(self, method: str, params: Params | None, opts: CallOptions | None = None) -> None:
        if event := event_from_wire(method, params):
            self.on_change(event)
        else:
            await self.peer.notify(method, params)

    async def send_raw_request(
        self, method: str, params: Params | None, opts: CallOptions | None = None
    ) -> Result:
        return await self.peer.send_raw_request(method, params, opts)


class _CallersConnection(Connection):
    """Clients that describe themselves alike share that description, and a tool might change it.

    So a handler gets a copy, but only if it looks: copying costs more than the rest of a call.
    """

    def __init__(self, outbound: _Outbound) -> None:
        super().__init__(outbound, protocol_version=outbound.peer.version)
        self._peer = outbound.peer
        del self._client_params, self.client_capabilities
        self.initialized.set()

    @cached_property
    def _client_params(self) -> types.InitializeRequestParams | None:  # type: ignore[override]
        return deepcopy(self._peer.client)

    @cached_property
    def client_capabilities(self) -> types.ClientCapabilities | None:  # type: ignore[override]
        return deepcopy(self._peer.capabilities)
