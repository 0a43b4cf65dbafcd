"""Server-sent events, as the HTML standard defines their stream."""

import codecs
from collections import deque
from typing import NamedTuple, Self

from regleta.upstream.transport import MAX_MESSAGE_BYTES, TOO_LARGE, LinkError
from regleta.upstream.web.client import Response

_LINE_ENDS = (b"\n", b"\r")


class Event(NamedTuple):
    kind: bytes
    data: bytes
    id: str
    """The last that the stream has given."""
    retry_ms: float | None


class Events:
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
            raise LinkError(TOO_LARGE)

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
