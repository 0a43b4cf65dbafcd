"""One run of a script in a worker: its calls, what it prints, and how it ends."""

import asyncio
import math
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic_monty import AsyncMonty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

from regleta.errors import TIMED_OUT, CallError, CallFailed
from regleta.features.code_mode import Limits
from regleta.features.code_mode.values import NotJson, json_value

CallTool = Callable[[str, dict[str, Any]], Awaitable[Any]]
"""Gives a tool's value, or raises `CallError`."""

# Monty starts a host function as soon as it is called, and never says whether it was awaited.
# Behind this coroutine, a call starts when it is awaited, as in Python, and the others are known.
_PRELUDE = """
__unawaited = {}
async def __await_call(token, name, arguments):
    __unawaited.pop(token)
    return await __call_tool(name, arguments)
def call(name, arguments=None, __count=[0]):
    __count[0] += 1
    __unawaited[__count[0]] = name
    return __await_call(__count[0], name, arguments)
"""
_FIRST_UNAWAITED = "[str(name)[:200] for name in list(__unawaited.values())[:1]]"
_SCRIPT_FILE = "<python-input-1>"
"""What a traceback calls the code that follows the prelude."""

_CALLS_SHOWN = 40
_LONGEST_TEXT = 2000
_LONGEST_DETAIL = 200
_CANCEL_WAIT = 1


async def open_pool(limits: Limits) -> AsyncMonty:
    """Its workers start when they are needed, with an empty environment."""
    pool = AsyncMonty(
        min_processes=0,
        max_processes=limits.scripts_at_once,
        request_timeout=limits.wall_seconds,
        # Monty can count CPU time only on Linux. Elsewhere it counts the time spent computing.
        execution_clock="cpu" if sys.platform == "linux" else "wall",
    )
    return await pool.__aenter__()


@dataclass(slots=True)
class _CallRecord:
    name: str
    outcome: str = "not started"
    detail: str = ""


class Script:
    def __init__(self, code: str, call_tool: CallTool, limits: Limits) -> None:
        self._code = code
        self._call_tool = call_tool
        self._limits = limits
        self._calls: list[_CallRecord] = []
        self._running: set[asyncio.Task[Any]] = set()
        self._slots = asyncio.Semaphore(limits.calls_at_once)
        self._output = bytearray()
        self._has_ended = False
        self._interruption: str | None = None

    async def run(self, pool: AsyncMonty) -> dict[str, Any]:
        """The answer. Raises `CallFailed`. No call outlives it."""
        try:
            try:
                value = await self._evaluate(pool)
            finally:
                unfinished = await self._cancel_calls()
            if self._interruption:
                raise TimeoutError
            result = await json_value(value, self._limits.result_bytes)
        except MontyError as error:
            if why := self._interruption:
                problem = _at_line(error, "was stopped", f"{why}.")
                raise CallFailed(problem, TIMED_OUT, reason=f"The script was stopped: {why}.") from None
            raise CallFailed(self._explain(error)) from None
        except NotJson as why:
            raise CallFailed(f"The script ran to its end, but its result {why}.") from None
        answer = {"result": result, "output": self._output.decode()}
        if unfinished:
            answer["warning"] = f"The script ended before all of its calls had. {self._list_calls()}"
        elif "create_task" in self._code and any(it.outcome != "ok" for it in self._calls):
            # Monty does not say whether anything awaited a task, so its error may have reached no one.
            answer["warning"] = f"Not all of the script's calls succeeded. {self._list_calls()}"
        elif result is None and not self._output:
            answer["warning"] = f"The script ran, but gave no last expression or output. {self._list_calls()}"
        return answer

    def interrupt(self, why: str) -> None:
        """Fail its calls, so that a traceback says where it waits. Catching that does not save it."""
        self._interruption = why
        for task in self._running:
            task.cancel()

    def report(self, problem: str) -> str:
        """All that a model needs to go on after a failure without doing anything twice."""
        parts = [problem, self._list_calls()]
        if output := self._output[-_LONGEST_TEXT:].decode(errors="ignore"):
            is_whole = len(self._output) <= _LONGEST_TEXT
            parts.append(f"Its output{'' if is_whole else ' ended with'}:\n{output}")
        return "\n".join(parts)

    async def _evaluate(self, pool: AsyncMonty) -> object:
        limits = self._limits
        async with pool.checkout(
            limits={
                "max_feed_duration_secs": limits.cpu_seconds,
                "max_total_sleep_secs": limits.wall_seconds,
                "max_memory": limits.memory_bytes,
                "max_recursion_depth": limits.recursion,
                # A call takes up to two, and each sleep one.
                "max_suspensions": 10 * limits.calls + 100,
            },
            # By default a long sleep would end early, without a word.
            os_policy={"sleep_system_max": math.inf},
        ) as session:
            await session.feed_run(_PRELUDE)
            value = await session.feed_run(
                self._code, external_lookup={"__call_tool": self._call}, print_callback=self._print
            )
            unawaited = await session.feed_run(_FIRST_UNAWAITED, print_callback=self._print)
        if unawaited:
            raise CallFailed(
                f"The script never awaited a call of {unawaited[0]}, so that call has not run. "
                "Write `await call(...)`."
            )
        if isinstance(value, str) and value.startswith("<coroutine object "):
            raise CallFailed("The script's last expression was never awaited. Put `await` before it.")
        return value

    def _print(self, stream: str, text: str) -> None:
        """What it raises ends the script, which cannot catch it."""
        data, most = text.encode(), self._limits.output_bytes
        if len(self._output) + len(data) > most:
            raise RuntimeError(f"A script may print at most {most:,} bytes.")
        self._output += data

    async def _call(self, name: object, arguments: object) -> Any:
        """Monty runs each in a task of its own, which it never cancels."""
        task = asyncio.current_task()
        if self._has_ended or task is None:
            return None
        if self._interruption:
            raise TimeoutError(self._interruption)
        self._running.add(task)
        try:
            return await self._record(*await self._checked(name, arguments))
        except asyncio.CancelledError:
            if self._interruption and not self._has_ended:
                raise TimeoutError(self._interruption) from None
            raise
        finally:
            self._running.discard(task)

    async def _checked(self, name: object, arguments: object) -> tuple[str, dict[str, Any]]:
        if not (isinstance(name, str) and isinstance(arguments, dict | None)):
            raise TypeError("call() takes a tool's name and a dict of its arguments.")
        try:
            return name, await json_value(arguments or {}, self._limits.argument_bytes)
        except NotJson as why:
            raise ValueError(f"The dict of arguments {why}.") from None

    async def _record(self, name: str, arguments: dict[str, Any]) -> Any:
        if len(self._calls) >= self._limits.calls:
            raise RuntimeError(f"A script may make at most {self._limits.calls:,} calls.")
        self._calls.append(record := _CallRecord(_cut(name, _LONGEST_DETAIL)))
        async with self._slots:
            record.outcome, record.detail = "cancelled", " (it may have had its effect)"
            try:
                value = await self._call_tool(name, arguments)
            except CallError as error:
                record.outcome, record.detail = error.outcome, f" ({_cut(str(error), _LONGEST_DETAIL)})"
                raise RuntimeError(str(error)) from None
        record.outcome, record.detail = "ok", ""
        return value

    async def _cancel_calls(self) -> bool:
        """Says whether there were any."""
        self._has_ended = True
        if unfinished := list(self._running):
            for task in unfinished:
                task.cancel()
            await asyncio.wait(unfinished, timeout=_CANCEL_WAIT)
        return bool(unfinished)

    def _list_calls(self) -> str:
        if not self._calls:
            return "It made no calls."
        lines = [f"{n}. {it.name}: {it.outcome}{it.detail}" for n, it in enumerate(self._calls, 1)]
        if len(lines) > _CALLS_SHOWN:
            half = _CALLS_SHOWN // 2
            counts = Counter((it.name, it.outcome) for it in self._calls[half:-half])
            between = ", ".join(f"{n} of {name}: {outcome}" for (name, outcome), n in counts.items())
            lines[half:-half] = [f"Then {_cut(between, _LONGEST_TEXT)}"]
        return "\n".join(["Its calls, which are not undone:", *lines])

    def _explain(self, error: MontyError) -> str:
        limits = self._limits
        over_time = f"it used over {limits.cpu_seconds:g} s of CPU time, which is the limit"
        if isinstance(error, MontyCrashedError):
            why = over_time if error.timed_out else "its worker process ended unexpectedly"
            return f"The script was stopped: {why}."
        if not isinstance(error, MontyRuntimeError | MontySyntaxError):
            return f"The script failed: {_cut(str(error), _LONGEST_TEXT)}"
        what = _cut(error.display("type-msg"), _LONGEST_TEXT)
        if what.startswith("TimeoutError: feed time limit"):
            what = f"TimeoutError: {over_time}."
        elif what.startswith("MemoryError"):
            what = f"MemoryError: it needs over {limits.memory_bytes // 2**20} MB of memory, the limit."
        return _at_line(error, "failed", what)


def _at_line(error: MontyError, verb: str, what: str) -> str:
    traceback = error.traceback() if isinstance(error, MontyRuntimeError | MontySyntaxError) else []
    frames = [frame for frame in traceback if frame.filename == _SCRIPT_FILE]
    if not frames:
        return f"The script {verb}: {what}"
    source = _cut((frames[-1].source_line or "").strip(), _LONGEST_DETAIL)
    return f"The script {verb} at line {frames[-1].line}: {what}\n    {source}"


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"
