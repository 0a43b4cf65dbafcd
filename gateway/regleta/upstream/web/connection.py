"""One HTTP/1.1 connection, which carries one request at a time."""

import asyncio
import select
import sys
from collections.abc import Callable
from typing import cast

import httptools
import httpx2

from regleta.errors import reason
from regleta.upstream.web.arriving import Arriving
from regleta.upstream.web.heads import Heads

MAX_HEAD_BYTES = 100 * 1024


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
        self._heads = Heads()
        self._response: Arriving | None = None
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
            self._response.went_on()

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

    def send(self, url: httpx2.URL, request: bytes) -> Arriving:
        self._bytes_without_body = 0
        response = self._response = Arriving(url, self._transport)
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


def _ends_with_the_connection(response: Arriving) -> bool:
    return bool(response.status) and response.headers.keys().isdisjoint(
        (b"content-length", b"transfer-encoding")
    )
