"""The HTTP+SSE transport of 2024-11-05: one stream from the server, and a POST for each message to it."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

import httpx2
import pydantic_core

from regleta.mounts import trace_context
from regleta.mounts.upstream.duplex import DuplexLink
from regleta.mounts.upstream.link import Link, LinkError, Message, NotRun, Refused, background, decode
from regleta.mounts.upstream.web import as_link_errors, describe_status, events_of, is_event_stream
from regleta.sdk import SERVER_URL_EXTENSION


class _SSELink(DuplexLink):
    def __init__(
        self, on_news: Callable[[Message], None], http: httpx2.AsyncClient, url: str, endpoint: httpx2.URL
    ) -> None:
        super().__init__(on_news)
        self._http = http
        self._url = url
        self._endpoint = endpoint

    async def send(self, message: Message) -> None:
        traced = trace_context.in_meta(message.get("params") or {})
        with as_link_errors(self._endpoint):
            response = await self._http.post(
                self._endpoint,
                content=pydantic_core.to_json(message),
                headers={"content-type": "application/json", **traced},
                extensions={SERVER_URL_EXTENSION: self._url},
            )
        if not response.is_success:
            # A 404 is a forgotten session. After a 5xx there is no knowing what the server did.
            failures = {404: NotRun, 401: Refused, 403: Refused, 429: Refused}
            raise failures.get(response.status_code, LinkError)(describe_status(response))

    async def read(self, events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
        try:
            with as_link_errors(self._endpoint):
                async for event in events:
                    if event.event == "message" and (message := decode(event.data)):
                        self.receive(message)
        except LinkError as error:
            self.lose(str(error))
        self.lose("It ended its event stream.")


@asynccontextmanager
async def open_sse(
    http: httpx2.AsyncClient, url: str, on_news: Callable[[Message], None]
) -> AsyncIterator[Link]:
    with as_link_errors(httpx2.URL(url)):
        request = http.build_request("GET", url, headers={"accept": "text/event-stream"})
        async with aclosing(await http.send(request, stream=True)) as response:
            if not is_event_stream(response):
                raise LinkError(describe_status(response))
            events = events_of(response)
            endpoint = await anext((event.data async for event in events if event.event == "endpoint"), None)
            if endpoint is None:
                raise LinkError("It named no endpoint. Check the mount's url and transport.")
            link = _SSELink(on_news, http, url, response.url.join(endpoint))
            reader = background(link.read(events))
            try:
                yield link
            finally:
                link.lose("The gateway closed the connection.")
                reader.cancel()
