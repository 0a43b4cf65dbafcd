"""One connection of the direct HTTP client. It carries one request at a time, parsed by httptools."""

import asyncio
import re
import select
import sys
from collections.abc import Callable
from typing import cast

import httptools
import httpx2

from regleta.errors import reason
from regleta.upstream.http_client import Response, broken

_MAX_UNREAD_BYTES = 256 * 1024

_HEAD_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"^content-length:(.*)\n", re.IGNORECASE | re.MULTILINE)
_SECOND_LENGTH = re.compile(rb"\ncontent-length:(?:[^\n]*,|.*\ncontent-length:)", re.DOTALL)

MAX_HEAD_BYTES = 100 * 1024


class DirectResponse(Response):
    """A response that its connection fills in, no faster than it is read."""

    def __init__(self, url: httpx2.URL, transport: asyncio.Transport) -> None:
        self.url = url
        self.status = 0
        self.headers = {}
        self.cookies: list[bytes] = []
        self._transport: asyncio.Transport | None = transport  # Until the end: then it may be another's.
        self._unread = bytearray()
        self._failure: str | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def read(self) -> bytes:
        while not self._unread and (self._transport or self._failure):
            await self.more()
        part = bytes(self._unread)
        self._unread.clear()
        if self._transport and len(part) > _MAX_UNREAD_BYTES:
            self._transport.resume_reading()
        self.all_read = not (self._transport or self._failure)
        return part

    async def aclose(self) -> None:
        if self._transport:
            self._transport.abort()

    def add(self, part: bytes) -> None:
        self._unread += part
        if self._transport and len(self._unread) > _MAX_UNREAD_BYTES:
            self._transport.pause_reading()

    def end(self, failure: str | None = None) -> None:
        if self._transport and not failure and len(self._unread) > _MAX_UNREAD_BYTES:
            self._transport.resume_reading()
        self._transport, self._failure = None, failure
        self._wake()

    def notify_progress(self) -> None:
        """More has arrived, but not the end."""
        # Servers write the head and the body apart, and a part of JSON is not worth waking the reader.
        is_json = self.status == 200 and self.headers.get(b"content-type", b"").startswith(
            b"application/json"
        )
        if not is_json or len(self._unread) > _MAX_UNREAD_BYTES:
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def more(self) -> asyncio.Future[None]:
        """Done once there may be more to see."""
        if self._failure:
            raise broken(self.url, self._failure)
        self._waiter = asyncio.Future()
        return self._waiter


class HeadBuffer:
    """Holds a head back until it is whole, to fix a repeated Content-Length, which the parser refuses."""

    def __init__(self) -> None:
        self._held = bytearray()

    def take(self, data: bytes) -> tuple[bytes, bytes]:
        """A head and what follows it, or nothing until it is whole."""
        if not self._held and data.startswith(b"HTTP/") and (end := _HEAD_END.search(data)):
            return _with_one_length(data[: end.end()]), data[end.end() :]
        searched = max(len(self._held) - 2, 0)
        self._held += data if self._held else data.lstrip(b"\r\n")
        if not b"HTTP/".startswith(self._held[:5]):
            cut = len(self._held)  # The parser says at once what is wrong with it.
        elif end := _HEAD_END.search(self._held, searched):
            cut = end.end()
        else:
            return b"", b""
        whole, self._held = bytes(self._held), bytearray()
        return _with_one_length(whole[:cut]), whole[cut:]


def _with_one_length(head: bytes) -> bytes:
    """A proxy may add its own. Lengths that disagree stay, for the parser to refuse."""
    if not _SECOND_LENGTH.search(head.lower()):
        return head
    lengths = [length.strip() for length in b",".join(_LENGTH.findall(head)).split(b",")]
    if len(set(lengths)) > 1:
        return head
    status, _, fields = _LENGTH.sub(b"", head).partition(b"\n")
    return b"%b\ncontent-length: %b\r\n%b" % (status, lengths[0], fields)


class Connection(asyncio.Protocol):
    """The transport calls its first three methods, and the parser those that begin with `on_`."""

    def __init__(self, on_idle: Callable[["Connection"], None], on_lost: Callable[["Connection"], None]):
        self._on_idle = on_idle
        self._on_lost = on_lost
        self._parser = httptools.HttpResponseParser(self)
        # What browsers, curl and httpx2 take. A connection leads to one server, so nobody is smuggled past.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._heads = HeadBuffer()
        self._response: DirectResponse | None = None
        self._bytes_without_body = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        if sys.platform != "win32":
            self._socket_watch = select.poll()
            self._socket_watch.register(transport.get_extra_info("socket"), select.POLLIN)

    def data_received(self, data: bytes) -> None:
        self._bytes_without_body += len(data)
        try:
            while data and self._response and not self._response.status:
                head, data = self._heads.take(data)
                self._parser.feed_data(head)
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            self.close(f"Its answer is not valid HTTP: {error}.")
        except httptools.HttpParserUpgrade:
            self.close("Its answer is not valid HTTP: it switches protocols.")
        if self._response is None:
            return
        if self._bytes_without_body > MAX_HEAD_BYTES:
            self.close(f"Its headers are larger than {MAX_HEAD_BYTES // 1024} kB.")
        else:
            self._response.notify_progress()

    def connection_lost(self, error: Exception | None) -> None:
        if self._response and not error and _ends_with_the_connection(self._response):
            self._response.end()
        elif self._response:
            self._response.end(reason(error) if error else "It hung up before the end of its answer.")
        self._response = None
        del self._parser  # It refers back to this object, which would wait for the garbage collector.
        self._on_lost(self)

    def is_closed(self) -> bool:
        return self._transport.is_closing()

    def is_usable(self) -> bool:
        # A busy loop may not yet have seen that the server has hung up.
        return not (self.is_closed() or (sys.platform != "win32" and self._socket_watch.poll(0)))

    def send(self, url: httpx2.URL, request: bytes) -> DirectResponse:
        self._bytes_without_body = 0
        response = self._response = DirectResponse(url, self._transport)
        self._transport.write(request)
        return response

    def close(self, why: str = "The gateway closed it.") -> None:
        if self._response:
            self._response.end(why)
            self._response = None
        self._transport.abort()

    def on_message_begin(self) -> None:
        if self._response is None:
            self.close()  # What nobody asked for must not pass for the next request's answer.

    def on_header(self, name: bytes, value: bytes) -> None:
        if (response := self._response) and not response.status:
            name = name.lower()
            response.headers[name] = value.rstrip()
            if name == b"set-cookie":
                response.cookies.append(value)

    def on_headers_complete(self) -> None:
        if self._response and (status := self._parser.get_status_code()) >= 200:
            self._response.status = status
        elif self._response:
            self._response.headers.clear()

    def on_body(self, part: bytes) -> None:
        self._bytes_without_body = 0
        if self._response:
            self._response.add(part)

    def on_message_complete(self) -> None:
        if self._response and self._response.status:
            self._response.end()
            self._response = None
            # After an early answer, the rest of the request would run into the next one.
            if self._parser.should_keep_alive() and not self._transport.get_write_buffer_size():
                self._on_idle(self)
            else:
                self.close()


def _ends_with_the_connection(response: DirectResponse) -> bool:
    return bool(response.status) and response.headers.keys().isdisjoint(
        (b"content-length", b"transfer-encoding")
    )
