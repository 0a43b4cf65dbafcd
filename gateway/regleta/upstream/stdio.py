"""A server that is a child process, with a message on each line of its input and output.

Neither it nor its descendants outlive the connection: see `reaper.py`.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import anyio
import pydantic_core
from anyio.abc import ByteReceiveStream, Process
from mcp.client.stdio import get_default_environment

from regleta.masking import MASK
from regleta.settings import MountConfig
from regleta.settings.credentials import shown_arguments
from regleta.system import INHERITED_LIMIT
from regleta.tasks import background
from regleta.upstream.crashes import crash_summary, without_terminal_codes
from regleta.upstream.duplex import DuplexTransport
from regleta.upstream.stdin import Input, SocketInput, StreamInput
from regleta.upstream.transport import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Message,
    NotRun,
    Refused,
    Transport,
    TransportError,
    decode,
    is_response,
)

_EXIT_WAIT = 4
_EXIT_CODE_WAIT = 1

_TAIL_BYTES = 16 * 1024
_TAIL_LINES = 50
_FLOOD_BYTES = 4096
_CLOSED = (OSError, anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError)


@dataclass(frozen=True)
class Command:
    argv: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    cwd: Path
    temporary: Path | None = None  # A folder to delete after it, even if the gateway is killed.
    advice: str = ""  # For an admin, should it fail.


Confine = Callable[[Command], AbstractAsyncContextManager[Command]]
"""Gives the command that runs a server in its sandbox."""


class CannotStart(TransportError):
    """No process was started."""


def helper_environment() -> dict[str, str]:
    """Nothing of the gateway's but what Python may need to start, as the server can read it."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


if sys.platform == "win32":
    from mcp.os.win32 import utilities as windows

    @asynccontextmanager
    async def running(command: Command) -> AsyncIterator[tuple[Process, Input]]:
        """The SDK puts the server in a job, whose processes Windows ends when the job or the gateway does."""
        program = await asyncio.to_thread(windows.get_windows_executable_command, command.argv[0])
        process: Any = await windows.create_windows_process(
            program, command.argv[1:], command.env, subprocess.PIPE, command.cwd
        )
        stdin = StreamInput(process.stdin)
        writing = background(stdin.pump())
        try:
            yield process, stdin
        finally:
            try:
                await _stop_gracefully(process)
            finally:
                writing.cancel()
                windows.close_process_job(process)

else:

    @asynccontextmanager
    async def running(command: Command) -> AsyncIterator[tuple[Process, Input]]:
        """The process is the reaper, whose standard streams are the server's."""
        reapers_end, our_end = os.pipe()
        with os.fdopen(our_end, "w") as lifeline, SocketInput() as stdin:
            try:
                await stdin.open()
                process = await anyio.open_process(
                    [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), str(reapers_end)],
                    stdin=stdin.servers_end.fileno(),
                    stderr=subprocess.PIPE,
                    cwd=command.cwd,
                    env=helper_environment(),
                    start_new_session=True,
                    pass_fds=[reapers_end],
                )
            finally:
                os.close(reapers_end)
                stdin.servers_end.close()
            try:
                wanted = json.dumps(asdict(command) | {"file_limit": INHERITED_LIMIT}, default=str)
                await asyncio.to_thread(print, wanted, file=lifeline, flush=True)
                yield process, stdin
            finally:
                lifeline.close()
                stdin.close()
                try:
                    await _stop_gracefully(process)
                finally:
                    _kill_what_is_left(process)

    def _kill_what_is_left(process: Process) -> None:
        with suppress(OSError):
            if process.returncode is None:
                os.kill(process.pid, signal.SIGUSR1)
            elif process.returncode < 0:  # Someone killed the reaper itself.
                os.killpg(process.pid, signal.SIGKILL)


async def _stop_gracefully(process: Process) -> None:
    with anyio.move_on_after(_EXIT_WAIT), suppress(OSError, anyio.BrokenResourceError):
        if process.stdin:
            await process.stdin.aclose()
        await process.wait()
        await process.aclose()


class OutputTail:
    """The end of what a server wrote beside the protocol. It outlasts the process, to explain a crash."""

    def __init__(self, arguments: list[str]) -> None:
        # A server that fails often repeats its command line. It is shown as the config's listing shows it.
        pairs = zip(arguments, shown_arguments(arguments), strict=True)
        self._hidden = {argument: shown for argument, shown in pairs if shown not in (argument, MASK)}
        self._bytes = b""
        self.written = 0
        self.advice = ""

    def add(self, chunk: bytes) -> None:
        self.written += len(chunk)
        self._bytes = (self._bytes + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def lines(self) -> list[str]:
        return self._lines_since(0)[-_TAIL_LINES:]

    def summary(self, written_before: int) -> str:
        """Of one run's output, as an earlier run may have ended for another reason."""
        lines = self._lines_since(written_before) if self.written > written_before else []
        return crash_summary(lines) if lines else ""

    def _lines_since(self, start: int) -> list[str]:
        text = without_terminal_codes(self._bytes[start - self.written :].decode(errors="replace"))
        if self.written - start > _TAIL_BYTES:
            # The cut may have split a secret, whose other half would not be recognised and masked.
            text = text.partition("\n")[2] or text[len(text) // 2 :]
        for argument, shown in self._hidden.items():
            text = text.replace(argument, shown)
        return [line for line in text.splitlines() if line.strip()]


class _StdioTransport(DuplexTransport):
    def __init__(self, on_notification: Callable[[Message], None], stdin: Input) -> None:
        super().__init__(on_notification)
        self._stdin = stdin
        self._output_closed = False

    async def send(self, message: Message) -> None:
        if self._output_closed:
            raise NotRun(await asyncio.shield(self.lost))
        if self._stdin.unsent() > MAX_MESSAGE_BYTES:
            raise Refused("It is not reading its input.")
        self._stdin.write(pydantic_core.to_json(message) + b"\n")

    async def watch_input(self) -> None:
        await self._stdin.broken.wait()
        await asyncio.wait([self.lost], timeout=_EXIT_CODE_WAIT)  # Its exit code, if one comes, says more.
        self.mark_lost("It closed its input.")

    async def read(self, stdout: ByteReceiveStream, process: Process, tail: OutputTail) -> None:
        unfinished = bytearray()
        with suppress(*_CLOSED):
            while True:
                *lines, rest = (await stdout.receive()).split(b"\n")
                if lines and unfinished:
                    lines[0] = b"".join((unfinished, lines[0]))
                    unfinished.clear()
                unfinished += rest
                for line in lines:
                    if weight := self._take(line, tail):
                        await self.throttle(len(line), messages=weight)
                if len(unfinished) > MAX_MESSAGE_BYTES:
                    self.mark_lost(TOO_LARGE)
                    return
        self._output_closed = True
        with anyio.move_on_after(0.3):
            await process.wait()
        code = process.returncode
        self.mark_lost("It closed its output." if code is None else f"It exited with code {code}.")

    def _take(self, line: bytes, tail: OutputTail) -> float:
        """For how many messages the line counts towards a flood."""
        message = decode(line) if line.lstrip().startswith(b"{") else None
        if message is None and not self.received and b'{"' in line:
            # A banner with no line end of its own runs into the first answer.
            glued = decode(line[line.index(b'{"') :])
            message = glued if glued and is_response(glued) else None
        if message:
            return 0 if self.receive(message, len(line)) else 1
        tail.add(line + b"\n")
        return 1 if b"{" in line else 0.2


@asynccontextmanager
async def open_stdio(
    config: MountConfig,
    base_dir: Path,
    tail: OutputTail,
    on_notification: Callable[[Message], None],
    confine: Confine = nullcontext,
) -> AsyncIterator[Transport]:
    cwd = base_dir / (config.cwd or Path()).expanduser()
    if not await asyncio.to_thread(cwd.is_dir):
        raise CannotStart(f"Its working folder {cwd} does not exist.")
    wanted = Command(_command_line(config), get_default_environment() | config.env, cwd)
    pumps: list[asyncio.Task[None]] = []
    try:
        async with confine(wanted) as command, running(command) as (process, stdin):
            tail.advice = command.advice
            assert process.stdout
            assert process.stderr
            transport = _StdioTransport(on_notification, stdin)
            pumps += [background(transport.watch_input())]
            pumps += [background(transport.read(process.stdout, process, tail))]
            pumps += [background(_drain(process.stderr, tail))]
            try:
                yield transport
            finally:
                transport.mark_lost("The gateway stopped it.")
    finally:
        for pump in pumps:
            pump.cancel()


def _command_line(config: MountConfig) -> list[str]:
    command = config.command or ""
    return [str(Path(command).expanduser()) if command.startswith("~") else command, *config.args]


async def _drain(stderr: ByteReceiveStream, tail: OutputTail) -> None:
    with suppress(*_CLOSED):
        async for chunk in stderr:
            tail.add(chunk)
            # A server that never stops printing must not take the event loop from the others.
            await asyncio.sleep(0.02 if len(chunk) >= _FLOOD_BYTES else 0.001)
