"""A small HTTP/1.1 client for one origin: headers, cookies and redirects. It never retries."""

import base64
import re
from contextlib import aclosing

import httpx2

from regleta.upstream.transport import Headers, LinkError, NotRun, Refused
from regleta.upstream.web.arriving import Arriving
from regleta.upstream.web.client import MAX_REDIRECTS, Client, Response, failed_as_a_get
from regleta.upstream.web.general import unpacked
from regleta.upstream.web.pool import Pool

_REDIRECTS = (301, 302, 303, 307, 308)
_SAME_METHOD = (307, 308)
_CONTROL = re.compile(rb"[\0-\x08\n-\x1f\x7f]")


class DirectClient(Client):
    def __init__(self, url: httpx2.URL, headers: httpx2.Headers, most_idle: int, *, trust_env: bool) -> None:
        self.url = url
        tls = httpx2.create_ssl_context(trust_env=trust_env) if url.scheme == "https" else None
        if tls:
            tls.set_alpn_protocols(["http/1.1"])
        self._pool = Pool(url, tls, most_idle)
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
                raise LinkError(f"It redirects more than {MAX_REDIRECTS} times.")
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
            await response.head()
            if response.cookies:
                self._keep_cookies(response)
        except BaseException:
            await response.aclose()
            raise
        return unpacked(response) if b"content-encoding" in response.headers else response

    def _head(self, method: str, url: httpx2.URL, headers: Headers, length: int) -> bytes:
        lines = [f"{name}: {value}" for name, value in headers.items()]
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
        return f"{method} {url.raw_path.decode()} HTTP/1.1\r\n{own}{rest}".encode()

    def _keep_cookies(self, response: Arriving) -> None:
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
