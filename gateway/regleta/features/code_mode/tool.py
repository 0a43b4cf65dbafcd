"""`regleta_run_code`: who has it, when a script may start, and the pool of workers."""

import asyncio
import importlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import pydantic_core
from mcp import MCPError, types

from regleta import naming
from regleta.calls import Call, Grants, Next, Result, current_caller
from regleta.catalogue import Entry, Section, View
from regleta.errors import LIMITED, TIMED_OUT, CallFailed, Refused
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.code_mode import Limits, check_installed
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.pipeline.inner import InnerCalls
from regleta.pipeline.steps import delivery_of
from regleta.runtime.registry import Registry
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

    from regleta.features.code_mode.script import Script

_LIMITS = Limits()
_A_DAY = 86_400
_TRACEBACK_WAIT = 0.25
"""Seconds in which an interrupted script can still say at which line it waited."""
_NATIVE_THREADS_WAIT = 0.05


@dataclass(slots=True)
class _Run:
    script: "Script | None" = None
    sources: dict[str, Entry] = field(default_factory=dict)
    """The tools that it has reached, also through others."""


_run: ContextVar[_Run] = ContextVar("regleta.script")


def definition(limits: Limits, *, read_only: bool) -> Definition:
    code = {"type": "string", "maxLength": limits.code_characters}
    return {
        "name": naming.RUN_CODE,
        "title": "Run a script",
        "description": (
            "Run a Python script that calls several tools, or filters, joins or sums their results. You get "
            "only its last expression and what it prints. First find the tools with regleta_search_tools. "
            '`await call("tool_name", {"arg": 1})` gives a dict as the tool\'s outputSchema describes, or '
            "else text, and raises RuntimeError if the tool fails. asyncio.gather runs calls together. "
            "It is a subset of Python, with json, re, math, datetime, collections, decimal, statistics and "
            "csv, and no yield, del, files or network. Nothing is kept between scripts. "
            "Put list() around keys(), values(), items() or map() in a result. "
            f"Limits: {limits.calls:,} calls, {limits.cpu_seconds:g} s of CPU, "
            f"{limits.wall_seconds:g} s in all."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {"code": code},
            "required": ["code"],
            "additionalProperties": False,
        },
        "annotations": {"readOnlyHint": read_only, "destructiveHint": not read_only},
    }


class CodeMode(Extension):
    def __init__(self, registry: Registry, inner_calls: InnerCalls, limits: Limits = _LIMITS) -> None:
        self._mount = _Runner(registry, inner_calls, limits)
        self._limits = limits

    def own_tools(self, view: View, grants: Grants) -> list[Entry]:
        if not grants.scripts or view.permissions.deny.cover_scripts:
            return []
        tool = definition(self._limits, read_only=all(part.read_only for part in grants.parts))
        listing = Listing({**Listing().lists, Kind.TOOL: [tool]})
        return Section(self._mount, listing, len(naming.PUBLIC_RUN_CODE)).entries[Kind.TOOL]

    def steps(self, config: Config) -> Steps:
        if any(grants.scripts for grants in config.agents.all_grants) or self._mount.busy:
            yield Stage.ARGUMENTS, self._note_sources

    async def drain(self, seconds: float) -> None:
        await self._mount.drain(seconds)

    async def stop(self, by: float) -> None:
        await self._mount.close()

    def _note_sources(self, call: Call, next: Next) -> Awaitable[Result]:
        """Redaction and `max_result` hold a script's answer to the rules of each tool that it reached."""
        entry, run = delivery_of(call).matches[0], _run.get(None)
        if entry.section.mount is self._mount:
            if run:
                raise CallFailed("A script cannot start another script.")
            return self._as_script(call, next)
        if run:
            run.sources[entry.name] = entry
        return next(call)

    async def _as_script(self, call: Call, next: Next) -> Result:
        """Outside the pipeline's timeout, so that a script which that ends is reported like any other."""
        token = _run.set(run := _Run())
        delivery_of(call).sources = run.sources
        try:
            return await next(call)
        except CallFailed as error:
            if run.script is None or isinstance(error, Refused):
                raise
            raise CallFailed(run.script.report(str(error)), error.code, reason=error.reason) from None
        finally:
            _run.reset(token)


class _Runner(Mount):
    """The mount of `regleta_run_code`. It is in no catalogue, and is never started."""

    def __init__(self, registry: Registry, inner_calls: InnerCalls, limits: Limits) -> None:
        # It keeps its own deadline, which depends on the caller.
        config = MountConfig(
            plugin=naming.RESERVED_MOUNT, timeout=_A_DAY, max_concurrency=limits.scripts_at_once
        )
        super().__init__(naming.RESERVED_MOUNT, config, registry)
        self._registry = registry
        self._call_tool = partial(inner_calls.call, by_model=True)
        self._limits = limits
        self._pool: AsyncMonty | None = None
        self._opening = asyncio.Lock()
        self._own_slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._admitted = Counter[str]()
        self._deadlines: dict[asyncio.Timeout, asyncio.Event] = {}
        """Of each script that runs or waits, with what says that it has ended."""

    @property
    def busy(self) -> bool:
        return bool(self._deadlines)

    async def drain(self, seconds: float) -> None:
        self._stopping.set()
        closing_time = asyncio.get_running_loop().time() + seconds
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(min(deadline.when() or closing_time, closing_time))
        for ended in list(self._deadlines.values()):
            await ended.wait()

    async def close(self) -> None:
        await self.drain(0)
        async with self._opening:
            pool, self._pool = self._pool, None
        if pool:
            await pool.__aexit__(None, None, None)
            # Monty's threads abort the process if Python exits while they still let go of its objects.
            await asyncio.sleep(_NATIVE_THREADS_WAIT)

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        code = self._code(params.get("arguments") or {})
        pool = await self._open_pool()
        from regleta.features.code_mode.script import Script

        script = _run.get().script = Script(code, self._call_tool, self._limits)
        deadline = asyncio.timeout((seconds := self._wall_seconds()) + _TRACEBACK_WAIT)
        overdue = f"it took over {seconds:g} s"
        timer = asyncio.get_running_loop().call_later(seconds, script.interrupt, overdue)
        self._deadlines[deadline] = asyncio.Event()
        try:
            async with deadline, self._slot(agent):
                answer = await script.run(pool)
        except TimeoutError:
            why = "the gateway is stopping" if self._stopping.is_set() else overdue
            problem = f"The script was stopped: {why}."
            raise CallFailed(problem, TIMED_OUT, reason=problem) from None
        finally:
            timer.cancel()
            self._deadlines.pop(deadline).set()
        text = pydantic_core.to_json(answer).decode()
        return {"content": [{"type": "text", "text": text}], "structuredContent": answer}

    def _code(self, given: Mapping[str, Any]) -> str:
        code, longest = given.get("code"), self._limits.code_characters
        if given.keys() != {"code"} or not isinstance(code, str) or not code.strip():
            raise CallFailed(f"{naming.PUBLIC_RUN_CODE} takes only `code`: the text of a Python script.")
        if len(code) > longest:
            raise CallFailed(f"`code` is over {longest:,} characters. Fetch data with tools instead.")
        return code

    def _wall_seconds(self) -> float:
        """A caller whose calls may wait for approval has the time of one such wait on top."""
        grants = self._registry.agents.renewed(current_caller()).grants
        wait = self._registry.settings.approval_wait if grants.approval_wait is None else grants.approval_wait
        return self._limits.wall_seconds + (wait if grants.approve else 0)

    @asynccontextmanager
    async def _slot(self, agent: str) -> AsyncIterator[None]:
        """No caller holds more than its share of the workers, however long its scripts wait."""
        limits = self._limits
        if self._admitted[agent] >= limits.scripts_per_caller + limits.waiting_per_caller:
            waiting = f"{limits.waiting_per_caller:,} of your scripts already wait to run. Retry later."
            raise Refused(waiting, LIMITED)
        self._admitted[agent] += 1
        try:
            async with self._own_slots.setdefault(agent, asyncio.Semaphore(limits.scripts_per_caller)):
                await self.slots.acquire(agent)
                try:
                    yield
                finally:
                    self.slots.release(agent)
        finally:
            self._admitted[agent] -= 1
            if not self._admitted[agent]:
                del self._admitted[agent]

    async def _open_pool(self) -> "AsyncMonty":
        """At the first script, so that a command which runs none neither loads Monty nor starts a worker."""
        async with self._opening:
            if self._pool is None and not self._stopping.is_set():
                check_installed()
                script = await asyncio.to_thread(importlib.import_module, f"{__package__}.script")
                self._pool = await script.open_pool(self._limits)
        if self._pool is None or self._stopping.is_set():
            raise CallFailed("The gateway is stopping, so the script has not run.")
        return self._pool

    async def _serve(self) -> None:
        """There is no server to start."""

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        raise MCPError(types.METHOD_NOT_FOUND, "What it lists depends on the agent.")
