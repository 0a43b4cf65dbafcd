"""MCP on standard input and output, a message a line.

The SDK's own reader cannot be interrupted or bounded, and drops the calls in flight when input ends.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import anyio
import anyio.to_thread
import pydantic_core
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from regleta.app.gc_tuning import Collector
from regleta.mounts.plugin import sendable
from regleta.runtime.gateway import Gateway
from regleta.transports.messages import MAX_BYTES, BadMessage, parse_message, too_large
from regleta.transports.server import build_server
from regleta.transports.subscriptions import Subscriptions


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


class Stdio:
    def __init__(self, gateway: Gateway, agent: str, wire: Wire, stopping: anyio.Event) -> None:
        """`stopping` ends the reading, and is set when input ends."""
        self._wire = wire
        self._subscriptions = Subscriptions(gateway)
        self._server = build_server(gateway, self._subscriptions, agent)
        self._stopping = stopping
        # A thread of its own, so that tools which fill the shared pool hold up no other answer.
        self._writing = anyio.CapacityLimiter(1)
        self._unanswered: dict[object, int] = {}
        """The size of each request, by its id."""
        self._collector = Collector()

    async def serve(self) -> None:
        """Serve until the reading ends, and then until each request has its answer."""
        to_server, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read, to_server, to_client.clone())
            tasks.start_soon(self._write, from_server)
            await self._server.run(from_client, to_client, self._server.create_initialization_options())

    async def _read(
        self,
        to_server: MemoryObjectSendStream[SessionMessage | Exception],
        to_client: MemoryObjectSendStream[SessionMessage],
    ) -> None:
        with to_server, to_client:
            async with anyio.create_task_group() as reading:
                reading.start_soon(self._relay_input, to_server, to_client)
                await self._stopping.wait()
                reading.cancel_scope.cancel()
            while self._unanswered:
                self._subscriptions.close()
                await anyio.sleep(0.02)

    async def _relay_input(
        self,
        to_server: MemoryObjectSendStream[SessionMessage | Exception],
        to_client: MemoryObjectSendStream[SessionMessage],
    ) -> None:
        async for line in lines_of(self._wire.input):
            try:
                if message := _parse(line):
                    await to_server.send(SessionMessage(self._noted(message, len(line))))
            except BadMessage as error:
                await to_client.send(SessionMessage(types.JSONRPCError.model_validate(error.reply())))
        self._stopping.set()

    def _noted(self, message: types.JSONRPCMessage, size: int) -> types.JSONRPCMessage:
        if isinstance(message, types.JSONRPCRequest):
            self._unanswered[message.id] = size
        elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            with suppress(TypeError):
                self._collector.request_ended(
                    self._unanswered.pop((message.params or {}).get("requestId"), 0)
                )
        return message

    async def _write(self, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
        with from_server:
            async for outgoing in from_server:
                message = outgoing.message
                line = _serialise(message)
                # A client that has gone closes stdin too, and that ends the server.
                with suppress(OSError):
                    await anyio.to_thread.run_sync(write_line, self._wire.output, line, limiter=self._writing)
                if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
                    self._collector.request_ended(self._unanswered.pop(message.id, 0) + len(line))


def _parse(line: bytes) -> types.JSONRPCMessage | None:
    if (message := message_in(line)) is None:
        return None
    try:
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValidationError:
        raise BadMessage("The message is not a valid JSON-RPC response.") from None


def _serialise(message: types.JSONRPCMessage) -> bytes:
    return pydantic_core.to_json(sendable(message.model_dump(by_alias=True, exclude_unset=True))) + b"\n"
