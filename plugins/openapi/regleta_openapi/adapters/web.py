"""HTTP within bounds: of time, of size, and of where a redirect or a secret may go."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote, unquote_plus

import httpx2

from regleta_openapi.adapters.credentials import Secrets, Tokens
from regleta_openapi.domain.http import CallError, Origin, Response, origin_of, shown
from regleta_openapi.domain.requests import Request
from regleta_openapi.domain.security import Client, Configured

MOST_REDIRECTS = 5
_ERROR_BYTES = 2**16


class HttpClient:
    def __init__(
        self,
        origin: Origin | None,
        headers: Mapping[str, str],
        credentials: Configured,
        timeout: float,
        limit: int,
    ) -> None:
        """`headers` and `credentials` go to `origin` alone. `limit` is the most bytes in an answer."""
        self._origin = origin
        self._headers = headers
        self.secrets = Secrets(headers, credentials)
        self._tokens = Tokens(self._ask_for_token, self.secrets)
        self._timeout = timeout
        self._limit = limit
        self._http = httpx2.AsyncClient(
            # All agents share this client, so it keeps no cookie.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            headers={"User-Agent": "regleta-openapi", "Accept-Encoding": "gzip, deflate"},
            # A proxy would take these for its own machine.
            mounts=dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]")),
            timeout=None,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def send(self, request: Request) -> Response:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._authorized(request)
        except TimeoutError:
            doubt = "" if request.method in ("GET", "HEAD") else " The request may still take effect."
            raise CallError(f"The API did not answer within {self._timeout:g} s.{doubt}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise CallError(f"The request to the API failed ({self._cause(error)}).") from None

    def _cause(self, error: Exception) -> str:
        return self.secrets.redact(f"{type(error).__name__}: {error}".removesuffix(": "))

    async def _ask_for_token(self, request: Request) -> Response:
        try:
            return await self._follow(request, {})
        except (httpx2.HTTPError, httpx2.InvalidURL, CallError) as error:
            cause = error if isinstance(error, CallError) else self._cause(error)
            raise CallError(f"The request to the token endpoint failed ({cause}).") from None

    async def _authorized(self, request: Request) -> Response:
        if origin_of(request.url) != self._origin:
            return await self._follow(request, {})
        supplied = {("header", name): value for name, value in self._headers.items()}
        client = None
        for each in request.credentials:
            if isinstance(each.value, Client):
                client = each.value
            else:
                supplied[each.location, each.name] = each.value
        if client is None:
            return await self._follow(request, supplied)
        token = await self._tokens.header(client)
        response = await self._follow(request, supplied | {("header", "Authorization"): token})
        # A token can be revoked before it expires. A write that was redirected may have been acted on.
        if response.status == 401 and (not response.redirected or request.method in ("GET", "HEAD")):
            token = await self._tokens.header(client, refused=token)
            response = await self._follow(request, supplied | {("header", "Authorization"): token})
        return response

    async def _follow(self, request: Request, supplied: Mapping[tuple[str, str], str]) -> Response:
        """`supplied` has the settings' values, by their location and name."""
        for redirects in range(MOST_REDIRECTS + 1):
            hop = self._http.build_request(
                request.method, request.url, headers=request.headers, content=request.content
            )
            for (location, name), value in supplied.items():
                _put(hop, location, name, value)
            async with aclosing(await self._http.send(hop, stream=True)) as response:
                if response.next_request is None:
                    return await self._read(response, redirected=redirects > 0)
            request = self._redirected(request, response.status_code, hop.url, response.next_request.url)
        raise CallError(f"The API redirected more than {MOST_REDIRECTS} times.")

    def _redirected(self, request: Request, status: int, old: httpx2.URL, new: httpx2.URL) -> Request:
        """The library would turn a write into a GET as browsers do, and so report one that never ran."""
        lead = f"HTTP {status} redirects to {self.secrets.redact(shown(str(new)))[:200]}"
        if origin_of(str(new)) != origin_of(str(old)):
            raise CallError(f"{lead}, and redirects to another origin are not followed.")
        reads = request.method in ("GET", "HEAD", "OPTIONS")
        only_a_slash = old.path != new.path and old.path.rstrip("/") == new.path.rstrip("/")
        is_repeatable = only_a_slash and request.method in ("PUT", "DELETE")
        if status == 303 and request.method != "HEAD" and not is_repeatable:
            headers = {name: value for name, value in request.headers.items() if name != "Content-Type"}
            return Request("GET", str(new), headers)
        # A 302 means either "ask there" or "done, now look there", where a DELETE could empty a whole list.
        if status == 302 and not (reads or is_repeatable):
            raise CallError(
                f"{lead}, which does not say whether the {request.method} took effect. "
                "It was not repeated there. Check before you try again."
            )
        if only_a_slash and not reads and old.query and not new.query:
            new = new.copy_with(query=old.query)  # Without its conditions, the request would be another one.
        return replace(request, url=str(new))

    async def _read(self, response: httpx2.Response, *, redirected: bool) -> Response:
        content = bytearray()
        # The library decompresses a megabyte at a time, so a bomb is stopped early.
        async for chunk in response.aiter_bytes():
            content += chunk
            if not response.is_success and len(content) > _ERROR_BYTES:
                break
            if response.is_success and len(content) > self._limit:
                raise CallError(
                    f"The API answered HTTP {response.status_code}, but with more than the limit of "
                    f"{self._limit:,} bytes. Ask for less, with a filter or a smaller page."
                )
        return Response(
            str(response.url),
            response.status_code,
            response.reason_phrase,
            dict(response.headers),
            bytes(content),
            response.encoding or "utf-8",
            response.request.method,
            redirected,
        )


def _put(request: httpx2.Request, location: str, name: str, value: str) -> None:
    """It replaces a value of the same name, which an argument or a redirect may have brought."""
    if location == "header":
        request.headers[name] = value
    elif location == "cookie":
        others = _without(name, request.headers.get("Cookie", "").split("; "))
        request.headers["Cookie"] = "; ".join([*others, f"{name}={value}"])
    else:
        others = _without(name, request.url.query.decode().split("&"))
        query = "&".join([*others, f"{quote(name, safe='$')}={quote(value, safe='')}"])
        request.url = request.url.copy_with(query=query.encode())


def _without(name: str, pairs: list[str]) -> list[str]:
    return [pair for pair in pairs if pair and unquote_plus(pair.partition("=")[0]) != name]
