"""What the transports need of an HTTP client, what its failures mean, and the client on httpx2."""

import asyncio
import ssl
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress

import httpx2

from regleta.errors import reason
from regleta.sdk import SERVER_URL_EXTENSION
from regleta.settings.tables import OAuthConfig
from regleta.upstream.transport import MAX_MESSAGE_BYTES, TOO_LARGE, Headers, NotRun, Refused, TransportError

CONNECT_TIMEOUT = 10
# Less than the 5 s after which uvicorn and Node close an idle connection: a request that meets a closing
# one cannot be repeated, as it may have run.
KEEP_ALIVE = 4
MAX_REDIRECTS = 3

_DRAIN_WAIT = 0.05
_HINTS = {
    401: "Check the mount's headers or oauth.",
    403: "Check the mount's headers or oauth.",
    404: "Check the mount's url.",
    405: "Check the mount's url and transport.",
}

_FIRST_METHOD = "regleta.first_method"


class Response(ABC):
    """An answer whose head has arrived. Whoever gets one closes it."""

    url: httpx2.URL
    status: int
    headers: dict[bytes, bytes]
    """By their names in lower case."""
    all_read = False
    advice = ""
    """What to do about a failure, in place of the usual hint."""

    @abstractmethod
    async def read(self) -> bytes:
        """The next part of the body, or nothing at its end."""

    @abstractmethod
    async def aclose(self) -> None:
        """Hang up, unless the whole answer has arrived."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_event_stream(self) -> bool:
        kind = self.headers.get(b"content-type", b"")
        return kind.lower().startswith(b"text/event-stream") and self.is_success

    def describe_status(self) -> str:
        status = f"{self.status} {httpx2.codes.get_reason_phrase(self.status)}".rstrip()
        return f"It answered HTTP {status}. {self.advice or _HINTS.get(self.status, '')}".rstrip()

    def resolve(self, address: bytes) -> httpx2.URL:
        """An address that this response gives."""
        try:
            return self.url.join(address.decode())
        except (httpx2.InvalidURL, ValueError):
            raise TransportError("It points to an address that is not a URL.") from None

    async def body(self) -> bytes:
        parts, size = [], 0
        while not self.all_read:
            parts.append(await self.read())
            if (size := size + len(parts[-1])) > MAX_MESSAGE_BYTES:
                raise TransportError(TOO_LARGE)
        return b"".join(parts)

    async def drain(self) -> None:
        """Wait a moment for the end, as only then can the connection serve another request."""
        if not self.all_read:
            with suppress(TimeoutError, TransportError):
                async with asyncio.timeout(_DRAIN_WAIT):
                    await self.body()


class HttpClient(ABC):
    url: httpx2.URL
    """The mount's."""

    @abstractmethod
    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        """Follows redirects within the mount's origin. Every failure is some `TransportError`.

        `headers` are named in lower case, and replace the mount's.
        """

    @abstractmethod
    async def aclose(self) -> None: ...

    def _check_origin(self, url: httpx2.URL) -> None:
        # A redirect or an SSE endpoint would otherwise take the mount's credentials elsewhere.
        if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
            raise TransportError(f"It points to another origin, {url.scheme}://{url.host}.")


WrapHttp = Callable[[HttpClient], HttpClient]
"""Adds to a mount's requests. In each, `current_caller()` says whose it is: `NOBODY` for the gateway."""


# These name only the host, since a URL's path or query may be the secret.
def unreachable(url: httpx2.URL, error: BaseException) -> NotRun:
    return NotRun(f"Cannot connect to {url.netloc.decode()}: {reason(error)}")


def failed_as_a_get(why: str) -> TransportError:
    """Never `NotRun` or `Refused`: a server that sends a POST on as a GET may have run it."""
    return TransportError(f"It sent the request on to another address. {why}")


def broken(url: httpx2.URL, why: str) -> TransportError:
    return TransportError(f"The connection to {url.netloc.decode()} broke: {why}")


class SharedTls:
    """One context for all of a mount's instances, as each would hold its own copy of the certificates."""

    def __init__(self) -> None:
        self._contexts: dict[bool, ssl.SSLContext] = {}
        self._loading = threading.Lock()

    def context(self, *, trust_env: bool) -> ssl.SSLContext:
        """It reads certificates, so call it in a thread."""
        with self._loading:
            if trust_env not in self._contexts:
                self._contexts[trust_env] = httpx2.create_ssl_context(trust_env=trust_env)
                self._contexts[trust_env].set_alpn_protocols(["http/1.1"])
            return self._contexts[trust_env]


class HttpxClient(HttpClient):
    """For a mount with OAuth, a proxy or compression."""

    def __init__(
        self,
        url: httpx2.URL,
        headers: httpx2.Headers,
        oauth: OAuthConfig | None,
        tls: ssl.SSLContext,
        *,
        trust_env: bool,
    ) -> None:
        self.url = url
        self._oauth_errors: tuple[type[Exception], ...] = ()
        auth = None
        if oauth:
            from mcp.client.oauth import ClientCredentialsAuth, OAuthError  # It is slow to import.

            self._oauth_errors = (OAuthError,)
            auth = ClientCredentialsAuth(
                str(url),
                issuer=oauth.issuer,
                client_id=oauth.client_id,
                client_secret=oauth.client_secret.get_secret_value(),
                scopes=oauth.scopes,
                resource=oauth.resource,
                allow_insecure_http=oauth.allow_insecure_http,
            )
        self._http = httpx2.AsyncClient(
            auth=auth,
            verify=tls,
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
        with _as_transport_errors(self.url):
            try:
                return _Response(await self._http.send(request, stream=True))
            except self._oauth_errors as error:
                raise Refused(f"OAuth failed: {error}") from None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _stay_on_the_origin(self, request: httpx2.Request) -> None:
        self._check_origin(request.url)


def decompressed(compressed: Response) -> Response:
    """httpx2 decompresses a megabyte at a time, so the limits on a message hold."""
    request = httpx2.Request("GET", compressed.url)
    return _Response(
        httpx2.Response(
            compressed.status, headers=compressed.headers, stream=_Parts(compressed), request=request
        )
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
        with _as_transport_errors(self.url):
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
def _as_transport_errors(url: httpx2.URL) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        failure = unreachable(url, error)
        raise (failed_as_a_get(str(failure)) if _became_a_get(error.request) else failure) from None
    except httpx2.HTTPError as error:
        raise broken(url, reason(error)) from None
