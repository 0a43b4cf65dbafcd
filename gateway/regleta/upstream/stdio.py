"""A server that is a child process, with a message on each line of its input and output."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pydantic_core
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from mcp.client.stdio import get_default_environment

from regleta.admin.reports import shown_arguments
from regleta.masking import MASK
from regleta.settings import MountConfig
from regleta.tasks import background
from regleta.upstream.duplex import DuplexLink
from regleta.upstream.process import running
from regleta.upstream.transport import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Link,
    LinkError,
    Message,
    NotRun,
    Refused,
    decode,
    is_response,
)

_TAIL_BYTES = 16 * 1024
_TAIL_LINES = 50
_FLOOD_BYTES = 4096


class Tail:
    """The end of what a server wrote beside the protocol. It outlasts the process, to explain a crash."""

    def __init__(self, arguments: list[str]) -> None:
        # A server that fails often repeats its command line. It is shown as the config's listing shows it.
        pairs = zip(arguments, shown_arguments(arguments), strict=True)
        self._hidden = {argument: shown for argument, shown in pairs if shown not in (argument, MASK)}
        self._bytes = b""
        self.written = 0

    def add(self, chunk: bytes) -> None:
        self.written += len(chunk)
        self._bytes = (self._bytes + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def lines(self) -> list[str]:
        text = self._bytes.decode(errors="replace")
        if self.written > _TAIL_BYTES:
            # The cut may have split a secret, whose other half would not be recognised and masked.
            text = text.partition("\n")[2] or text[len(text) // 2 :]
        for argument, shown in self._hidden.items():
            text = text.replace(argument, shown)
        return [line for line in text.splitlines() if line.strip()][-_TAIL_LINES:]


class _StdioLink(DuplexLink):
    def __init__(self, on_news: Callable[[Message], None]) -> None:
        super().__init__(on_news)
        self._unsent = bytearray()
        self._has_unsent = asyncio.Event()
        self._output_closed = False

    async def send(self, message: Message) -> None:
        if self._output_closed:
            raise NotRun(await asyncio.shield(self.lost))
        if len(self._unsent) > MAX_MESSAGE_BYTES:
            raise Refused("It is not reading its input.")
        self._unsent += pydantic_core.to_json(message) + b"\n"
        self._has_unsent.set()

    async def write(self, stdin: ByteSendStream) -> None:
        """All that one turn of the loop sends goes in one write, which wakes the server once."""
        try:
            while await self._has_unsent.wait():
                self._has_unsent.clear()
                lines = bytes(self._unsent)
                self._unsent.clear()
                await stdin.send(lines)
        except (OSError, RuntimeError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            # Its exit code, if one comes, says more.
            await asyncio.wait([self.lost], timeout=1)
            self.lose("It closed its input.")

    async def read(self, stdout: ByteReceiveStream, process: Process, tail: Tail) -> None:
        unfinished = bytearray()
        async for chunk in _until_closed(stdout):
            unfinished += chunk
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                for line in lines:
                    await self._take(bytes(line), tail)
            elif len(unfinished) > MAX_MESSAGE_BYTES:
                self.lose(TOO_LARGE)
                return
        self._output_closed = True
        with anyio.move_on_after(0.3):
            await process.wait()
        code = process.returncode
        self.lose("It closed its output." if code is None else f"It exited with code {code}.")

    async def _take(self, line: bytes, tail: Tail) -> None:
        message = decode(line) if line.lstrip().startswith(b"{") else None
        if message is None and not self.heard and b'{"' in line:
            # A banner with no line end of its own runs into the first answer.
            glued = decode(line[line.index(b'{"') :])
            message = glued if glued and is_response(glued) else None
        if message:
            await self.receive(message, len(line))
        else:
            tail.add(line + b"\n")
            await self.pace(len(line), messages=1 if b"{" in line else 0.2)


@asynccontextmanager
async def open_stdio(
    config: MountConfig, base_dir: Path, tail: Tail, on_news: Callable[[Message], None]
) -> AsyncIterator[Link]:
    cwd = base_dir / (config.cwd or Path()).expanduser()
    if not await asyncio.to_thread(cwd.is_dir):
        raise LinkError(f"Its working folder {cwd} does not exist.")
    argv = _command_line(config)
    pumps: list[asyncio.Task[None]] = []
    try:
        async with running(argv, get_default_environment() | config.env, cwd) as process:
            assert process.stdin
            assert process.stdout
            assert process.stderr
            link = _StdioLink(on_news)
            pumps += [background(link.write(process.stdin))]
            pumps += [background(link.read(process.stdout, process, tail))]
            pumps += [background(_drain(process.stderr, tail))]
            try:
                yield link
            finally:
                link.lose("The gateway stopped it.")
    finally:
        for pump in pumps:
            pump.cancel()


def _command_line(config: MountConfig) -> list[str]:
    command = config.command or ""
    return [str(Path(command).expanduser()) if command.startswith("~") else command, *config.args]


async def _drain(stderr: ByteReceiveStream, tail: Tail) -> None:
    async for chunk in _until_closed(stderr):
        tail.add(chunk)
        # A server that never stops printing must not take the event loop from the others.
        await asyncio.sleep(0.02 if len(chunk) >= _FLOOD_BYTES else 0.001)


async def _until_closed(stream: ByteReceiveStream) -> AsyncIterator[bytes]:
    try:
        async for chunk in stream:
            yield chunk
    except (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
        return
