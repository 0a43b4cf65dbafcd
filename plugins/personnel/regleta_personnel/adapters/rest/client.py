"""Bounded, logged-in HTTP requests to the HR backend. No error repeats what was sent or received."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any, Generic, NamedTuple, TypeVar

import anyio
import httpx2

from regleta_personnel.adapters.rest.personas import WrongShape
from regleta_personnel.domain.employee import PersonnelError

REQUEST_SECONDS = 10.0
MAX_CONCURRENCY = 8
MAX_MEGABYTES = 10

_CONNECT_SECONDS = 5
# Less than the 5 s after which many servers close an idle connection: a write that meets a closing one
# cannot be repeated.
_KEEP_ALIVE_SECONDS = 4

LOGIN_BACKOFF_SECONDS = 30.0
"""After a refused login, since backends lock an account that keeps failing."""

_REFUSALS = (400, 401, 403, 422, 423, 429)
_HEADER_SAFE = re.compile(r"[!-~]+")


Result = TypeVar("Result")


class OutcomeUnknown(PersonnelError):
    """The request may have reached the backend, and what came of it is not known."""


class Response(NamedTuple):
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
            return OutcomeUnknown(f"The HR backend failed: {status}.")
        if httpx2.codes.is_redirect(self.status):
            return OutcomeUnknown(
                f"The HR backend redirects ({status}). Set backend_url to its final address."
            )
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
        self._slots = anyio.Semaphore(MAX_CONCURRENCY)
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
    ) -> Response:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with time_limit(
            REQUEST_SECONDS, PersonnelError("The HR backend is too slow for so many calls at once.")
        ):
            await self._slots.acquire()
        slow = OutcomeUnknown(f"The HR backend is too slow: it did not answer in {REQUEST_SECONDS:g} s.")
        try:
            with time_limit(REQUEST_SECONDS, slow):
                async with self._client.stream(method, path, json=body, headers=headers) as stream:
                    return Response(stream.status_code, await _body(stream) if stream.is_success else b"")
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = str(error) or "it timed out"
            raise PersonnelError(f"The HR backend at {self._host} is down or unreachable: {cause}.") from None
        except httpx2.HTTPError as error:
            # Its text may quote a header or a part of the body.
            raise OutcomeUnknown(
                f"The connection to the HR backend broke ({type(error).__name__})."
            ) from None
        finally:
            self._slots.release()

    async def close(self) -> None:
        await self._client.aclose()


class Session:
    def __init__(self, connection: Connection, email: str | None, password: str | None) -> None:
        if email and not password:
            raise PersonnelError("backend_email is set, so backend_password must be set too.")
        self._connection = connection
        self._credentials = {"email": email, "password": password} if email else None
        self._token: str | None = None
        self._login = SingleFlight(self._log_in)
        self._refusal = ""
        self._backoff_until = float("-inf")

    async def send(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Response:
        if self._credentials is None:
            response = await self._connection.send(method, path, body)
            if response.status in (401, 403):
                raise PersonnelError("The HR backend needs a login. Set backend_email and backend_password.")
            return response
        # A 401 means that nothing was done, so even a write may be sent again.
        for _ in range(2):
            token = self._token or await self._login.result()
            response = await self._connection.send(method, path, body, token)
            # Another call may have renewed it already. Some backends answer 403 to a token that has expired.
            if response.status in (401, 403) and self._token == token:
                self._token = None
            if response.status != 401:
                return response
        raise PersonnelError("The HR backend accepted the login, but then refused its own token: HTTP 401.")

    async def close(self) -> None:
        await self._login.stop()
        await self._connection.close()

    async def _log_in(self) -> str:
        if anyio.current_time() < self._backoff_until:
            raise PersonnelError(self._refusal)
        try:
            self._token = self._token_in(
                await self._connection.send("POST", "/api/auth/login", self._credentials)
            )
        except PersonnelError as error:
            # Never `OutcomeUnknown`: the write that waits for this login has not been sent.
            raise PersonnelError(str(error)) from None
        return self._token

    def _token_in(self, response: Response) -> str:
        if response.status in _REFUSALS:
            self._backoff_until = anyio.current_time() + LOGIN_BACKOFF_SECONDS
            self._refusal = (
                f"The HR backend refused the login: HTTP {response.status}. Check backend_email and "
                f"backend_password. No other login is tried for {LOGIN_BACKOFF_SECONDS:g} s."
            )
            raise PersonnelError(self._refusal)
        match response.json():
            case {"token": str(token)} if _HEADER_SAFE.fullmatch(token):
                return token
        raise WrongShape("the login gave no usable `token`")


@contextmanager
def time_limit(seconds: float, failure: PersonnelError) -> Iterator[None]:
    with anyio.move_on_after(seconds) as limit:
        yield
    if limit.cancelled_caught:
        raise failure


async def _body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_MEGABYTES * 1_000_000:
            raise OutcomeUnknown(f"The HR backend's answer is larger than {MAX_MEGABYTES} MB.")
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


class SingleFlight(Generic[Result]):
    """Done once for all who need it at the same time. Unlike a lock, it shares a failure too."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> None:
        self._work = work
        self._task: asyncio.Task[Result] | None = None

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    async def result(self) -> Result:
        if self._task is None or self._task.done():
            self._task = _started(self._work())
        await asyncio.wait([task := self._task])
        return task.result()

    async def stop(self) -> None:
        if self._task is not None and self._task.cancel():
            await asyncio.wait([self._task])


class ShieldedTasks:
    """Work is cancelled with its caller, except inside a shielded scope, which it finishes alone.

    It needs a task of its own, as the gateway cancels a call through asyncio, which ignores anyio's shields.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, work: Awaitable[Result]) -> Result:
        scope = anyio.CancelScope()

        async def scoped() -> Result:
            with scope:
                return await work
            raise asyncio.CancelledError

        self._tasks.add(task := _started(scoped()))
        task.add_done_callback(self._tasks.discard)
        try:
            await asyncio.wait([task])
        finally:
            scope.cancel()
        return task.result()

    async def finish(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)


def _started(work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
    task = asyncio.create_task(work)
    # Otherwise asyncio logs a failure for which nobody waited.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
