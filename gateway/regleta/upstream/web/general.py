"""What httpx2 does: the client of a mount with OAuth or a proxy, and unpacking compressed answers."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial

import httpx2

from regleta.errors import reason
from regleta.sdk import SERVER_URL_EXTENSION
from regleta.settings.tables import OAuthConfig
from regleta.upstream.transport import Headers
from regleta.upstream.web.client import (
    CONNECT_TIMEOUT,
    KEEP_ALIVE,
    MAX_REDIRECTS,
    Client,
    Response,
    broken,
    failed_as_a_get,
    unreachable,
)

_FIRST_METHOD = "regleta.first_method"


class GeneralClient(Client):
    def __init__(
        self, url: httpx2.URL, headers: httpx2.Headers, oauth: OAuthConfig | None, *, trust_env: bool
    ) -> None:
        self.url = url
        new_client: Callable[..., httpx2.AsyncClient] = httpx2.AsyncClient
        if oauth:
            from regleta.upstream.web.oauth import OAuthClient  # It is slow to import.

            new_client = partial(OAuthClient, str(url), oauth)
        self._http = new_client(
            headers=headers,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=32, keepalive_expiry=KEEP_ALIVE
            ),
            follow_redirects=True,
            max_redirects=MAX_REDIRECTS,
            event_hooks={"request": [self._stay_on_the_origin], "response": [_check_as_a_get]},
            trust_env=trust_env,
        )

    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        noted = {SERVER_URL_EXTENSION: str(self.url), _FIRST_METHOD: method}
        request = self._http.build_request(method, url, headers=headers, content=body, extensions=noted)
        with _as_link_errors(self.url):
            return _Response(await self._http.send(request, stream=True))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _stay_on_the_origin(self, request: httpx2.Request) -> None:
        self._check_origin(request.url)


def unpacked(packed: Response) -> Response:
    """httpx2 unpacks a megabyte at a time, so the limits on a message hold."""
    request = httpx2.Request("GET", packed.url)
    return _Response(
        httpx2.Response(packed.status, headers=packed.headers, stream=_Parts(packed), request=request)
    )


class _Parts(httpx2.AsyncByteStream):
    def __init__(self, response: Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while part := await self._response.read():
            yield part

    async def aclose(self) -> None:
        await self._response.aclose()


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


def _became_a_get(request: httpx2.Request) -> bool:
    return request.method == "GET" and request.extensions.get(_FIRST_METHOD) == "POST"


async def _check_as_a_get(response: httpx2.Response) -> None:
    """A hook, so that it comes before OAuth, which would answer a 401 by sending the POST again."""
    if response.is_error and _became_a_get(response.request):
        raise failed_as_a_get(_Response(response).describe_status())


@contextmanager
def _as_link_errors(url: httpx2.URL) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        failure = unreachable(url, error)
        raise (failed_as_a_get(str(failure)) if _became_a_get(error.request) else failure) from None
    except httpx2.HTTPError as error:
        raise broken(url, reason(error)) from None
