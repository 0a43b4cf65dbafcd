"""The agent loop: ask the model, run the tools that it calls, and ask again.

Questions come from stdin, the answer goes to stdout, and all else to stderr.
"""

import asyncio
import json
import re
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TextIO

from mcp import Client

from regleta.cli.connection import find_tool
from regleta.errors import RegletaError, quoted
from regleta.features.chat.model import Item, ModelApi, Show, ToolCall
from regleta.features.tool_search.tools import PUBLIC_CALL, PUBLIC_SEARCH, call_request
from regleta.logs import printable, visible
from regleta.naming import PUBLIC_RUN_CODE
from regleta.openai import FunctionTools

_LONGEST_TRACE = {"->": 2000, "<-": 200}
_MAX_MEGABYTES = 16
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")

_MAX_AT_ONCE = 16


class Terminal:
    def __init__(self, answers: TextIO) -> None:
        self._answers = answers
        self._last_written = ""
        # Calls run together, and nothing may come between a question and its answer.
        self._asking = asyncio.Lock()

    @property
    def can_ask(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty()

    @property
    def has_answered(self) -> bool:
        """Whether the latest step had any text."""
        return bool(self._last_written)

    @contextmanager
    def answering(self) -> Iterator[Show]:
        self._last_written = ""
        try:
            yield self._write
        finally:
            if self._last_written and not self._last_written.endswith("\n"):
                self._write("\n")

    async def trace(self, arrow: str, tool: str, text: str) -> None:
        longest = _LONGEST_TRACE[arrow]
        async with self._asking:
            self.note(f"{arrow} {tool} {text[:longest]}{'…' if len(text) > longest else ''}")

    async def confirm(self, tool: str, arguments: object) -> bool:
        """The arguments are shown whole, as what is cut off could be what matters."""
        async with self._asking:
            match arguments:
                case {"code": str(code), **others} if tool == PUBLIC_RUN_CODE and not others:
                    for number, line in enumerate(code.split("\n"), 1):
                        self.note(visible(f"{number:4} | {line}"))
                case _:
                    self.note(visible(f"{tool} {json.dumps(arguments, ensure_ascii=False)}"))
            answer = await _prompt(visible(f"{tool} is not marked read-only. Run it? [y/N] "))
        return (answer or "").lower() in ("y", "yes")

    def note(self, line: str) -> None:
        print(printable(line), file=sys.stderr)

    def _write(self, text: str) -> None:
        safe = _BETWEEN_BREAKS.sub(lambda found: printable(found[0]), text.replace("\r", ""))
        print(safe, end="", file=self._answers, flush=True)
        self._last_written = safe or self._last_written


class Conversation:
    def __init__(
        self, client: Client, api: ModelApi, terminal: Terminal, max_steps: int, *, yes: bool
    ) -> None:
        """With `yes`, no call needs the person's consent."""
        self._client = client
        self._api = api
        self._terminal = terminal
        self._max_steps = max_steps
        self._before_call = None if yes else self._require_consent
        self._history: list[Item] = []
        self._reported: set[str] = set()
        self._slots = asyncio.Semaphore(_MAX_AT_ONCE)

    async def ask(self, question: str) -> None:
        """Only whole steps join the history, so that after a failure no call there lacks its output."""
        tools = await self._list_tools()
        history = [*self._history, {"role": "user", "content": question}]
        for number in range(1, self._max_steps + 1):
            with self._terminal.answering() as show:
                step = await self._api.step(self._client.instructions, history, tools.definitions, show)
            if step.calls and number == self._max_steps:
                break  # The model would never learn what these calls had done.
            async with asyncio.TaskGroup() as group:
                outputs = [group.create_task(self._run(tools, call)) for call in step.calls]
            self._history = history = [*history, *step.items, *(output.result() for output in outputs)]
            if not step.calls:
                if not self._terminal.has_answered:
                    raise RegletaError("The model's answer was empty.")
                return
        raise RegletaError(f"The model had no answer by step {self._max_steps}. --max-steps allows more.")

    async def _list_tools(self) -> FunctionTools:
        """Anew for each question, as mounts come and go."""
        tools = await FunctionTools.from_client(self._client, self._api.name, before_call=self._before_call)
        for name, why in tools.not_strict.items():
            if name not in self._reported:
                self._reported.add(name)
                self._terminal.note(f"{name} is not strict: {why}")
        return tools

    async def _run(self, tools: FunctionTools, call: ToolCall) -> Item:
        async with self._slots:
            await self._terminal.trace("->", call.name, call.arguments)
            answer = await tools.call(call.item)
        output = answer.get("output", answer.get("content"))
        await self._terminal.trace("<-", call.name, output if isinstance(output, str) else "[with media]")
        return answer

    async def _require_consent(self, tool: Mapping[str, Any], arguments: dict[str, Any]) -> None:
        if tool["name"] == PUBLIC_CALL:
            meant = call_request(arguments)
            name, arguments = meant["name"], meant["arguments"]
            if not (found := await find_tool(self._client, name, may_search=True)):
                raise RegletaError(f"Unknown tool {quoted(name)}. Use a name that {PUBLIC_SEARCH} gave.")
            tool = found
        if tool.get("annotations", {}).get("readOnlyHint") is True:
            return
        if not self._terminal.can_ask:
            raise RegletaError(
                f"Not run: with no terminal to ask at, it takes --yes to run {quoted(tool['name'])}, "
                "which is not marked read-only."
            )
        if not await self._terminal.confirm(tool["name"], arguments):
            raise RegletaError("Not run: the user declined this call.")


def piped_question() -> str:
    piped = sys.stdin.buffer.read(_MAX_MEGABYTES * 2**20 + 1)
    if len(piped) > _MAX_MEGABYTES * 2**20:
        raise RegletaError(f"The question is longer than {_MAX_MEGABYTES} MB.")
    try:
        return piped.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeError:
        raise RegletaError("The question is not UTF-8 text. Save it as UTF-8.") from None


async def typed_questions() -> AsyncIterator[str]:
    while (question := await _prompt("> ")) is not None:
        if question:
            yield question


async def _prompt(text: str) -> str | None:
    """The line that is typed, or None at the end of input."""
    print(text, end="", file=sys.stderr, flush=True)
    if line := await asyncio.wrap_future(_next_line()):
        return line.decode(errors="replace").strip()
    print(file=sys.stderr)
    return None


def _next_line() -> Future[bytes]:
    """After Ctrl-C, Python would wait for a pool's thread, and for the lock of a buffered read."""
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
                line.set_result(keyboard.readline())
        except OSError:
            line.set_result(b"")  # The terminal has gone.

    threading.Thread(target=read, daemon=True).start()
    return line
