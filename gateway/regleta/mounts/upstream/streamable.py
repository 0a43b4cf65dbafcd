"""Streamable HTTP. Each request has a response stream of its own, so whose a message is is never in doubt."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

import anyio
import httpx2
import pydantic_core

from regleta.mounts import trace_context
from regleta.mounts.upstream.link import (
    Headers,
    Link,
    LinkError,
    Message,
    NotRun,
    Refused,
    background,
    decode,
    is_response,
)
from regleta.mounts.upstream.web import as_link_errors, body_of, describe_status, events_of, is_event_stream

_SESSION = "mcp-session-id"
_POST = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
# The protocol says 404, but servers on the TypeScript and Go SDKs answer 400 with one of these.
_FORGOTTEN = re.compile(
    rb'(^|")(Bad Request: )?(No valid session ID provided|Server not initialized|Invalid session ID)\s*("|$)'
)
_LONGEST_RETRY = 10


@dataclass
class _Position:
    """Where a stream that closes early can be taken up again."""

    event_id: str = ""
    retry: float = 1


class _StreamableLink(Link):
    def __init__(self, on_news: Callable[[Message], None], http: httpx2.AsyncClient, url: str) -> None:
        super().__init__(on_news)
        self._http = http
        self._url = httpx2.URL(url)
        self._session_headers: dict[str, str] = {}
        self._forgotten = False
        self._listening: asyncio.Task[None] | None = None

    async def exchange(
        self, request: Message, headers: Headers, agent: str | None
    ) -> AsyncGenerator[Message, None]:
        answered = False
        position = _Position()
        try:
            if self.lost.done():
                raise NotRun(self.lost.result())
            with as_link_errors(self._url):
                response = await self._post(request, headers)
            while True:
                async with aclosing(self._messages(response, position)) as messages:
                    async for message in messages:
                        answered = is_response(message)
                        yield message
                response = await self._resume(position)
        finally:
            # With no session the closed connection is the cancellation, and our ids would mean nothing.
            if not answered and _SESSION in self._session_headers:
                self.cancel(request)

    async def send(self, message: Message) -> None:
        with as_link_errors(self._url):
            response = await self._post(message, {})
            async with aclosing(response):
                if not is_event_stream(response):
                    await body_of(response)

    def handshake_done(self, version: str) -> None:
        self._session_headers["mcp-protocol-version"] = version
        self._listening = background(self._listen())

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        if _SESSION in self._session_headers and not self._forgotten:
            with anyio.move_on_after(1), suppress(LinkError), as_link_errors(self._url):
                await self._http.delete(self._url, headers=self._session_headers)
        self.lose("The gateway closed the connection.")

    async def _post(self, message: Message, headers: Headers) -> httpx2.Response:
        traced = trace_context.in_meta(message.get("params") or {})
        request = self._http.build_request(
            "POST",
            self._url,
            content=pydantic_core.to_json(message),
            headers={**_POST, **self._session_headers, **traced, **headers},
        )
        response = await self._http.send(request, stream=True)
        if message.get("method") == "initialize" and _SESSION in response.headers:
            self._session_headers[_SESSION] = response.headers[_SESSION]
        return response

    async def _get(self, position: _Position) -> httpx2.Response:
        headers = {"accept": "text/event-stream", **self._session_headers}
        if position.event_id:
            headers["last-event-id"] = position.event_id
        with as_link_errors(self._url):
            return await self._http.send(
                self._http.build_request("GET", self._url, headers=headers), stream=True
            )

    async def _messages(
        self, response: httpx2.Response, position: _Position
    ) -> AsyncGenerator[Message, None]:
        async with aclosing(response):
            with as_link_errors(self._url):
                if not is_event_stream(response):
                    yield self._sole_message(response, await body_of(response))
                    return
                events = events_of(response)
                async for event in events:
                    position.event_id = event.id
                    position.retry = min((event.retry or position.retry * 1000) / 1000, _LONGEST_RETRY)
                    if event.event == "message" and event.data and (message := decode(event.data)):
                        self.heard += 1
                        if is_response(message):
                            await _read_to_the_end(events)
                        yield message

    def _sole_message(self, response: httpx2.Response, body: bytes) -> Message:
        status = response.status_code
        forgotten = status == 404 or (status == 400 and _FORGOTTEN.search(body))
        if forgotten and _SESSION in response.request.headers:
            self._forgotten = True
            raise NotRun("It forgot the session.")
        if status < 400 or status == 429:
            self.heard += 1
        message = decode(body)
        if message and is_response(message) and _answers_the_request(message, status):
            return message
        if status == 200:
            raise LinkError("Its answer is not MCP. Check the mount's url.")
        raise (Refused if status in (401, 403, 429) else LinkError)(describe_status(response))

    async def _resume(self, position: _Position) -> httpx2.Response:
        """An older server may end a stream before the response, for the client to ask for the rest."""
        if position.event_id and self._listening:
            await asyncio.sleep(position.retry)
            # Not NotRun, whatever happens: the request itself did arrive.
            with suppress(LinkError):
                response = await self._get(position)
                if is_event_stream(response):
                    return response
                await response.aclose()
        raise LinkError("It ended the stream before it answered.")

    async def _listen(self) -> None:
        """The stream on which an older server sends what belongs to no request."""
        position = _Position()
        worked = False
        while True:
            try:
                response = await self._get(position)
                if not (worked or is_event_stream(response)):
                    await response.aclose()
                    return
                worked = True
                async with aclosing(self._messages(response, position)) as messages:
                    async for message in messages:
                        if not is_response(message):
                            self.unclaimed(message)
            except NotRun as error:
                self.lose(str(error))
                return
            except LinkError:
                pass
            await asyncio.sleep(position.retry)


def _answers_the_request(message: Message, status: int) -> bool:
    if status in (401, 403):
        return message.get("id") is not None  # With no id it is about the mount's credentials.
    return status == 200 or "jsonrpc" in message


async def _read_to_the_end(events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
    """Only a connection whose response was read whole can serve the next request."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(0.05):
            async for _ in events:
                pass


@asynccontextmanager
async def open_streamable(
    http: httpx2.AsyncClient, url: str, on_news: Callable[[Message], None]
) -> AsyncIterator[Link]:
    link = _StreamableLink(on_news, http, url)
    try:
        yield link
    finally:
        await link.close()
