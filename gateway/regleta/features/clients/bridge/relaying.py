"""The bridge's stdio side: every request gets one answer, unless the client cancels it."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from regleta.errors import LIMITED, UNAVAILABLE, CallFailed, reason
from regleta.features.clients.bridge.endpoint import Endpoint, Message
from regleta.features.clients.bridge.versions import Legacy, Modern, is_modern
from regleta.logs import printable
from regleta.transports.messages import BadMessage, Wire, lines_of, message_in, write_line

MAX_IN_FLIGHT = 1000
_GRACE = 10
_IN_ORDER_WAIT = 10


@dataclass(eq=False)
class _InFlight:
    request: Message
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    done: anyio.Event = field(default_factory=anyio.Event)
    cancelled: bool = False


async def relay(wire: Wire, url: str, key: str | None) -> None:
    """Until input ends."""
    endpoint = Endpoint(url, key)
    async with endpoint.http:
        await _Bridge(wire, endpoint).run()


class _Bridge:
    def __init__(self, wire: Wire, endpoint: Endpoint) -> None:
        self._wire = wire
        self._modern = Modern(endpoint)
        self._legacy = Legacy(endpoint, self._write)
        self._in_flight: set[_InFlight] = set()
        self._writing = anyio.CapacityLimiter(1)

    async def run(self) -> None:
        async with anyio.create_task_group() as listening:
            listening.start_soon(self._legacy.listen)
            async with anyio.create_task_group() as requests:
                async for line in lines_of(self._wire.input):
                    try:
                        if fields := message_in(line):
                            await self._take(Message(fields, line.strip()), requests)
                    except BadMessage as error:
                        await self._write(Message.of(**error.reply()))
                for call in self._in_flight:
                    endless = call.request.method == "subscriptions/listen"
                    call.scope.deadline = anyio.current_time() + (0 if endless else _GRACE)
            listening.cancel_scope.cancel()
        await self._legacy.close()

    async def _take(self, message: Message, requests: TaskGroup) -> None:
        if message.method is None or "id" not in message.fields:
            await self._forward(message)
        elif len(self._in_flight) >= MAX_IN_FLIGHT:
            await self._write(_failure(message, f"{MAX_IN_FLIGHT} requests are in flight already.", LIMITED))
        else:
            call = _InFlight(message)
            self._in_flight.add(call)
            requests.start_soon(self._answer, call)
            if message.method == "initialize":  # Whatever follows needs its session.
                with anyio.move_on_after(_IN_ORDER_WAIT):
                    await call.done.wait()

    async def _answer(self, call: _InFlight) -> None:
        request, answer = call.request, None
        try:
            with call.scope:
                if is_modern(request):
                    answer = await self._modern.request(request, self._write)
                else:
                    answer = await self._legacy.request(request)
        except Exception as error:  # Whatever the URL leads to, it costs only this request.
            _log(error)
            answer = _failure(
                request, reason(error), error.code if isinstance(error, CallFailed) else UNAVAILABLE
            )
        if not call.cancelled:
            await self._write(answer or _failure(request, "Input ended before the gateway answered."))
        self._in_flight.remove(call)
        call.done.set()

    async def _forward(self, message: Message) -> None:
        """A notification or a response. It is waited for, so that it keeps its place in the order."""
        if message.method == "notifications/cancelled":
            for call in self._in_flight:
                if call.request.fields["id"] == message.params.get("requestId"):
                    call.cancelled = True
                    call.scope.cancel()
            if not self._legacy.has_session:  # Then hanging up is the cancellation.
                return
        try:
            with anyio.fail_after(_IN_ORDER_WAIT):
                await self._legacy.send(message)
        except (CallFailed, TimeoutError) as error:
            _log(error)

    async def _write(self, message: Message) -> None:
        # In JSON a line break can only be layout.
        line = message.raw.translate(None, b"\r\n") + b"\n"
        with suppress(OSError):  # A client that has gone closes stdin too, and that ends the bridge.
            await anyio.to_thread.run_sync(write_line, self._wire.output, line, limiter=self._writing)


def _failure(request: Message, text: str, code: int = UNAVAILABLE) -> Message:
    return Message.of(id=request.fields["id"], error={"code": code, "message": text})


def _log(error: Exception) -> None:
    print(printable(reason(error)), file=sys.stderr)
