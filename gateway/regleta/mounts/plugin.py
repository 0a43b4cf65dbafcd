"""A mount whose server is a plugin in this process, and the checks of its arguments that the SDK omits."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
import anyio.to_thread
import pydantic_core
from mcp import types
from mcp.server.mcpserver import MCPServer
from mcp.types.version import LATEST_MODERN_VERSION

from regleta.calls import Middleware, Result
from regleta.errors import CallFailed, RegletaError, nearest, quoted, reason
from regleta.hookspecs import wrong_return
from regleta.mounts.base import FairSemaphore, Mount, Observer
from regleta.mounts.listing import Kind
from regleta.mounts.loading import Contested, Plugin, Plugins, Surroundings
from regleta.mounts.nesting import wait_for_slot
from regleta.sdk import DirectTool, EmbeddedServer, Params, Peer
from regleta.settings import MountConfig
from regleta.settings.credentials import declared_secrets

if TYPE_CHECKING:
    from fastapi import APIRouter

HEALTH_INTERVAL = 5
HEALTH_TIMEOUT = 5

_TURN_WAIT = 1
_CLEAN_UP_WAIT = 0.5

_HEADING = re.compile(r"Error executing tool .+?: \d+ validation errors? for \S+Arguments\n")
_PROBLEM = re.compile(r"^(\S.*)\n  (.*?) \[type=", re.MULTILINE)
_UNION_MEMBER = re.compile(r"\.(int|float|str|bool|(list|dict)\[.*\])$")
_MAX_NAMED = 10
_MAX_LISTED = 40
# With one of these, `properties` is not the whole of what a schema takes.
_DECLARED_ELSEWHERE = frozenset({"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"})
_SURROGATE = re.compile("[\ud800-\udfff]")

T = TypeVar("T")
HealthCheck = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class _Parts:
    server: MCPServer[Any]
    middleware: Sequence[Middleware]
    health: HealthCheck | None
    router: "APIRouter | None"


class PluginMounts:
    """The `NewMount` of plugins."""

    def __init__(self, plugins: Plugins, around: Surroundings) -> None:
        self._plugins = plugins
        self._around = around
        self._hook_turn = asyncio.Lock()

    def __call__(self, name: str, config: MountConfig, observer: Observer) -> Mount:
        wanted = config.plugin or name
        if isinstance(config, Contested):
            plugin = Plugin(wanted, config.problem())
        else:
            plugin = self._plugins.load(wanted) if config.enabled else Plugin(wanted)
        if plugin.settings_model:
            observer.secrets.add(declared_secrets(plugin.settings_model, config.settings))
        return PluginMount(name, config, observer, plugin, self._around, self._hook_turn)


class PluginMount(Mount):
    def __init__(
        self,
        name: str,
        config: MountConfig,
        observer: Observer,
        plugin: Plugin,
        around: Surroundings,
        turn: asyncio.Lock,
    ) -> None:
        """`turn` is shared by a gateway's plugins, which take it to run their hooks."""
        super().__init__(name, config, observer)
        self._plugin = plugin
        self._around = around
        self._turn = turn
        self._server: EmbeddedServer | None = None
        self._health: HealthCheck | None = None
        self._handlers: dict[anyio.CancelScope, asyncio.Task[None]] = {}

    async def _serve(self) -> None:
        running = AsyncExitStack()
        try:
            await self._start(running)
            await self._watch_health()
            if self._handlers:  # A call that was just cancelled may still use what the lifespan holds.
                await asyncio.wait(self._handlers.values(), timeout=_CLEAN_UP_WAIT)
        finally:
            self._server = None
            # Not `async with`: an error thrown into a lifespan would skip the code after its `yield`.
            await running.aclose()

    async def _start(self, running: AsyncExitStack) -> None:
        try:
            async with asyncio.timeout(self.start_timeout) as deadline:
                parts = await self._run_hooks()
                server = EmbeddedServer(parts.server, self._on_change)
                await running.enter_async_context(server.running())
                self._server = server
                await self._read_lists(Kind)
        except TimeoutError:
            if deadline.expired():
                raise RegletaError(f"It did not start within {self.start_timeout:g} s.") from None
            raise
        self.listing = replace(
            self.listing, instructions=sendable(server.instructions), extensions=server.extensions
        )
        self.middleware = parts.middleware
        self.router = parts.router
        self._health = parts.health

    async def _run_hooks(self) -> _Parts:
        # Threads that import one package at once can deadlock, so hooks take turns. A hook that
        # hangs loses its turn, or it would hold up every other plugin.
        async with self._turn:
            building = asyncio.ensure_future(anyio.to_thread.run_sync(self._build, abandon_on_cancel=True))
            await asyncio.wait([building], timeout=_TURN_WAIT)
        return await building

    def _build(self) -> _Parts:
        hooks = self._plugin.hooks
        try:
            context = self._plugin.context(self.name, self.config.settings, self._around)
            server = hooks.regleta_server(context=context)
            steps = hooks.regleta_middleware(context=context) or ()
            health = hooks.regleta_health(context=context)
            router = hooks.regleta_routes(context=context)
        except SystemExit as error:
            raise RegletaError(reason(error)) from error
        if server is None and not self._plugin.implements("regleta_server"):
            server = MCPServer(self.name, log_level=None)
        if not isinstance(server, MCPServer):
            raise wrong_return("regleta_server", server, "an MCPServer")
        middleware = tuple(steps) if isinstance(steps, Iterable) else (steps,)
        for hook, parts, wanted in (
            ("regleta_middleware", middleware, "an async (call, next) function"),
            ("regleta_health", () if health is None else (health,), "an async function"),
            ("regleta_routes", () if router is None else (router,), "an APIRouter"),
        ):
            for part in filterfalse(callable, parts):
                raise wrong_return(hook, part, wanted)
        return _Parts(server, middleware, health, router)

    async def check_health(self) -> str | None:
        """Bring the state up to date with the plugin's health check, and give the problem if there is one."""
        problem = await _health_problem(self._health) if self._health else None
        if self.state == "starting" or problem != self.error:
            self._report("failed" if problem else "ready", problem)
        return problem

    async def _watch_health(self) -> None:
        while not self._stopping.is_set():
            await self.check_health()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), HEALTH_INTERVAL if self._health else None)

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        if not self._settled.is_set():
            await self.settled()
        if (slots := self.slots).free:
            await slots.acquire(agent)
        else:
            slots = await wait_for_slot(slots, agent)
        try:
            tool = self._server.direct_tool(method, params, peer.version) if self._server else None
        except Exception:
            slots.release(agent)
            raise
        if tool and tool.answers_at_once:
            try:
                return await self._ask_server(method, params, peer, tool)
            finally:
                slots.release(agent)
        # A thread cannot be stopped. In a task of its own, a handler keeps its slot until its thread ends,
        # and its caller need not wait for that.
        loop, scope = asyncio.get_running_loop(), anyio.CancelScope()
        answer: asyncio.Future[Result] = loop.create_future()
        ask = partial(self._ask_server, method, params, peer, tool)
        self._handlers[scope] = loop.create_task(self._handle(ask, answer, scope, slots, agent))
        try:
            return await answer
        except asyncio.CancelledError:
            scope.cancel()
            raise
        finally:
            del answer  # Its error leads back here, and a cycle would keep the call until a collection.

    async def _handle(
        self,
        ask: Callable[[], Awaitable[Result]],
        answer: asyncio.Future[Result],
        scope: anyio.CancelScope,
        slots: FairSemaphore,
        agent: str,
    ) -> None:
        """`answer` is done early if its caller has left. It takes a turn less than `asyncio.shield`."""
        try:
            if not answer.done():
                with scope:
                    result = await ask()
                    if not answer.done():
                        answer.set_result(result)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            if not answer.done():
                answer.set_exception(error)
        finally:
            answer.cancel()
            del answer, self._handlers[scope]
            slots.release(agent)

    async def _ask_server(
        self, method: str, params: Params, peer: Peer, tool: DirectTool | None = None
    ) -> Result:
        self._check_pin(method, params)
        if self._server is None:
            raise CallFailed(f"The mount {self.name!r} is not running.")
        try:
            result = await (tool.call(params) if tool else self._server.request(method, params, peer))
        except SystemExit:
            raise CallFailed(f"The mount {self.name!r} tried to exit instead of answering.") from None
        if result.get("isError"):
            _shorten_rejection(result)
        return sendable(result)

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        meta = {
            types.PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION,
            types.CLIENT_CAPABILITIES_META_KEY: {},
        }
        return await self._ask_server(method, params | {"_meta": meta}, Peer(LATEST_MODERN_VERSION))


async def _health_problem(check: HealthCheck) -> str | None:
    try:
        async with asyncio.timeout(HEALTH_TIMEOUT):
            return "Its health check returned False." if await check() is False else None
    except TimeoutError:
        return "Its health check timed out."
    except Exception as error:
        return f"Its health check failed: {reason(error)}"


def refuse_undeclared(given: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
    """The SDK drops an unknown argument, so a filter or a `dry_run` would go unheeded."""
    if not given.keys() <= schema.get("properties", {}).keys():
        _refuse_names(given, schema, "")
    # It drops a model's unknown fields too. A schema that says more is not the SDK's, and means what it says.
    if "$defs" in schema and "additionalProperties" not in schema:
        _check_members(given, schema, schema["$defs"], "")


def _check_members(value: object, schema: Mapping[str, Any], models: Mapping[str, Any], path: str) -> None:
    members: Iterable[tuple[object, object]] = ()
    if isinstance(value, Mapping):
        members, others = value.items(), schema.get("additionalProperties")
    elif isinstance(value, list):
        members, others = enumerate(value), schema.get("items")
    for name, member in members:
        if isinstance(member, dict | list) and (
            own := _resolved(schema.get("properties", {}).get(name, others), models)
        ):
            if isinstance(member, dict):
                _refuse_names(member, own, f"{path}{name}")
            _check_members(member, own, models, f"{path}{name}.")


def _resolved(schema: object, models: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The schema behind `Model` or `Model | None`. Other unions are left to the tool."""
    if isinstance(schema, dict) and "anyOf" in schema:
        choices = [choice for choice in schema["anyOf"] if choice != {"type": "null"}]
        schema = choices[0] if len(choices) == 1 else None
    if isinstance(schema, dict) and "$ref" in schema:
        schema = models.get(schema["$ref"].removeprefix("#/$defs/"))
    return schema if isinstance(schema, dict) else None


def _refuse_names(given: Collection[str], schema: Mapping[str, Any], path: str) -> None:
    declared = schema.get("properties", ())
    unknown = [name for name in given if name not in declared]
    if not unknown or _invites_more(schema):
        return
    if patterns := schema.get("patternProperties"):
        unknown = [name for name in unknown if not any(re.search(it, name) for it in patterns)]
        if not unknown:
            return
    named = unknown[:_MAX_NAMED]
    where = f" in {quoted(path)}" if path else ""
    message = f"Wrong arguments, so the call has not run. There is no {', '.join(map(quoted, named))}{where}."
    unused = [name for name in declared if name not in given]
    if meant := next(filter(None, (nearest(name, unused) for name in named)), None):
        raise CallFailed(f"{message} Did you mean {meant!r}?")
    listed = ", ".join(list(declared)[:_MAX_LISTED]) + (" and more" if len(declared) > _MAX_LISTED else "")
    raise CallFailed(f"{message} {'It' if path else 'The tool'} takes {listed or 'no arguments'}.")


def _invites_more(schema: Mapping[str, Any]) -> bool:
    others = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
    if schema.get("additionalProperties") is False:
        return False
    free_form = "properties" not in schema and "patternProperties" not in schema
    return others not in (None, False) or free_form or not _DECLARED_ELSEWHERE.isdisjoint(schema)


def _shorten_rejection(result: Result) -> None:
    """The SDK answers with pydantic's whole report: types, inputs and links."""
    match result:
        case {"content": [{"text": str(text)} as block]} if heading := _HEADING.match(text):
            found = _PROBLEM.findall(text, heading.end())
            # A union fails once for each of its members; the last says enough.
            if problems := {_UNION_MEMBER.sub("", path): problem for path, problem in found}:
                block["text"] = "Wrong arguments. " + " ".join(f"{k}: {v}." for k, v in problems.items())


def sendable(value: T) -> T:
    """Half a surrogate pair cannot be sent. Replaced, it costs a character and not the whole answer."""
    try:
        pydantic_core.to_json(value)
    except pydantic_core.PydanticSerializationError:
        value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value
