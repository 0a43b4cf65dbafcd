"""The usual HTTP client of a mount: HTTP/1.1 to one origin, with a pool, cookies and redirects.

Through httpx2, a call costs the gateway twice the CPU, so that serves only the mounts
that need more than this client does. It never retries, and carries nothing of a caller's.
"""

import asyncio
import base64
import re
import socket
import ssl
import time
from asyncio.staggered import staggered_race
from contextlib import ExitStack, aclosing
from functools import partial
from typing import Any
from urllib.request import getproxies

import httpx2

from regleta import __version__
from regleta.settings import MountConfig
from regleta.system import is_loopback
from regleta.upstream.direct_connection import Connection, DirectResponse
from regleta.upstream.http_client import (
    CONNECT_TIMEOUT,
    KEEP_ALIVE,
    MAX_REDIRECTS,
    HttpClient,
    HttpxClient,
    Response,
    SharedTls,
    decompressed,
    failed_as_a_get,
    unreachable,
)
from regleta.upstream.transport import Headers, NotRun, Refused, TransportError

_NEXT_ADDRESS_AFTER = 0.25

_REDIRECTS = (301, 302, 303, 307, 308)
_SAME_METHOD = (307, 308)
_CONTROL = re.compile(rb"[\0-\x08\n-\x1f\x7f]")

_FRAMING_HEADERS = ("accept-encoding", "connection", "content-length", "transfer-encoding")


def build_client(config: MountConfig, tls: SharedTls) -> HttpClient:
    """It reads certificates, so call it in a thread."""
    url = httpx2.URL(config.url or "")
    headers = httpx2.Headers({"User-Agent": f"regleta/{__version__}"})
    headers.update(config.headers)
    trust_env = not is_loopback(url.host)
    proxied = trust_env and not getproxies().keys().isdisjoint((url.scheme, "all"))
    if config.oauth or proxied or any(name in headers for name in _FRAMING_HEADERS):
        return HttpxClient(url, headers, config.oauth, tls.context(trust_env=trust_env), trust_env=trust_env)
    context = tls.context(trust_env=trust_env) if url.scheme == "https" else None
    return DirectClient(url, headers, config.max_concurrency, context)


class DirectClient(HttpClient):
    def __init__(
        self, url: httpx2.URL, headers: httpx2.Headers, max_idle: int, tls: ssl.SSLContext | None
    ) -> None:
        self.url = url
        self._path = url.raw_path.decode()
        self._pool = Pool(url, tls, max_idle)
        self._own_lines = _own_lines(url, headers)
        self._own_head = "".join(self._own_lines.values())
        self._jar: httpx2.Cookies | None = None
        self._moved_to: httpx2.URL | None = None

    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        to_the_mount = url is self.url and method == "POST"
        if url is not self.url:
            self._check_origin(url)
        response = await self._send(method, (to_the_mount and self._moved_to) or url, headers, body)
        if response.is_success:
            return response
        final, as_sent = await self._follow(response, method, headers, body)
        if to_the_mount:
            # Frameworks call the redirect from /mcp to /mcp/ temporary, but make it every time.
            lasting = as_sent and final.is_success and _without_slash(final.url) == _without_slash(url)
            self._moved_to = final.url if lasting else None
        return final

    async def aclose(self) -> None:
        self._pool.close()

    async def _follow(
        self, response: Response, method: str, headers: Headers, body: bytes
    ) -> tuple[Response, bool]:
        """The response at the end of any redirects, and whether they all passed the request on as it was."""
        followed, as_sent = 0, True
        while response.status in _REDIRECTS and b"location" in response.headers:
            async with aclosing(response):
                await response.drain()
            if (followed := followed + 1) > MAX_REDIRECTS:
                raise TransportError(f"It redirects more than {MAX_REDIRECTS} times.")
            url = response.resolve(response.headers[b"location"])
            self._check_origin(url)
            if response.status not in _SAME_METHOD and method == "POST":
                method, body, as_sent = "GET", b"", False
            try:
                response = await self._send(method, url, headers, body)
            except NotRun as error:
                raise (error if as_sent else failed_as_a_get(str(error))) from None
        if response.status >= 400 and not as_sent:
            await response.aclose()
            raise failed_as_a_get(response.describe_status())
        return response, as_sent

    async def _send(self, method: str, url: httpx2.URL, headers: Headers, body: bytes) -> Response:
        request = self._head(method, url, headers, len(body)) + body
        connection = self._pool.idle_connection() or await self._pool.new_connection()
        response = connection.send(url, request)
        try:
            while not response.status:
                await response.more()
            if response.cookies:
                self._keep_cookies(response)
        except BaseException:
            await response.aclose()
            raise
        return decompressed(response) if b"content-encoding" in response.headers else response

    def _head(self, method: str, url: httpx2.URL, headers: Headers, length: int) -> bytes:
        lines = list(map(": ".join, headers.items()))
        if not "".join(lines).isprintable():
            raise Refused("A header of the request holds a control character.")
        if self._jar and "cookie" not in self._own_lines:
            lines += self._cookie_lines(url)
        if method == "POST":
            lines.append(f"content-length: {length}")
        own = self._own_head
        if not self._own_lines.keys().isdisjoint(headers):
            own = "".join(line for name, line in self._own_lines.items() if name not in headers)
        rest = "\r\n".join([*lines, "\r\n"])
        path = self._path if url is self.url else url.raw_path.decode()
        return f"{method} {path} HTTP/1.1\r\n{own}{rest}".encode()

    def _keep_cookies(self, response: DirectResponse) -> None:
        """A load balancer may use one to keep a session on its server."""
        self._jar = self._jar or httpx2.Cookies()
        given = [(b"set-cookie", cookie) for cookie in response.cookies if not _CONTROL.search(cookie)]
        self._jar.extract_cookies(
            httpx2.Response(200, headers=given, request=httpx2.Request("GET", response.url))
        )

    def _cookie_lines(self, url: httpx2.URL) -> list[str]:
        cookies = httpx2.Request("GET", url, cookies=self._jar).headers.get_list("cookie")
        return [f"cookie: {cookie}" for cookie in cookies]


def _own_lines(url: httpx2.URL, configured: httpx2.Headers) -> dict[str, str]:
    """The lines that every request has, by their names in lower case."""
    headers = httpx2.Headers({"Host": url.netloc.decode(), "Accept-Encoding": "identity"})
    headers.update(configured)
    if url.username or url.password:
        credentials = base64.b64encode(f"{url.username}:{url.password}".encode())
        headers["Authorization"] = f"Basic {credentials.decode()}"
    return {name.decode().lower(): f"{name.decode()}: {value.decode()}\r\n" for name, value in headers.raw}


def _without_slash(url: httpx2.URL) -> tuple[str, bytes]:
    return url.path.rstrip("/"), url.query


class Pool:
    """The connections to one origin. The mount's `max_concurrency` bounds those that calls are using."""

    def __init__(self, url: httpx2.URL, tls: ssl.SSLContext | None, max_idle: int) -> None:
        self._url = url
        self._tls = tls
        self._max_idle = max_idle
        self._open: set[Connection] = set()
        self._idle_until: dict[Connection, float] = {}
        self._sweep: asyncio.TimerHandle | None = None
        self._closed = False

    def idle_connection(self) -> Connection | None:
        """The last one used, so that those which a burst left over expire."""
        while self._idle_until:
            connection, until = self._idle_until.popitem()
            if time.monotonic() < until and connection.is_usable():
                return connection
            connection.close()
        return None

    async def new_connection(self) -> Connection:
        host = self._url.raw_host.decode()
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                _, connection = await asyncio.get_running_loop().create_connection(
                    partial(Connection, self._keep, self._forget),
                    sock=await _dial(host, self._url.port or (443 if self._tls else 80)),
                    ssl=self._tls,
                    server_hostname=host if self._tls else None,
                )
        except (OSError, UnicodeError) as error:
            raise unreachable(self._url, error) from None
        if self._closed or connection.is_closed():
            connection.close()
            raise NotRun("The connection was closed as soon as it was made.")
        self._open.add(connection)
        return connection

    def close(self) -> None:
        self._closed = True
        if self._sweep:
            self._sweep.cancel()
        for connection in list(self._open):
            connection.close()

    def _keep(self, connection: Connection) -> None:
        if len(self._idle_until) >= self._max_idle:
            connection.close()
            return
        self._idle_until[connection] = time.monotonic() + KEEP_ALIVE
        if self._sweep is None:
            self._close_expired()

    def _forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._idle_until.pop(connection, None)

    def _close_expired(self) -> None:
        now = time.monotonic()
        for connection in [it for it, until in self._idle_until.items() if until <= now]:
            connection.close()
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(KEEP_ALIVE, self._close_expired) if self._idle_until else None


async def _dial(host: str, port: int) -> socket.socket:
    """Races the host's addresses, as uvloop does not: one that never answers must not hide the others."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    with ExitStack() as connected:  # A race that is cancelled just after it is won drops its winner.
        attempts = [partial(_reach, family, address, connected) for family, *_, address in found]
        reached, _, errors = await staggered_race(attempts, _NEXT_ADDRESS_AFTER)
        if not isinstance(reached, socket.socket):
            raise errors[-1] or OSError()
        connected.pop_all()
    return reached


async def _reach(family: int, address: Any, connected: ExitStack) -> socket.socket:
    # asyncio turns Nagle's delay off only for a socket that names its protocol.
    reaching = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        reaching.setblocking(False)
        await asyncio.get_running_loop().sock_connect(reaching, address)
    except BaseException:
        reaching.close()
        raise
    return connected.enter_context(reaching)
