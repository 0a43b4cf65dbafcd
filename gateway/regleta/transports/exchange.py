"""One stateless POST, answered as plain JSON unless there turns out to be something to stream.

The SDK's streaming mode costs twice the CPU of its JSON mode, and its JSON mode drops progress, log
messages and keep-alives, and misses hang-ups. So the SDK and the short cut always answer in JSON, and
this puts back what is dropped: the first notification turns the response into an event stream, whose last
event is their answer. A call that returns at once pays for one timer.
"""

import asyncio
from typing import Any

import anyio
import pydantic_core
from mcp import MCPError, types
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.calls import Result
from regleta.sdk import Params

KEEP_ALIVE = 15

_SCOPE_KEY = "regleta.exchange"
_WATCH_AFTER = 0.05
_REQUEST_CANCELLED = -32800
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


def exchange_of(request: Request | None) -> "Exchange | None":
    if request is None or _SCOPE_KEY not in request.scope:
        return None
    exchange: Exchange | None = request.scope[_SCOPE_KEY]
    if exchange is None:
        # The SDK may get here after a hang-up, and would run again a call whose outcome has been freed.
        raise MCPError(types.CONNECTION_CLOSED, "The request has ended.")
    return exchange


class Exchange:
    def __init__(self, receive: Receive, send: Send, serving: anyio.CancelScope, *, may_stream: bool) -> None:
        """`receive` has been read to the end of the body. A hang-up cancels `serving`."""
        self.outcome: Result | Exception | None = None
        """Set if the call has run already, and the SDK is only to word its answer."""
        self._receive = receive
        self._send = send
        self._may_stream = may_stream
        self._streaming = False
        self._answered = False
        self._serving = serving
        self._watcher: asyncio.Task[None] | None = None

    async def serve(self, app: ASGIApp, scope: Scope, replay: Receive) -> None:
        scope[_SCOPE_KEY] = self
        timer = asyncio.get_running_loop().call_later(_WATCH_AFTER, self._start_watching)
        try:
            await app(scope, replay, self._answer)
        finally:
            self._may_stream = False
            timer.cancel()
            if self._watcher:
                self._watcher.cancel()
            # Each leads back here, and a cycle would keep the request and its result until a collection.
            self.outcome = self._watcher = scope[_SCOPE_KEY] = None

    async def notify(self, method: str, params: Params | None) -> None:
        notification: dict[str, Any] = {"jsonrpc": "2.0", "method": method, "params": params or {}}
        await self._stream(_event(pydantic_core.to_json(notification)))

    async def end_unanswered(self, request_id: str | int, *, as_stream: bool) -> None:
        """A cancelled request should get no response, which only a stream can do without."""
        if self._answered:
            return
        headers: list[tuple[bytes, bytes]] = list(_STREAM_HEADERS)
        body = b""
        if not as_stream:
            error = {"code": _REQUEST_CANCELLED, "message": "The request was cancelled."}
            headers = [(b"content-type", b"application/json")]
            body = pydantic_core.to_json({"jsonrpc": "2.0", "id": request_id, "error": error})
        if not self._streaming:
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    async def _answer(self, message: Message) -> None:
        self._may_stream, self._answered = False, True
        if not self._streaming:
            await self._send(message)
        elif message["type"] == "http.response.body":
            await self._send({"type": "http.response.body", "body": _event(message["body"])})

    async def _stream(self, chunk: bytes) -> None:
        if not self._may_stream:
            return
        if not self._streaming:
            self._streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            with anyio.move_on_after(KEEP_ALIVE):
                if (await self._receive())["type"] == "http.disconnect":
                    # A finished response also reads as a disconnect, and by then there is nothing to cancel.
                    self._serving.cancel()
                    return
            # A proxy closes a connection that stays silent.
            await self._stream(b": ping\r\n\r\n")


def _event(json: bytes) -> bytes:
    return b"event: message\r\ndata: " + json + b"\r\n\r\n"
