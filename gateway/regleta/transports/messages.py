"""Reads clients' messages from HTTP bodies or from stdin, within the same limits, and takes them in turn."""

import asyncio
import codecs
import os
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import pydantic_core
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from regleta.errors import RegletaError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
BODY_TIMEOUT = 60
MOST_IN_LINE = 10_000
ARRIVED = "regleta.arrived"
"""In a request's scope once the server has the whole of its body."""
# Not taken from the SDK, which the bridge does without: it is a second to import.
PARSE_ERROR = -32700
INVALID_REQUEST = -32600

_TOO_DEEP = f"The message nests deeper than {MAX_DEPTH} levels."
_UNCOUNTED = 8
_AT_ONCE = 16
_PER_ROUND = 4

Headers = dict[bytes, bytes]


class BadMessage(RegletaError):
    def __init__(
        self, message: str, code: int = INVALID_REQUEST, status: int = 400, request_id: object = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.request_id = request_id if type(request_id) in (int, str) else None

    def reply(self) -> dict[str, Any]:
        return {"jsonrpc": "2.0", "id": self.request_id, "error": {"code": self.code, "message": str(self)}}


def too_large() -> BadMessage:
    return BadMessage(f"The message is larger than {MAX_BYTES // 2**20} MB.", status=413)


def parse_json(raw: bytes) -> Any:
    try:
        return pydantic_core.from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise BadMessage(_TOO_DEEP) from None
        raise BadMessage(f"The message is not valid JSON: {error}.", PARSE_ERROR) from None


def check_depth(raw: bytes, message: dict[str, Any]) -> None:
    if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and nests_too_deep(message):
        raise BadMessage(_TOO_DEEP, request_id=message.get("id"))


def parse_message(raw: bytes) -> dict[str, Any]:
    message = parse_json(raw)
    if not isinstance(message, dict):
        raise BadMessage("The message must be one JSON-RPC object; batches are not served.")
    check_depth(raw, message)
    if problem := _envelope_problem(message):
        raise BadMessage(f"The message is not JSON-RPC: {problem}.", request_id=message.get("id"))
    return message


def _envelope_problem(message: dict[str, Any]) -> str | None:
    if message.get("jsonrpc") != "2.0":
        return 'it lacks "jsonrpc": "2.0"'
    if "method" not in message:
        return None if "result" in message or "error" in message else "it has no method"
    if type(message["method"]) is not str:
        return "its method must be a string"
    if type(message.get("id", 0)) not in (int, str):
        return "its id must be a string or an integer"
    return None if isinstance(message.get("params"), dict | None) else "its params must be an object"


def nests_too_deep(message: dict[str, Any]) -> bool:
    level: list[Any] = [message]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    return bool(level)


async def read_body(headers: Headers, receive: Receive, *, arrived: bool = False) -> bytes:
    """One that has `arrived` is a single message, and needs no timer."""
    if arrived:
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        if len(whole := cast(bytes, message["body"])) > MAX_BYTES:
            raise too_large()
        return whole
    if int(headers.get(b"content-length", 0)) > MAX_BYTES:
        raise too_large()
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            while len(body) <= MAX_BYTES:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                if not message.get("more_body") and len(body) <= MAX_BYTES:
                    return bytes(body)
    except TimeoutError:
        raise BadMessage(f"The message did not arrive within {BODY_TIMEOUT} s.", status=408) from None
    raise too_large()


def json_of(body: bytes, content_type: str) -> Any:
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise BadMessage("Send the body as JSON, with 'Content-Type: application/json'.", status=415)
    if isinstance(parsed := parse_json(body.removeprefix(codecs.BOM_UTF8)), dict):
        check_depth(body, parsed)
    return parsed


def replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class Turns:
    """Keeps one caller's flood from holding up the others.

    The event loop runs all that it has read before it reads again, so every step of a call would wait for a
    whole flood. Past a few requests in one pass of the loop, the rest wait here in a line for each caller.
    Each round of the loop then starts a few, from each line in turn, and so stays short.
    """

    def __init__(self) -> None:
        self._started = 0
        self._lines: dict[str, deque[asyncio.Future[None]]] = {}

    def is_free(self) -> bool:
        """Whether a request may start at once, which this counts. If not, it must `wait`."""
        self._started += 1
        # The first few need no round to end their count, so a quiet gateway seldom pays for one.
        if self._started == _UNCOUNTED:
            asyncio.get_running_loop().call_soon(self._next_round, context=Context())
        return self._started < _UNCOUNTED + _AT_ONCE

    async def wait(self, caller: str) -> None:
        line = self._lines.setdefault(caller, deque())
        if len(line) >= MOST_IN_LINE:
            raise BadMessage(f"{MOST_IN_LINE:,} of your requests already wait. Retry later.", status=429)
        line.append(turn := asyncio.get_running_loop().create_future())
        await turn

    def _next_round(self) -> None:
        room = _PER_ROUND
        while room and self._lines:
            line = self._lines.pop(caller := next(iter(self._lines)))
            if not (turn := line.popleft()).cancelled():
                turn.set_result(None)
                room -= 1
            if line:
                self._lines[caller] = line
        if self._lines:
            self._started = _UNCOUNTED + _AT_ONCE
            asyncio.get_running_loop().call_soon(self._next_round)
        else:
            self._started = 0


@dataclass(frozen=True)
class Wire:
    input: BinaryIO
    output: BinaryIO


def claim_wire() -> Wire:
    """Take stdin and stdout for the protocol alone. Call it before any plugin is imported.

    From here on a print goes to stderr, even from C code or a child process, and input() gets nothing.
    """
    wire = Wire(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(2, 1)
    return wire


async def lines_of(stream: BinaryIO) -> AsyncIterator[bytes]:
    """Read in a daemon thread: Python would not exit while a pool's thread waits for input."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue(1)
    taken = threading.Semaphore(0)

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            while True:
                loop.call_soon_threadsafe(lines.put_nowait, _read_line(stream))
                taken.acquire()

    threading.Thread(target=read, name="stdin", daemon=True).start()
    while line := await lines.get():
        taken.release()
        yield line


def _read_line(stream: BinaryIO) -> bytes:
    """The next line. Of one that is too long, just enough to tell so; the rest is skipped."""
    line = rest = stream.readline(MAX_BYTES + 2)
    while rest and not rest.endswith(b"\n"):
        rest = stream.readline(2**16)
    return line


def write_line(stream: BinaryIO, line: bytes) -> None:
    stream.write(line)
    stream.flush()


def message_in(line: bytes) -> dict[str, Any] | None:
    """None for a blank line."""
    if len(line) > MAX_BYTES + 1:
        raise too_large()
    return None if line.isspace() else parse_message(line)
