"""Standard input and output as lines, with a bound on each."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from regleta.transports.messages import MAX_BYTES, parse_message, too_large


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
