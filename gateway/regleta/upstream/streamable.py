"""Streamable HTTP. Each request has a response stream of its own; an older server has a shared one too."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

import anyio
import pydantic_core

from regleta.tasks import background
from regleta.upstream import trace_context
from regleta.upstream.duplex import InFlight, SharedStreamTransport
from regleta.upstream.http_client import HttpClient, Response
from regleta.upstream.sse import Events
from regleta.upstream.transport import (
    TOO_LARGE,
    Headers,
    Message,
    NotRun,
    Refused,
    TransportError,
    decode,
    is_response,
)

_SESSION = "mcp-session-id"
_VERSION = "mcp-protocol-version"
_POST = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
# The protocol says 404, but servers on the TypeScript and Go SDKs answer 400 with one of these.
_FORGOTTEN = re.compile(
    rb'(^|")(Bad Request: )?(No valid session ID provided|Server not initialized|Invalid session ID)\s*("|$)'
)
_LONGEST_RETRY = 10
_RESUME_TRIES = 3


@dataclass
class _ResumePoint:
    """Where a stream that closes early can be taken up again."""

    event_id: str = ""
    retry: float = 1


class StreamableTransport(SharedStreamTransport):
    routes_by_headers = True

    def __init__(self, on_notification: Callable[[Message], None], http: HttpClient) -> None:
        super().__init__(on_notification)
        self._http = http
        self._session_headers: dict[str, str] = {}
        self._forgotten = False
        self._listening: asyncio.Task[None] | None = None

    def exchange(
        self, request: Message, headers: Headers, agent: str | None
    ) -> AsyncGenerator[Message, None]:
        self.owes_answer |= agent is not None
        # With no session, what comes on the shared stream may be meant for any client of the server.
        if _SESSION in self._session_headers and self._listening and not self._listening.done():
            return self._on_both_streams(request, headers, agent)
        return self._on_own_stream(request, headers, agent)

    async def _on_both_streams(
        self, request: Message, headers: Headers, agent: str | None
    ) -> AsyncGenerator[Message, None]:
        in_flight = self._begin(request, agent)
        reading = asyncio.create_task(self._read_into(in_flight, request, headers))
        try:
            while True:
                yield await in_flight.next_message()
        finally:
            if self._abandon(request):
                reading.cancel()

    async def _read_into(self, in_flight: InFlight, request: Message, headers: Headers) -> None:
        try:
            async with aclosing(self._on_own_stream(request, headers, in_flight.agent)) as messages:
                while not is_response(message := await anext(messages)):
                    await in_flight.hand_over(message)  # No faster than the caller reads.
            del self._in_flight[request["id"]]
            in_flight.put(message)
        except Exception as error:
            if isinstance(error, NotRun | Refused):  # It is not at work, so it will ask nothing.
                self._in_flight.pop(request["id"], None)
            in_flight.put(error)

    async def _on_own_stream(
        self, request: Message, headers: Headers, agent: str | None
    ) -> AsyncGenerator[Message, None]:
        answered = False
        try:
            if self.lost.done():
                raise NotRun(self.lost.result())
            in_session = _SESSION in self._session_headers
            response = await self._post(request, headers)
            if not response.is_event_stream:
                message = await self._sole_message(response, in_session=in_session)
                answered = True
                self._answered()
                yield message
                return
            position = _ResumePoint()
            while True:
                failure = TransportError("It ended the stream before it answered.")
                try:
                    async with aclosing(self._streamed(response, position, for_a_request=True)) as messages:
                        async for message, _ in messages:
                            answered = is_response(message)
                            yield message
                except TransportError as error:
                    failure = error
                # The 2026 protocol, whose requests name their version, has no resuming.
                resumable = position.event_id and _VERSION not in headers and str(failure) != TOO_LARGE
                if not (resumable and (resumed := await self._resume(position))):
                    raise failure
                response = resumed
        finally:
            self.owes_answer |= agent is not None and not answered
            # With no session the closed connection is the cancellation, and our ids would mean nothing.
            if not answered and _SESSION in self._session_headers:
                self.cancel(request)

    async def send(self, message: Message) -> None:
        async with aclosing(await self._post(message, {})) as response:
            if not response.is_event_stream:
                await response.body()

    def handshake_done(self, version: str) -> None:
        self._session_headers[_VERSION] = version
        self._listening = background(self._listen())

    async def aclose(self) -> None:
        if self._listening:
            self._listening.cancel()
        if _SESSION in self._session_headers and not self._forgotten:
            with anyio.move_on_after(1), suppress(TransportError):
                await (await self._http.request("DELETE", self._http.url, self._session_headers)).aclose()
        self.mark_lost("The gateway closed the connection.")

    async def _post(self, message: Message, headers: Headers) -> Response:
        traced = trace_context.in_meta(message.get("params") or {})
        headers = {**_POST, **self._session_headers, **traced, **headers}
        response = await self._http.request("POST", self._http.url, headers, pydantic_core.to_json(message))
        if message.get("method") == "initialize" and (session := response.headers.get(_SESSION.encode())):
            self._session_headers[_SESSION] = session.decode(errors="replace")
        return response

    async def _get(self, position: _ResumePoint) -> Response:
        headers = {"accept": "text/event-stream", **self._session_headers}
        if position.event_id:
            headers["last-event-id"] = position.event_id
        return await self._http.request("GET", self._http.url, headers)

    async def _streamed(
        self, response: Response, position: _ResumePoint, *, for_a_request: bool
    ) -> AsyncGenerator[tuple[Message, int], None]:
        """Each message, with its size."""
        async with aclosing(response):
            async for event in Events(response):
                if event.kind == b"endpoint" and _VERSION not in self._session_headers:
                    raise TransportError("It speaks HTTP+SSE. Check the mount's transport.")
                position.event_id = event.id or position.event_id
                if event.retry_ms:
                    position.retry = min(event.retry_ms / 1000, _LONGEST_RETRY)
                message = decode(event.data) if event.kind == b"message" and event.data else None
                if message and is_response(message) and for_a_request:
                    self._answered()
                    await response.drain()
                else:
                    await self.throttle(len(event.data))
                if message:
                    self.received += 1
                    yield message, len(event.data)

    async def _sole_message(self, response: Response, *, in_session: bool) -> Message:
        try:
            status, body = response.status, await response.body()
        finally:
            await response.aclose()
        forgotten = status == 404 or (status == 400 and _FORGOTTEN.search(body))
        if forgotten and in_session:
            self._forgotten = True
            raise NotRun("It forgot the session.")
        if status < 400 or status == 429:
            self.received += 1
        message = decode(body)
        if message and is_response(message) and _answers_the_request(message, status):
            return message
        if status == 200:
            raise TransportError("Its answer is not MCP. Check the mount's url.")
        raise (Refused if status in (401, 403, 429) else TransportError)(response.describe_status())

    async def _resume(self, position: _ResumePoint) -> Response | None:
        """Ask for the rest of a stream that ended or broke before the response."""
        for _ in range(_RESUME_TRIES):
            await asyncio.sleep(position.retry)
            # Not NotRun, whatever happens: the request itself did arrive.
            with suppress(TransportError):
                response = await self._get(position)
                if response.is_event_stream:
                    return response
                await response.aclose()
                # 409 comes from a server that has yet to notice the break.
                if response.status < 500 and response.status not in (409, 429):
                    break
        return None

    async def _listen(self) -> None:
        """The stream on which an older server sends what it ties to no request."""
        position = _ResumePoint()
        worked = False
        while True:
            try:
                response = await self._get(position)
                if response.is_event_stream:
                    worked = True
                    async with aclosing(self._streamed(response, position, for_a_request=False)) as messages:
                        async for message, size in messages:
                            if not is_response(message):
                                self._route(message, size)
                elif worked:  # The refusal may say that the session is forgotten, or the event.
                    if response.status == 400:
                        position.event_id = ""
                    await self._sole_message(response, in_session=_SESSION in self._session_headers)
                else:
                    await response.aclose()
                    return
            except NotRun as error:
                self.mark_lost(str(error))
                return
            except TransportError:
                pass
            await asyncio.sleep(position.retry)


def _answers_the_request(message: Message, status: int) -> bool:
    if status in (401, 403):
        return message.get("id") is not None  # With no id it is about the mount's credentials.
    return status == 200 or "jsonrpc" in message
