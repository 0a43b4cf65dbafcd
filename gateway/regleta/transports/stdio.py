"""MCP on standard input and output, a message a line.

The SDK's own reader cannot be interrupted or bounded, and drops the calls in flight when input ends.
"""

from collections.abc import Callable
from contextlib import suppress

import anyio
import anyio.to_thread
import pydantic_core
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from regleta.calls import Caller
from regleta.mounts.plugin import sendable
from regleta.transports.messages import BadMessage, Wire, lines_of, message_in, write_line
from regleta.transports.server import Handlers


class Stdio:
    def __init__(
        self,
        handlers: Handlers,
        caller: Caller,
        wire: Wire,
        stopping: anyio.Event,
        request_ended: Callable[[int], None],
    ) -> None:
        """`stopping` ends the reading, and is set when input ends. `request_ended` is told its bytes."""
        self._wire = wire
        self._subscriptions = handlers.subscriptions
        self._server = handlers.server(caller)
        self._stopping = stopping
        # A thread of its own, so that tools which fill the shared pool hold up no other answer.
        self._writing = anyio.CapacityLimiter(1)
        self._unanswered: dict[object, int] = {}
        """The size of each request, by its id."""
        self._request_ended = request_ended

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
                    # A stop waits for each noted request, so the server must get it.
                    with anyio.CancelScope(shield=True):
                        await to_server.send(SessionMessage(self._noted(message, len(line))))
            except BadMessage as error:
                await to_client.send(SessionMessage(types.JSONRPCError.model_validate(error.reply())))
        self._stopping.set()

    def _noted(self, message: types.JSONRPCMessage, size: int) -> types.JSONRPCMessage:
        if isinstance(message, types.JSONRPCRequest):
            self._unanswered[message.id] = size
        elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            with suppress(TypeError):
                self._request_ended(self._unanswered.pop((message.params or {}).get("requestId"), 0))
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
                    self._request_ended(self._unanswered.pop(message.id, 0) + len(line))


def _parse(line: bytes) -> types.JSONRPCMessage | None:
    if (message := message_in(line)) is None:
        return None
    try:
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValidationError:
        raise BadMessage("The message is not a valid JSON-RPC response.") from None


def _serialise(message: types.JSONRPCMessage) -> bytes:
    return pydantic_core.to_json(sendable(message.model_dump(by_alias=True, exclude_unset=True))) + b"\n"
