"""Inner calls: those that a plugin or a script makes for its caller. Each takes the whole pipeline."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio
import pydantic_core
from mcp import MCPError, types
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.types.version import LATEST_MODERN_VERSION

from regleta import naming
from regleta.calls import Call, Caller, OuterCall, Result, acting_as, outer_call
from regleta.errors import CallError, quoted
from regleta.extensions import Extension
from regleta.mounts.base import FairSemaphore, Mount
from regleta.mounts.listing import Kind
from regleta.mounts.nesting import Nesting, nesting
from regleta.pipeline.access import forget_satisfied_rules
from regleta.pipeline.steps import Delivery, InForce, Pipeline, delivery_of
from regleta.sdk import Peer

MAX_DEPTH = 8
MAX_AT_ONCE = 1_000
START_WAIT = 10

logger = logging.getLogger(__name__)


class _Failed(CallError, ToolError, ResourceError):
    """Left uncaught in a handler, only the SDK's own errors keep their message for the caller."""


@dataclass
class _Made:
    """The inner calls of one outer call."""

    running: set[asyncio.Task[Any]] = field(default_factory=set)
    spare: FairSemaphore = field(default_factory=lambda: FairSemaphore(1))


class InnerCalls(Extension):
    def __init__(self, pipeline: Pipeline, in_force: InForce, *, starts_mounts: bool) -> None:
        """A command starts only the mount that it calls, so there an inner call `starts_mounts` too."""
        self._pipeline = pipeline
        self._in_force = in_force
        self._starts_mounts = starts_mounts
        self._loop: asyncio.AbstractEventLoop | None = None
        self._made: dict[OuterCall, _Made] = {}

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        mount: str = "",
        by_model: bool = False,
        on_start: Callable[[Call], None] | None = None,
    ) -> Any:
        """A tool's `structuredContent`, else its text. Raises `CallError`.

        `mount` is the plugin that asks. What a model wrote is `by_model`, and cannot reach an app's tools.
        """
        if not isinstance(name, str):
            raise _Failed(f"A tool's name must be text, not {type(name).__name__}.")
        outer = self._outer(name)
        if nesting.get().depth >= MAX_DEPTH:
            raise _not_run(name, f"calls are nested over {MAX_DEPTH} deep. Do two tools call each other?")
        if outer not in self._made:
            self._made[outer], outer.on_exit = _Made(), self._cancel
        running = self._made[outer].running
        if len(running) >= MAX_AT_ONCE:
            raise _not_run(name, f"one call may make {MAX_AT_ONCE:,} others at once. Make them in batches.")
        params = {"name": name, "arguments": _as_json(name, arguments)}
        # In a task of its own, it can be ended with the outer call, whoever awaits it.
        task = asyncio.create_task(
            self._run(outer, self._nesting(outer, mount), params, mount, by_model, on_start)
        )
        running.add(task)
        task.add_done_callback(running.discard)
        try:
            return await task
        except asyncio.CancelledError:
            if (waiter := asyncio.current_task()) and waiter.cancelling():
                raise
            ended = (
                f"{quoted(name)} was cancelled, as the call that made it ended. It may have had its effect."
            )
            raise _Failed(ended, "cancelled") from None

    def _outer(self, name: str) -> OuterCall:
        outer = outer_call.get()
        if not (outer and outer.is_open):
            raise _not_run(name, "there is no caller here. Call it while serving a call or a request.")
        if asyncio.get_running_loop() is not self._loop:
            raise _not_run(name, "this is not the gateway's event loop. Call it from an async function.")
        return outer

    def _cancel(self, outer: OuterCall) -> None:
        for task in self._made.pop(outer).running:
            task.cancel()

    def _nesting(self, outer: OuterCall, mount: str) -> Nesting:
        depth, held, _, skipped = nesting.get()
        if outer.in_middleware:
            skipped |= {mount}
        elif delivery := delivery_of(outer.call):
            held |= {delivery.matches[0].section.mount.slots}
        return Nesting(depth + 1, held, self._made[outer].spare, skipped)

    async def _run(
        self,
        outer: OuterCall,
        within: Nesting,
        params: dict[str, Any],
        mount: str,
        by_model: bool,
        on_start: Callable[[Call], None] | None,
    ) -> Any:
        name, caller = params["name"], outer.caller
        around: Delivery | None = delivery_of(outer.call)
        # These hold for this task alone. The origin, the trace and an impersonator are inherited.
        outer_call.set(None)
        nesting.set(within)
        forget_satisfied_rules()
        if self._starts_mounts:
            await self._start_mounts_for(caller, name)
        # It declares no capabilities, so a server neither asks it a question nor answers with a task.
        params["_meta"] = {
            types.PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION,
            types.CLIENT_CAPABILITIES_META_KEY: {},
        }
        peer = Peer(LATEST_MODERN_VERSION, around.peer.client if around else None, types.ClientCapabilities())
        started: list[Call] = []

        def note(call: Call) -> None:
            started.append(call)
            if on_start:
                on_start(call)

        try:
            with acting_as(caller):
                result = await self._pipeline.call(
                    caller,
                    "tools/call",
                    params,
                    peer,
                    _remark(outer, mount),
                    by_model=by_model,
                    on_start=note,
                )
        except MCPError as error:
            needs_more = error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY
            problem = _needs_a_client(name) if needs_more else error.message
        except Exception:
            logger.exception("The call of %.200s failed.", name)
            problem = "Internal server error"
        else:
            if result.get("resultType", "complete") != "complete":
                raise _Failed(_needs_a_client(name))
            if not result.get("isError"):
                structured = result.get("structuredContent")
                return _text(result) if structured is None else structured
            problem = _text(result) or f"{quoted(name)} failed with no message."
        summary = delivery_of(started[0]).summary if started else None
        # The audit tells a forbidden tool from an absent one, which its caller must not.
        raise _Failed(problem, summary.outcome if summary and started[0].mount else "error")

    async def _start_mounts_for(self, caller: Caller, name: str) -> None:
        """The one that the name points to or, if that has no such tool, all that the caller may use."""
        if owner := self._pipeline.starting_mount(caller, name):
            await _started([owner])
        view = self._pipeline.view(caller)
        if naming.apparent_mount(name, is_uri=False) in self._in_force.personal:
            return
        if not any(entry.name == name for entry in view.find(Kind.TOOL, name)):
            mounts = [it for it in self._in_force.mounts.values() if view.permissions.allows_mount(it.name)]
            with anyio.move_on_after(START_WAIT):
                await _started(mounts)


async def _started(mounts: list[Mount]) -> None:
    for mount in mounts:
        mount.start()
    for mount in mounts:
        await mount.settled()


def _remark(outer: OuterCall, mount: str) -> str:
    """For the audit. A URI or a path is left out, as it may hold anything."""
    call = outer.call
    if (delivery := delivery_of(call)) is None:
        return f"Through a route of {call.mount}."
    through = f"a resource of {call.mount}" if delivery.kind.is_uri else call.name
    if outer.in_middleware:
        through = f"the middleware of {mount}"
    return f"{delivery.way_in} Through {through}.".lstrip()


def _as_json(name: str, arguments: object) -> Any:
    """A copy, as a client would have sent it: the rules judge JSON, and nothing may change it after them."""
    if not isinstance(arguments, Mapping | None):
        raise _not_run(name, f"its arguments must be a dict, not {type(arguments).__name__}.")
    try:
        return pydantic_core.from_json(pydantic_core.to_json(dict(arguments or {})), allow_inf_nan=False)
    except ValueError as error:
        raise _not_run(name, f"its arguments are not JSON. {error}") from None


def _text(result: Result) -> str:
    parts = (block.get("resource", block) for block in result.get("content", ()))
    return "\n".join(part["text"] for part in parts if "text" in part)


def _not_run(name: str, why: str) -> CallError:
    return _Failed(f"{quoted(name)} has not run: {why}")


def _needs_a_client(name: str) -> str:
    return (
        f"{quoted(name)} has not finished: it needs a client to answer a question or follow a task. "
        "Call it directly."
    )
