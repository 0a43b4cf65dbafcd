"""The input of a server that is a child process. Writing to it never waits."""

import asyncio
import socket
from abc import ABC, abstractmethod
from typing import Self

import anyio
from anyio.abc import ByteSendStream


class Input(ABC):
    """All that one turn of the loop sends goes in one write, which wakes the server once."""

    def __init__(self) -> None:
        self.broken = asyncio.Event()
        """Set once nothing more can be written."""
        self._gathered = bytearray()

    def write(self, data: bytes) -> None:
        if not self._gathered:
            self._flush_soon()
        self._gathered += data

    def unsent(self) -> int:
        """How many bytes wait for the server to read."""
        return len(self._gathered)

    @abstractmethod
    def _flush_soon(self) -> None: ...


class SocketInput(Input, asyncio.Protocol):
    """The event loop writes it, with no task between. Not a pipe, whose descriptor uvloop closes twice."""

    def __init__(self) -> None:
        super().__init__()
        self.servers_end, self._our_end = socket.socketpair()
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._transport:
            self._transport.abort()
        else:
            self._our_end.close()

    async def open(self) -> None:
        transport, _ = await self._loop.create_unix_connection(lambda: self, sock=self._our_end)
        transport.pause_reading()
        self._transport = transport

    def unsent(self) -> int:
        return len(self._gathered) + (self._transport.get_write_buffer_size() if self._transport else 0)

    def close(self) -> None:
        """The server still gets what was written before."""
        if self._transport:
            self._flush()
            self._transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        self.broken.set()

    def _flush_soon(self) -> None:
        self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        data, self._gathered = self._gathered, bytearray()
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)


class StreamInput(Input):
    """For Windows, where the SDK makes the process and its streams."""

    def __init__(self, stream: ByteSendStream) -> None:
        super().__init__()
        self._stream = stream
        self._has_gathered = asyncio.Event()

    def _flush_soon(self) -> None:
        self._has_gathered.set()

    async def pump(self) -> None:
        try:
            while await self._has_gathered.wait():
                self._has_gathered.clear()
                data = bytes(self._gathered)
                self._gathered.clear()
                await self._stream.send(data)
        except (OSError, RuntimeError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            self.broken.set()
