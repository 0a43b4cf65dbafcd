"""One bounded HTTP exchange with the backend. No error repeats what was sent or what came back."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from typing import NamedTuple

import anyio
import httpx2

from regleta_personnel.domain.errors import PersonnelError

REQUEST_SECONDS = 10.0
MOST_AT_ONCE = 8
MOST_MEGABYTES = 10

_CONNECT_SECONDS = 5
# Less than the 5 s after which many servers close an idle connection: a write that meets a closing one
# cannot be repeated.
_KEEP_ALIVE_SECONDS = 4


class Unsettled(PersonnelError):
    """The request may have reached the backend, and what came of it is not known."""


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    """Read only on success."""

    @property
    def succeeded(self) -> bool:
        return httpx2.codes.is_success(self.status)

    def json(self) -> object:
        if not self.succeeded:
            raise self.failure()
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise PersonnelError("The HR backend's answer is not JSON. Check backend_url.") from None

    def failure(self) -> PersonnelError:
        status = f"HTTP {self.status} {httpx2.codes.get_reason_phrase(self.status)}".strip()
        if httpx2.codes.is_server_error(self.status):
            return Unsettled(f"The HR backend failed: {status}.")
        if httpx2.codes.is_redirect(self.status):
            return Unsettled(f"The HR backend redirects ({status}). Set backend_url to its final address.")
        hint = {
            403: " The account in backend_email may lack the permission.",
            404: " Check backend_url: it is the address before /api.",
            429: " Try again later.",
        }.get(self.status, "")
        return PersonnelError(f"The HR backend refused the request: {status}.{hint}")


class Connection:
    def __init__(self, url: str) -> None:
        base = _checked(url)
        self._host = base.netloc.decode()
        self._turns = anyio.Semaphore(MOST_AT_ONCE)
        self._client = httpx2.AsyncClient(
            base_url=base,
            headers={"Accept": "application/json"},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS),
            # A redirect would take the login's body, which holds the password, anywhere.
            follow_redirects=False,
            trust_env=not _is_loopback(base.host),
        )

    async def send(
        self, method: str, path: str, body: Mapping[str, object] | None = None, token: str | None = None
    ) -> Reply:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with within(REQUEST_SECONDS, PersonnelError("The HR backend is too slow for so many calls at once.")):
            await self._turns.acquire()
        slow = Unsettled(f"The HR backend is too slow: it did not answer in {REQUEST_SECONDS:g} s.")
        try:
            with within(REQUEST_SECONDS, slow):
                async with self._client.stream(method, path, json=body, headers=headers) as response:
                    return Reply(response.status_code, await _body(response) if response.is_success else b"")
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = str(error) or "it timed out"
            raise PersonnelError(f"The HR backend at {self._host} is down or unreachable: {cause}.") from None
        except httpx2.HTTPError as error:
            # Its text may quote a header or a part of the body.
            raise Unsettled(f"The connection to the HR backend broke ({type(error).__name__}).") from None
        finally:
            self._turns.release()

    async def close(self) -> None:
        await self._client.aclose()


@contextmanager
def within(seconds: float, failure: PersonnelError) -> Iterator[None]:
    with anyio.move_on_after(seconds) as limit:
        yield
    if limit.cancelled_caught:
        raise failure


async def _body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MOST_MEGABYTES * 1_000_000:
            raise Unsettled(f"The HR backend's answer is larger than {MOST_MEGABYTES} MB.")
    return bytes(body)


def _checked(url: str) -> httpx2.URL:
    unusable = PersonnelError("backend_url must be an address like https://hr.example.com, with no query.")
    try:
        base = httpx2.URL(url.strip())
        usable = base.scheme in ("http", "https") and base.host and (base.port or 0) in range(2**16)
    except (httpx2.InvalidURL, UnicodeError):
        raise unusable from None
    if base.userinfo:
        raise PersonnelError("backend_url cannot hold credentials. Set backend_email and backend_password.")
    if not usable or base.query or base.fragment:
        raise unusable
    return base


def _is_loopback(host: str) -> bool:
    """A proxy could not reach it."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
