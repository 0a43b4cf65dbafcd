"""The HTTP+SSE transport of 2024-11-05: one stream from the server, and a POST for each message to it."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

import httpx2
import pydantic_core

from regleta.mounts import trace_context
from regleta.tasks import background
from regleta.upstream.duplex import DuplexLink
from regleta.upstream.transport import Link, LinkError, Message, NotRun, Refused, decode
from regleta.upstream.web.client import Client
from regleta.upstream.web.events import Events


class _SSELink(DuplexLink):
    def __init__(self, on_news: Callable[[Message], None], http: Client, endpoint: httpx2.URL) -> None:
        super().__init__(on_news)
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
            raise failures.get(response.status, LinkError)(response.describe_status())

    async def read(self, events: Events) -> None:
        try:
            async for event in events:
                if event.kind == b"message" and (message := decode(event.data)):
                    await self.receive(message, len(event.data))
                else:
                    await self.pace(len(event.data))
        except LinkError as error:
            self.lose(str(error))
        self.lose("It ended its event stream.")


@asynccontextmanager
async def open_sse(http: Client, on_news: Callable[[Message], None]) -> AsyncIterator[Link]:
    async with aclosing(await http.request("GET", http.url, {"accept": "text/event-stream"})) as response:
        if not response.is_event_stream:
            raise LinkError(response.describe_status())
        events = Events(response)
        endpoint = await anext((event.data async for event in events if event.kind == b"endpoint"), None)
        if endpoint is None:
            raise LinkError("It named no endpoint. Check the mount's url and transport.")
        link = _SSELink(on_news, http, response.resolve(endpoint))
        reader = background(link.read(events))
        try:
            yield link
        finally:
            link.lose("The gateway closed the connection.")
            reader.cancel()
