"""Redacts what a plugin's HTTP route answers."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.errors import CallFailed
from regleta.features.guard.redaction.json import FindAll, redact_fields
from regleta.features.guard.redaction.messages import is_text, media_type, redact_bytes

LARGEST_BODY = 64 * 1024 * 1024

# A part of a body, or a compressed one, cannot be searched.
_NOT_PASSED_ON = (b"range", b"accept-encoding")
_RECORD_ENDS = {"text/event-stream": (b"\n\n", b"\r\n\r\n", b"\r\r")}
_JSON_LINES = re.compile(r".*(ndjson|jsonl|json-seq)")

T = TypeVar("T")


class Scanner(Protocol):
    async def ready(self) -> object: ...

    async def run(self, data: Any, work: Callable[[FindAll], T]) -> T: ...


async def serve_redacted(scanner: Scanner, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    headers = [header for header in scope["headers"] if header[0] not in _NOT_PASSED_ON]
    try:
        await scanner.ready()
        await app({**scope, "headers": headers}, receive, _Response(scanner, send))
    except CallFailed as error:
        raise HTTPException(503, str(error)) from error


class _Response:
    """Holds back a text until it is whole, and a stream of events or JSON lines until a record is."""

    def __init__(self, scanner: Scanner, send: Send) -> None:
        self._scanner = scanner
        self._send = send
        self._start: Message | None = None
        self._headers = MutableHeaders()
        self._held = bytearray()
        self._is_text: bool | None = None

    def __call__(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            return self._begin(message)
        return self._body(message.get("body", b""), more=message.get("more_body", False))

    async def _begin(self, message: Message) -> None:
        fields = MutableHeaders(raw=list(message.get("headers", ()))).items()
        changed = await self._scanner.run(fields, partial(redact_fields, fields))
        for name, value in fields:
            self._headers.append(name, changed.get((name, value), value))
        self._start = message
        if "content-encoding" in self._headers and is_text(self._type):
            raise CallFailed("The answer was withheld, as it is compressed and so cannot be redacted.")
        if self._record_ends:
            del self._headers["content-length"]
            await self._pass_on(b"", more=True)

    async def _body(self, chunk: bytes, *, more: bool) -> None:
        if self._is_text is None:
            self._is_text = is_text(self._type, chunk)
        if not self._is_text:
            return await self._pass_on(chunk, more=more)
        searched = max(len(self._held) - 3, 0)
        self._held += chunk
        if len(self._held) > LARGEST_BODY:
            raise CallFailed(f"The answer was withheld, as at most {LARGEST_BODY >> 20} MB can be redacted.")
        ends = (at + len(end) for end in self._record_ends if (at := self._held.rfind(end, searched)) >= 0)
        whole = max(ends, default=0) if more else len(self._held)
        if more and not whole:
            return None
        text = bytes(self._held[:whole])
        del self._held[:whole]
        redacted = await self._scanner.run(text, partial(redact_bytes, text, self._type))
        if redacted != text and "content-length" in self._headers:
            self._headers["content-length"] = str(len(redacted))
        return await self._pass_on(redacted, more=more)

    async def _pass_on(self, body: bytes, *, more: bool) -> None:
        if start := self._start:
            self._start = None
            await self._send({**start, "headers": self._headers.raw})
        await self._send({"type": "http.response.body", "body": body, "more_body": more})

    @property
    def _type(self) -> str:
        return self._headers.get("content-type", "")

    @property
    def _record_ends(self) -> tuple[bytes, ...]:
        media = media_type(self._type)
        return (b"\n",) if _JSON_LINES.fullmatch(media) else _RECORD_ENDS.get(media, ())
