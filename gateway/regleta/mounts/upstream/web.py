"""The HTTP client of one mount, and what its failures mean. It carries nothing of a caller's."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial

import httpx2

from regleta import __version__
from regleta.errors import reason
from regleta.mounts.upstream.link import MAX_MESSAGE_BYTES, TOO_LARGE, LinkError, NotRun
from regleta.settings import MountConfig
from regleta.settings.model import is_loopback

_CONNECT_TIMEOUT = 10
# Less than the 5 s after which uvicorn and Node close an idle connection: a request that meets a closing
# one cannot be repeated, as it may have run.
_KEEP_ALIVE = 4


def build_client(config: MountConfig) -> httpx2.AsyncClient:
    url = httpx2.URL(config.url or "")

    async def stay_on_the_origin(request: httpx2.Request) -> None:
        # A redirect or an SSE endpoint would otherwise take the mount's credentials elsewhere.
        if (request.url.scheme, request.url.netloc) != (url.scheme, url.netloc):
            raise LinkError(f"It points to another origin, {request.url.scheme}://{request.url.host}.")

    new_client: Callable[..., httpx2.AsyncClient] = httpx2.AsyncClient
    if config.oauth:
        from regleta.mounts.upstream.oauth import OAuthClient  # It is slow to import, and seldom needed.

        new_client = partial(OAuthClient, str(url), config.oauth)
    headers = httpx2.Headers({"User-Agent": f"regleta/{__version__}"})
    headers.update(config.headers)
    return new_client(
        headers=headers,
        timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT),
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=32, keepalive_expiry=_KEEP_ALIVE
        ),
        follow_redirects=True,
        max_redirects=3,
        event_hooks={"request": [stay_on_the_origin]},
        trust_env=not is_loopback(url.host),
    )


@contextmanager
def as_link_errors(url: httpx2.URL) -> Iterator[None]:
    """Names only the host, since a URL's path or query may be the secret."""
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise NotRun(f"Cannot connect to {url.netloc.decode()}: {reason(error)}") from None
    except httpx2.HTTPError as error:
        raise LinkError(f"The connection to {url.netloc.decode()} broke: {reason(error)}") from None


def describe_status(response: httpx2.Response) -> str:
    hints = {
        401: " Check the mount's headers or oauth.",
        403: " Check the mount's headers or oauth.",
        404: " Check the mount's url.",
        405: " Check the mount's url and transport.",
    }
    status = response.status_code
    return f"It answered HTTP {status} {response.reason_phrase}.{hints.get(status, '')}"


def is_event_stream(response: httpx2.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").lower().startswith(
        "text/event-stream"
    )


def events_of(response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
    return aiter(httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES))


async def body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_MESSAGE_BYTES:
            raise LinkError(TOO_LARGE)
    return bytes(body)
