"""Server-sent events: their parser, and the HTTP+SSE transport of 2024-11-05."""

import codecs
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple, Self

import httpx2
import pydantic_core

from regleta.tasks import background
from regleta.upstream import trace_context
from regleta.upstream.duplex import DuplexTransport
from regleta.upstream.http_client import HttpClient, Response
from regleta.upstream.transport import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Message,
    NotRun,
    Refused,
    Transport,
    TransportError,
    decode,
)

_LINE_ENDS = (b"\n", b"\r")


class Event(NamedTuple):
    kind: bytes
    data: bytes
    id: str
    """The last that the stream has given."""
    retry_ms: float | None


class Events:
    """A response's events, as the HTML standard defines their stream.

    Not httpx2's `EventSource`: it needs a response of its own, which adds some 45 µs to each call,
    and it delivers the half of an event whose stream ends at a CR.
    """

    def __init__(self, response: Response) -> None:
        self._response = response
        self._ready: deque[Event] = deque()
        self._unfinished_line = bytearray()
        self._at_start = True
        self._after_cr = False
        self._fields: dict[bytes, bytes] = {}
        self._data = bytearray()
        self._id = ""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._ready:
            if not (part := await self._response.read()):
                raise StopAsyncIteration
            self._feed(part)
        return self._ready.popleft()

    def _feed(self, part: bytes) -> None:
        rest_of_crlf = self._after_cr and part.startswith(b"\n")
        self._after_cr = part.endswith(b"\r")
        for line in (part[1:] if rest_of_crlf else part).splitlines(keepends=True):
            if not line.endswith(_LINE_ENDS):
                self._unfinished_line += line
                break
            if self._unfinished_line:
                line = bytes(self._unfinished_line) + line
                self._unfinished_line.clear()
            if self._at_start:
                line, self._at_start = line.removeprefix(codecs.BOM_UTF8), False
            self._take(line.rstrip(b"\r\n"))
        if len(self._data) + len(self._unfinished_line) > MAX_MESSAGE_BYTES:
            raise TransportError(TOO_LARGE)

    def _take(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value
            self._data += b"\n"
        elif name == b"event" or (name == b"retry" and value.isdigit()):
            self._fields[name] = value
        elif name == b"id" and b"\0" not in value:
            self._fields[name], self._id = value, value.decode(errors="replace")
        elif not line and (self._data or self._fields):
            kind, retry = self._fields.get(b"event") or b"message", self._fields.get(b"retry")
            self._ready.append(Event(kind, bytes(self._data[:-1]), self._id, float(retry) if retry else None))
            self._data.clear()
            self._fields.clear()


class _SSETransport(DuplexTransport):
    """One stream from the server, and a POST for each message to it."""

    def __init__(
        self, on_notification: Callable[[Message], None], http: HttpClient, endpoint: httpx2.URL
    ) -> None:
        super().__init__(on_notification)
        self._http = http
        self._endpoint = endpoint

    async def send(self, message: Message) -> None:
        headers = {"content-type": "application/json", **trace_context.in_meta(message.get("params") or {})}
        response = await self._http.request("POST", self._endpoint, headers, pydantic_core.to_json(message))
        async with aclosing(response):
            await response.body()
        if not response.is_success:
            # A 404 is a forgotten session. After a 5xx there is no knowing what the server did.
            failures = {404: NotRun, 401: Refused, 403: Refused, 429: Refused}
            raise failures.get(response.status, TransportError)(response.describe_status())

    async def read(self, events: Events) -> None:
        try:
            async for event in events:
                message = decode(event.data) if event.kind == b"message" else None
                if not (message and self.receive(message, len(event.data))):
                    await self.throttle(len(event.data))
        except TransportError as error:
            self.mark_lost(str(error))
        self.mark_lost("It ended its event stream.")


@asynccontextmanager
async def open_sse(http: HttpClient, on_notification: Callable[[Message], None]) -> AsyncIterator[Transport]:
    async with aclosing(await http.request("GET", http.url, {"accept": "text/event-stream"})) as response:
        if not response.is_event_stream:
            raise TransportError(response.describe_status())
        events = Events(response)
        endpoint = await anext((event.data async for event in events if event.kind == b"endpoint"), None)
        if endpoint is None:
            raise TransportError("It named no endpoint. Check the mount's url and transport.")
        transport = _SSETransport(on_notification, http, response.resolve(endpoint))
        reader = background(transport.read(events))
        try:
            yield transport
        finally:
            transport.mark_lost("The gateway closed the connection.")
            reader.cancel()
