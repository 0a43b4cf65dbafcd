"""Serves `redact`: replaces sensitive values in all that leaves for a caller, or else refuses the call."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from mcp import MCPError
from mcp.types import INTERNAL_ERROR
from starlette.types import ASGIApp

from regleta import naming
from regleta.calls import Call, Grants, Next, Result
from regleta.catalogue import Entry, Presenter
from regleta.errors import DENIED, CallFailed, Refused, reason
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.guard.redaction.detectors import Detectors
from regleta.features.guard.redaction.json import FindAll, TooDeep
from regleta.features.guard.redaction.messages import redact_message, with_loose_output
from regleta.features.guard.redaction.routes import serve_redacted
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition
from regleta.pipeline.steps import COMPLETE, InForce, answer_failure, delivery_of

START_WAIT = 30
"""Seconds that a call waits for the rules to be compiled."""

_ON_THE_LOOP = 4096
"""About the most characters that are searched sooner than they are handed to a thread and back."""
_LARGE = 256 * 1024

Kinds = frozenset[str]
T = TypeVar("T")

logger = logging.getLogger(__name__)


class _Threads:
    """Large results have a thread of their own, so that others never queue behind them."""

    def __init__(self) -> None:
        self.compiling, self.usual, self.large = self._all = [
            ThreadPoolExecutor(1, "regleta-redact") for _ in range(3)
        ]

    def close(self) -> None:
        for thread in self._all:
            thread.shutdown(wait=False, cancel_futures=True)


class Redactor:
    """Redacts one set of kinds. Each failure is a `CallFailed` that holds nothing of the data."""

    def __init__(self, kinds: Kinds, threads: _Threads) -> None:
        self._threads = threads
        self._detectors = asyncio.get_running_loop().run_in_executor(threads.compiling, Detectors, kinds)
        self._detectors.add_done_callback(self._log_failure)

    def _log_failure(self, _: object) -> None:
        if self.has_failed:
            logger.error("%s", self.problem)

    @property
    def has_failed(self) -> bool:
        return self._detectors.done() and not self._detectors.cancelled() and self.problem is not None

    @property
    def problem(self) -> str | None:
        if not self._detectors.done() or self._detectors.cancelled():
            return "Redaction is not ready yet, so the call has not run. Retry shortly."
        if error := self._detectors.exception():
            return f"Redaction cannot run, so calls that need it are refused. {reason(error)}"
        return None

    async def ready(self) -> None:
        if not self._detectors.done():
            await asyncio.wait([self._detectors], timeout=START_WAIT)
        if problem := self.problem:
            raise Refused(problem, DENIED)

    async def run(self, data: Any, work: Callable[[FindAll], T]) -> T:
        """The size of `data` decides where the work is done."""
        if problem := self.problem:
            raise Refused(problem, DENIED)
        find_all, size = self._detectors.result().find_all, _size(data)
        try:
            if size <= _ON_THE_LOOP:
                return work(find_all)
            thread = self._threads.large if size > _LARGE else self._threads.usual
            return await asyncio.get_running_loop().run_in_executor(thread, work, find_all)
        except Exception as error:
            # An exception's own text may quote what was being redacted.
            why = str(error) if isinstance(error, TooDeep) else f"The cause: {type(error).__name__}."
            logger.error("An answer could not be redacted. %s", why)
            withheld = f"The answer was withheld, as it could not be redacted. {why}"
            raise CallFailed(f"{withheld} The call may have had its effect.", reason=withheld) from None

    def message(self, message: Mapping[str, Any], completed: str = "") -> Awaitable[Result]:
        return self.run(message, partial(redact_message, message, completed=completed))


def _size(data: Any) -> int:
    """Roughly, in characters. It stops counting once that is large, or the parts are too many to count."""
    size, parts = 0, [data]
    for part in parts:
        if isinstance(part, str | bytes):
            size += len(part)
        elif isinstance(part, dict | list | tuple):
            size += 8 * len(part)
            if len(parts) + len(part) > _ON_THE_LOOP:
                return _LARGE + 1
            parts += [*part, *part.values()] if isinstance(part, dict) else part
    return size


class Redaction(Extension):
    def __init__(self, in_force: InForce, *, prepares: bool) -> None:
        """A gateway that `prepares` compiles its rules as it starts, and any other at their first use."""
        self._in_force = in_force
        self._prepares = prepares
        self._threads = _Threads()
        self._redactors: dict[Kinds, Redactor] = {}
        """At most one for each set of the six kinds."""

    def start(self) -> None:
        if self._prepares:
            config = self._in_force.config
            of_mounts = {frozenset(mount.config.redact) for mount in config.mounts.values()}
            for of_agent in {grants.redact for grants in config.agents.all_grants}:
                for kinds in filter(None, (of_agent | it for it in of_mounts)):
                    self._redactor(kinds)

    def after_reload(self, old: Config, *, followed: bool) -> None:
        self._redactors = {kinds: it for kinds, it in self._redactors.items() if not it.has_failed}
        self.start()

    async def stop(self, by: float) -> None:
        self._threads.close()

    def steps(self, config: Config) -> Steps:
        by_mount = {
            name: frozenset(it.config.redact) for name, it in config.mounts.items() if it.config.redact
        }
        if by_mount or any(grants.redact for grants in config.agents.all_grants):
            yield Stage.REDACT, partial(self._step, by_mount, self._redact)
            yield Stage.ERRORS, partial(self._step, by_mount, _refuse_unless_ready)
            if any(grants.scripts for grants in config.agents.all_grants):
                yield Stage.REDACT, self._script_step

    def presenter(self, grants: Grants) -> Presenter | None:
        if not (grants.redact or any(mount.config.redact for mount in self._in_force.mounts.values())):
            return None

        def present(entry: Entry, definition: Definition) -> Definition:
            is_redacted = entry.mount != naming.RESERVED_MOUNT and _kinds(grants, entry.section.mount)
            return (
                with_loose_output(definition) if is_redacted and "outputSchema" in definition else definition
            )

        return present

    async def filter_resources(
        self, grants: Grants, entries: Sequence[Entry], definitions: list[Definition]
    ) -> list[Definition]:
        positions: dict[Kinds, list[int]] = {}
        for position, entry in enumerate(entries):
            if kinds := _kinds(grants, entry.section.mount):
                positions.setdefault(kinds, []).append(position)
        shown = list(definitions)
        for kinds, alike in positions.items():
            await (redactor := self._redactor(kinds)).ready()
            redacted = await redactor.message({"contents": [definitions[it] for it in alike]})
            for position, definition in zip(alike, redacted["contents"], strict=True):
                shown[position] = definition
        return shown

    def wrap_route(self, grants: Grants, mount: Mount, app: ASGIApp) -> ASGIApp:
        kinds = _kinds(grants, mount)
        return partial(serve_redacted, self._redactor(kinds), app) if kinds else app

    def _redactor(self, kinds: Kinds) -> Redactor:
        if kinds not in self._redactors:
            self._redactors[kinds] = Redactor(kinds, self._threads)
        return self._redactors[kinds]

    def _step(
        self,
        by_mount: Mapping[str, Kinds],
        step: Callable[[Redactor, Call, Next], Awaitable[Result]],
        call: Call,
        next: Next,
    ) -> Awaitable[Result]:
        delivery = delivery_of(call)
        kinds = delivery.caller.grants.redact
        if call.mount in by_mount:
            kinds |= by_mount[call.mount]
        elif not call.mount and delivery.kind.is_uri:
            # The refusal may suggest a URI of any mount.
            kinds = kinds.union(*(by_mount.get(it.mount.name, ()) for it in delivery.view.sections()))
        # The gateway's own tools give definitions, or what has been redacted already. Scripts have a step.
        if not kinds or call.mount == naming.RESERVED_MOUNT:
            return next(call)
        return step(self._redactor(kinds), call, next)

    def _script_step(self, call: Call, next: Next) -> Awaitable[Result]:
        return self._redact_script(call, next) if call.mount == naming.RESERVED_MOUNT else next(call)

    async def _redact_script(self, call: Call, next: Next) -> Result:
        """Its calls' results were redacted, but it may have decoded or joined what they held."""
        result, delivery = await next(call), delivery_of(call)
        if delivery.sources is None:
            return result
        of_mounts = (it.section.mount.config.redact for it in delivery.sources.values())
        if not (kinds := delivery.caller.grants.redact.union(*of_mounts)):
            return result
        try:
            await (redactor := self._redactor(kinds)).ready()
            return await redactor.message(result)
        except CallFailed as error:
            withheld = "The script has run, but its answer was withheld, as it could not be redacted."
            return answer_failure(call, CallFailed(withheld, reason=error.reason or str(error)), withheld)

    async def _redact(self, redactor: Redactor, call: Call, next: Next) -> Result:
        delivery = delivery_of(call)
        # A plugin may keep its peer, so this also covers what it sends after the call.
        delivery.peer = replace(delivery.peer, outgoing=redactor.message)
        try:
            return await _redacted_answer(redactor, call, next)
        except CallFailed as error:
            return answer_failure(call, error, str(error))


async def _redacted_answer(redactor: Redactor, call: Call, next: Next) -> Result:
    try:
        result = await next(call)
    except Exception as error:
        told: dict[str, Any] = {"code": INTERNAL_ERROR, "message": str(error)}
        if isinstance(error, MCPError | CallFailed):
            told = {"code": error.code, "message": str(error), "data": getattr(error, "data", None)}
        if (shown := await redactor.message(told)) == told:
            raise
        raise MCPError(**shown) from None
    return await redactor.message(result, call.arguments["name"] if call.method == COMPLETE else "")


async def _refuse_unless_ready(redactor: Redactor, call: Call, next: Next) -> Result:
    await redactor.ready()
    return await next(call)


def _kinds(grants: Grants, mount: Mount) -> Kinds:
    return grants.redact.union(mount.config.redact)
