"""What the links need of an HTTP client, and what its failures mean."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress

import httpx2

from regleta.errors import reason
from regleta.upstream.transport import MAX_MESSAGE_BYTES, TOO_LARGE, Headers, LinkError, NotRun

CONNECT_TIMEOUT = 10
# Less than the 5 s after which uvicorn and Node close an idle connection: a request that meets a closing
# one cannot be repeated, as it may have run.
KEEP_ALIVE = 4
MAX_REDIRECTS = 3

_DRAIN_WAIT = 0.05
_HINTS = {
    401: " Check the mount's headers or oauth.",
    403: " Check the mount's headers or oauth.",
    404: " Check the mount's url.",
    405: " Check the mount's url and transport.",
}


class Response(ABC):
    """An answer whose head has arrived. Whoever gets one closes it."""

    url: httpx2.URL
    status: int
    headers: dict[bytes, bytes]
    """By their names in lower case."""
    all_read = False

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
        return f"It answered HTTP {status}.{_HINTS.get(self.status, '')}"

    def resolve(self, address: bytes) -> httpx2.URL:
        """An address that this response gives."""
        try:
            return self.url.join(address.decode())
        except (httpx2.InvalidURL, ValueError):
            raise LinkError("It points to an address that is not a URL.") from None

    async def body(self) -> bytes:
        parts, size = [], 0
        while not self.all_read:
            parts.append(await self.read())
            if (size := size + len(parts[-1])) > MAX_MESSAGE_BYTES:
                raise LinkError(TOO_LARGE)
        return b"".join(parts)

    async def drain(self) -> None:
        """Wait a moment for the end, as only then can the connection serve another request."""
        if not self.all_read:
            with suppress(TimeoutError, LinkError):
                async with asyncio.timeout(_DRAIN_WAIT):
                    await self.body()


class Client(ABC):
    url: httpx2.URL
    """The mount's."""

    @abstractmethod
    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        """Follows redirects within the mount's origin. Every failure is a `LinkError` of the fitting kind.

        `headers` are named in lower case, and replace the mount's.
        """

    @abstractmethod
    async def aclose(self) -> None: ...

    def _check_origin(self, url: httpx2.URL) -> None:
        # A redirect or an SSE endpoint would otherwise take the mount's credentials elsewhere.
        if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
            raise LinkError(f"It points to another origin, {url.scheme}://{url.host}.")


# These name only the host, since a URL's path or query may be the secret.
def unreachable(url: httpx2.URL, error: BaseException) -> NotRun:
    return NotRun(f"Cannot connect to {url.netloc.decode()}: {reason(error)}")


def failed_as_a_get(why: str) -> LinkError:
    """Never `NotRun` or `Refused`: a server that sends a POST on as a GET may have run it."""
    return LinkError(f"It sent the request on to another address. {why}")


def broken(url: httpx2.URL, why: str) -> LinkError:
    return LinkError(f"The connection to {url.netloc.decode()} broke: {why}")
