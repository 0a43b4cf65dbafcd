"""Questions from stdin, the answer on stdout, and all else on stderr."""

import asyncio
import json
import re
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TextIO

from regleta.errors import RegletaError
from regleta.features.chat.step import Show
from regleta.logs import printable, visible

_LONGEST_TRACE = {"->": 2000, "<-": 200}
_MOST_MEGABYTES = 16
_BETWEEN_BREAKS = re.compile(r"[^\n\t]+")


class Screen:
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
            self.note(visible(f"{tool} {json.dumps(arguments, ensure_ascii=False)}"))
            answer = await _prompt(visible(f"{tool} is not marked read-only. Run it? [y/N] "))
        return (answer or "").lower() in ("y", "yes")

    def note(self, line: str) -> None:
        print(printable(line), file=sys.stderr)

    def _write(self, text: str) -> None:
        safe = _BETWEEN_BREAKS.sub(lambda found: printable(found[0]), text.replace("\r", ""))
        print(safe, end="", file=self._answers, flush=True)
        self._last_written = safe or self._last_written


def piped_question() -> str:
    piped = sys.stdin.buffer.read(_MOST_MEGABYTES * 2**20 + 1)
    if len(piped) > _MOST_MEGABYTES * 2**20:
        raise RegletaError(f"The question is longer than {_MOST_MEGABYTES} MB.")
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
