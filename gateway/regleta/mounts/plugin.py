"""A mount whose server is a plugin in this process."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server.mcpserver import MCPServer
from mcp.types.version import LATEST_MODERN_VERSION

from regleta.calls import Middleware, Result
from regleta.errors import CallFailed, RegletaError, reason
from regleta.hookspecs import wrong_return
from regleta.mounts.arguments import shorten_rejection
from regleta.mounts.base import Mount, Observer
from regleta.mounts.installed import Plugin, Surroundings
from regleta.mounts.offer import Kind
from regleta.mounts.unicode import sendable
from regleta.sdk import EmbeddedServer, Params, Peer
from regleta.settings import MountConfig

if TYPE_CHECKING:
    from fastapi import APIRouter

HEALTH_INTERVAL = 5
HEALTH_TIMEOUT = 5
_TURN_WAIT = 1
_CLEAN_UP_WAIT = 0.5

HealthCheck = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class _Parts:
    server: MCPServer[Any]
    middleware: Sequence[Middleware]
    health: HealthCheck | None
    router: "APIRouter | None"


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
        self._handlers: dict[anyio.CancelScope, asyncio.Task[Result]] = {}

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
        self.offer = replace(
            self.offer, instructions=sendable(server.instructions), extensions=server.extensions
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
        await self.settled()
        await self.places.take(agent)
        # A thread cannot be stopped. In a task of its own, a handler keeps its slot until its thread ends,
        # and its caller need not wait for that.
        scope = anyio.CancelScope()
        self._handlers[scope] = asyncio.create_task(self._handle(scope, method, params, peer, agent))
        try:
            return await asyncio.shield(self._handlers[scope])
        except asyncio.CancelledError:
            scope.cancel()
            raise

    async def _handle(
        self, scope: anyio.CancelScope, method: str, params: Params, peer: Peer, agent: str
    ) -> Result:
        try:
            if not scope.cancel_called:
                with scope:
                    self._check_pin(method, params)
                    return await self._ask_server(method, params, peer)
            raise asyncio.CancelledError
        finally:
            del self._handlers[scope]
            self.places.give_back(agent)

    async def _ask_server(self, method: str, params: Params, peer: Peer) -> Result:
        if self._server is None:
            raise CallFailed(f"The mount {self.name!r} is not running.")
        try:
            result = await self._server.request(method, params, peer)
        except SystemExit:
            raise CallFailed(f"The mount {self.name!r} tried to exit instead of answering.") from None
        match result:
            case {"isError": True, "content": [{"text": str()}]}:
                shorten_rejection(result)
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
