"""The client on httpx2, for a mount with OAuth, a proxy or compression."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import httpx2

from regleta.errors import reason
from regleta.mounts.upstream.link import Headers
from regleta.mounts.upstream.web.client import (
    CONNECT_TIMEOUT,
    KEEP_ALIVE,
    MAX_REDIRECTS,
    Client,
    Response,
    broken,
    unreachable,
)
from regleta.sdk import SERVER_URL_EXTENSION
from regleta.settings.mounts import OAuthConfig


class GeneralClient(Client):
    def __init__(
        self, url: httpx2.URL, headers: httpx2.Headers, oauth: OAuthConfig | None, *, trust_env: bool
    ) -> None:
        self.url = url
        new_client: Callable[..., httpx2.AsyncClient] = httpx2.AsyncClient
        if oauth:
            from regleta.mounts.upstream.web.oauth import OAuthClient  # It is slow to import.

            new_client = partial(OAuthClient, str(url), oauth)
        self._http = new_client(
            headers=headers,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=32, keepalive_expiry=KEEP_ALIVE
            ),
            follow_redirects=True,
            max_redirects=MAX_REDIRECTS,
            event_hooks={"request": [self._stay_on_the_origin]},
            trust_env=trust_env,
        )

    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        request = self._http.build_request(
            method, url, headers=headers, content=body, extensions={SERVER_URL_EXTENSION: str(self.url)}
        )
        with _as_link_errors(self.url):
            return _Response(await self._http.send(request, stream=True))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _stay_on_the_origin(self, request: httpx2.Request) -> None:
        self._check_origin(request.url)


class _Response(Response):
    def __init__(self, response: httpx2.Response) -> None:
        self.url = response.url
        self.status = response.status_code
        self.headers = {name.lower(): value for name, value in response.headers.raw}
        self._response = response
        self._parts = response.aiter_bytes()

    async def read(self) -> bytes:
        with _as_link_errors(self.url):
            part = await anext(self._parts, b"")
        self.all_read = not part
        return part

    async def aclose(self) -> None:
        await self._response.aclose()


@contextmanager
def _as_link_errors(url: httpx2.URL) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise unreachable(url, error) from None
    except httpx2.HTTPError as error:
        raise broken(url, reason(error)) from None
