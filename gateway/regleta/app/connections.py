"""uvicorn's HTTP connection, with limits on what a client can hold: memory, time and open files.

uvicorn itself bounds neither a request's headers nor the wait for a client. It also does much for each
request that the gateway has no use for, such as a timer and WebSocket checks, which is left out here.
"""

import asyncio
import logging
import math
import socket
import struct
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from regleta.app.gc_tuning import LARGE_REQUEST, Collector
from regleta.system import file_limit
from regleta.transports.http import HEADERS, LAST_ADMITTED, refusal
from regleta.transports.messages import ARRIVED

MAX_HEADER_BYTES = 64 * 1024
MAX_PIPELINED = 128
STALL_TIMEOUT = 62.0
"""Longer than the wait for a body, which ends in a 408, and than a load balancer's usual 60 s."""

_CHECKS_PER_TIMEOUT = 32
_LINGER = 2
_FEWEST_RESERVED = 64
_WARN_EVERY = 10
_JSON_HEAD = STATUS_LINE[200] + b"%bcontent-length: %d\r\ncontent-type: application/json\r\n\r\n"

logger = logging.getLogger(__name__)


class Connections:
    """What the connections of one process share."""

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self._open: set[Connection] = set()
        self._surplus: dict[Connection, None] = {}
        self._warned = -math.inf

    def admit(self, connection: "Connection", descriptor: int) -> bool:
        """Whether it may be served. The last files are reserved for calls in flight, the store and /health.

        A new file gets the lowest free number, so its number says how many are open at least.
        """
        self._open.add(connection)
        limit = file_limit()
        reserved = min(max(limit // 8, _FEWEST_RESERVED), limit // 2)
        if descriptor < limit - reserved:
            return True
        if time.monotonic() - self._warned > _WARN_EVERY:
            self._warned = time.monotonic()
            logger.error(
                "Refusing new connections with 503: %d of the %d files that it may open are in use. "
                "Raise the hard limit (ulimit -Hn, or LimitNOFILE under systemd), or add workers.",
                descriptor,
                limit,
            )
        # A few may stay to say what they want, which may be /health. The oldest makes way.
        self._surplus[connection] = None
        if len(self._surplus) > reserved // 4:
            del self._surplus[oldest := next(iter(self._surplus))]
            oldest.evict()
        return False

    def forget(self, connection: "Connection") -> None:
        self._open.discard(connection)
        self._surplus.pop(connection, None)

    async def drop_stalled(self) -> None:
        """It counts checks and not seconds, so that no client is blamed for a pause of the gateway's."""
        while True:
            await asyncio.sleep(STALL_TIMEOUT / _CHECKS_PER_TIMEOUT)
            for connection in list(self._open):
                connection.drop_if_stalled()


class Connection(HttpToolsProtocol):
    def __init__(self, shared: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._shared = shared
        self._admitted = True
        self._refused = False
        self._header_room = MAX_HEADER_BYTES
        self._pipelined_after: deque[RequestResponseCycle] | None = None
        self._received = self._reported = self._delivered = 0
        # How many checks have found the request unfinished, its body silent, and the response unread.
        self._unfinished = self._silent = self._unread = 0
        self._idle: int | None = None
        """How many have found it between requests. None once the client has sent anything more."""
        self._last_admitted: dict[Any, Any] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._output = _Output(transport)
        self.transport = cast(asyncio.Transport, self._output)
        self._admitted = self._shared.admit(self, self._output.socket.fileno())

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.forget(self)
        self._disconnect_requests()
        self._report_traffic()
        self._last_admitted.clear()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._idle = None
        # The parser holds a header back until it is whole, so it is fed no more than may still be headers.
        # The end of the headers, and each piece of a body, makes new room.
        while data and not self._refused:
            part, data = data[: self._header_room], data[self._header_room :]
            self._header_room -= len(part)
            super().data_received(part)
            if not self._header_room:
                self._refuse_headers()
            elif data and self.transport.is_closing():
                return

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        self._header_room = MAX_HEADER_BYTES
        if len(self.pipeline) >= MAX_PIPELINED:
            self._refuse(429, f"At most {MAX_PIPELINED} requests may wait on one connection.")
        elif not self._admitted and self.url.partition(b"?")[0] != b"/health":
            self._refuse_surplus()
        if self._refused:
            return
        previous, self.cycle = self.cycle, self._new_cycle()
        self.headers = []  # Or trailers would join the headers, after those were checked.
        if previous is None or previous.response_complete:
            self._start_asgi_task(self.cycle, self.app)
        else:
            self.flow.pause_reading()
            self.pipeline.appendleft((self.cycle, self.app))
            self._pipelined_after = self._pipelined_after or deque(maxlen=MAX_PIPELINED)
            self._pipelined_after.append(previous)

    def on_body(self, body: bytes) -> None:
        self._header_room, self._silent = MAX_HEADER_BYTES, 0
        self._received += len(body)
        if not (self._refused or (cycle := self.cycle).response_complete):
            cycle.body += body
            cycle.message_event.set()
            if len(cycle.body) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()

    def on_message_complete(self) -> None:
        self._header_room, self._silent, self._unfinished = MAX_HEADER_BYTES, 0, 0
        # Trailers begin in the middle of a part, where the count of room misses their start.
        if self.headers and _size_of(self.headers) > MAX_HEADER_BYTES:
            self._refuse_headers()
        if not self._refused:
            cycle = self.cycle
            cycle.more_body, cycle.scope[ARRIVED] = False, True  # type: ignore[literal-required]
            cycle.message_event.set()
            if cycle.response_complete:
                self._idle = 0

    def on_response_complete(self) -> None:
        self._report_traffic()
        if self.transport.is_closing():
            return
        self.flow.resume_reading()
        if self.pipeline:
            self._start_asgi_task(*self.pipeline.pop())
        elif not self.cycle.more_body:
            self._idle = 0

    def evict(self) -> None:
        self._refuse_surplus()
        self.transport.close()

    def drop_if_stalled(self) -> None:
        """A call may take long and a stream may be quiet: only the wait for the client counts."""
        cycle, delivered = self.cycle, self._delivered
        if delivered < self._output.written:
            self._delivered = self._output.delivered()
        self._unread = self._unread + 1 if delivered == self._delivered < self._output.written else 0
        if self._delivered < self._output.written:
            checks = self._unread
        elif cycle and not cycle.response_complete:
            if cycle.more_body and not self.flow.read_paused:
                self._unfinished += 1
                self._silent += 1
            checks = self._silent
        elif self._idle is not None:
            if self._idle * STALL_TIMEOUT / _CHECKS_PER_TIMEOUT >= self.timeout_keep_alive:
                self.transport.close()
            self._idle += 1
            return
        else:
            checks = self._unfinished = self._unfinished + 1
        if checks > _CHECKS_PER_TIMEOUT:
            logger.debug("Dropped the connection from %s, which has stalled.", self.client)
            self._output.reset() if self._unread else self.transport.close()

    def _new_cycle(self) -> "_Cycle":
        parser, url = self.parser, httptools.parse_url(self.url)
        scope: Any = self.scope
        scope["method"] = parser.get_method().decode("ascii")
        scope["http_version"] = version = parser.get_http_version()
        scope["path"] = unquote(url.path.decode("ascii"))
        scope["raw_path"] = url.path
        scope["query_string"] = url.query or b""
        scope[HEADERS] = headers = dict(self.headers)
        scope[LAST_ADMITTED] = self._last_admitted
        return _Cycle(
            scope,
            self.transport,
            self.flow,
            self.logger,
            self.access_logger,
            access_log=False,
            default_headers=self.server_state.default_headers,
            message_event=asyncio.Event(),
            expect_100_continue=headers.get(b"expect", b"").lower() == b"100-continue",
            keep_alive=self._admitted and version != "1.0" and parser.should_keep_alive(),
            on_response=self.on_response_complete,
        )

    def _refuse_headers(self) -> None:
        self._refuse(431, f"The request's URL and headers are larger than {MAX_HEADER_BYTES // 1024} kB.")

    def _refuse_surplus(self) -> None:
        self._refuse(
            503, "The gateway has too many open connections. Try again shortly.", {"Retry-After": "5"}
        )

    def _refuse(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        refused, self._refused = self._refused, True
        if refused or self.transport.is_closing():
            return
        cycle = self.cycle
        self._disconnect_requests()
        # It must not be taken for a part of another response, or for the answer to an earlier request.
        is_next = not cycle or (not cycle.response_started if cycle.more_body else cycle.response_complete)
        if is_next and not self.pipeline:
            response = refusal(status, message, {"Connection": "close", **(headers or {})})
            head = _header_lines(*response.raw_headers)
            self.transport.write(STATUS_LINE[status] + head + b"\r\n" + response.body)
        # Closing on a client that is still sending would reset it before it had read the refusal.
        self._output.write_eof()
        self.flow.resume_reading()
        self.loop.call_later(_LINGER, self.transport.close)

    def _disconnect_requests(self) -> None:
        """uvicorn tells only the last request, though one before it may be the one that is running."""
        for cycle in (*(self._pipelined_after or ()), self.cycle):
            if cycle and not cycle.response_complete:
                cycle.disconnected, cycle.waiting_for_100_continue = True, False
                cycle.message_event.set()

    def _report_traffic(self) -> None:
        traffic = self._received + self._output.written
        if traffic - self._reported >= LARGE_REQUEST:
            self._shared.collector.request_ended(traffic - self._reported)
        self._reported = traffic


def _size_of(headers: Iterable[tuple[bytes, bytes]]) -> int:
    return sum(len(name) + len(b": \r\n") + len(value) for name, value in headers)


@lru_cache(maxsize=1)
def _header_lines(*headers: tuple[bytes, bytes]) -> bytes:
    """Nearly always those of the date, which changes once a second."""
    return b"".join(b"%b: %b\r\n" % pair for pair in headers)


class _Cycle(RequestResponseCycle):
    async def send(self, message: Any) -> None:
        """The head of a plain JSON answer is known, so it needs none of uvicorn's checks."""
        match message.get("headers"):
            case [(b"content-length", length), (b"content-type", b"application/json")] if (
                message.get("status") == 200
                and self.keep_alive
                and self.scope["method"] == "POST"
                and not (self.response_started or self.disconnected)
            ):
                self.response_started, self.waiting_for_100_continue = True, False
                self.expected_content_length, self.chunked_encoding = int(length), False
                usual = _header_lines(*self.default_headers)
                cast("_Output", self.transport).hold(_JSON_HEAD % (usual, self.expected_content_length))
            case _:
                await RequestResponseCycle.send(self, message)


class _Output:
    """A transport that knows how much of its output has arrived, and sends a head together with its body.

    uvicorn writes those apart, which costs a second system call and a second packet, and wakes the client
    twice. So a head is held until the next write, or until the event loop's next turn.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._soon = asyncio.get_running_loop().call_soon
        self._held = b""
        self.is_closing = transport.is_closing
        self.socket: socket.socket = transport.get_extra_info("socket")
        self.written = 0

    def write(self, data: bytes) -> None:
        self.written += len(data)
        if self._held or not data.startswith(b"HTTP/1.1 "):
            held, self._held = self._held, b""
            self._transport.write(held + data)
        else:
            self._held = data
            self._soon(self._flush)

    def hold(self, head: bytes) -> None:
        """For a head whose body is sure to follow."""
        self.written += len(head)
        self._held += head

    def write_eof(self) -> None:
        self._flush()
        with suppress(OSError):
            self._transport.write_eof()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def reset(self) -> None:
        """Closes at once, and has the kernel discard what it holds too."""
        with suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._transport.abort()

    def delivered(self) -> int:
        return self.written - self._transport.get_write_buffer_size() - _unacknowledged(self.socket.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self) -> None:
        if self._held and not self.is_closing():
            self.write(b"")


def _unacknowledged(descriptor: int) -> int:
    """The kernel holds megabytes and takes more in large steps, which hides a slow reader's progress."""
    if sys.platform == "linux":
        import fcntl
        import termios

        with suppress(OSError, ValueError):
            return int.from_bytes(fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    return 0
