"""A response that its connection fills in, no faster than it is read."""

import asyncio

import httpx2

from regleta.upstream.web.client import Response, broken

_MAX_UNREAD_BYTES = 256 * 1024


class Arriving(Response):
    def __init__(self, url: httpx2.URL, transport: asyncio.Transport) -> None:
        self.url = url
        self.status = 0
        self.headers = {}
        self.cookies: list[bytes] = []
        self._transport: asyncio.Transport | None = transport  # Until the end: then it may be another's.
        self._unread = bytearray()
        self._failure: str | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def head(self) -> None:
        while not self.status:
            await self._more()

    async def read(self) -> bytes:
        while not self._unread and (self._transport or self._failure):
            await self._more()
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

    def went_on(self) -> None:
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

    def _more(self) -> asyncio.Future[None]:
        if self._failure:
            raise broken(self.url, self._failure)
        self._waiter = asyncio.Future()
        return self._waiter
