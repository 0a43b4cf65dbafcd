"""HTTP within bounds: of time, of size, and of where a redirect or a secret may go."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import aclosing
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

import httpx2

from regleta_openapi.domain.addresses import Origin, origin_of, shown
from regleta_openapi.domain.answers import Answer
from regleta_openapi.domain.errors import CallError
from regleta_openapi.domain.requests import Request

MOST_REDIRECTS = 5
_ERROR_BYTES = 2**16
# Hiding a shorter value, such as a version number, would garble the message and keep no secret.
_SHORTEST_SECRET = 4


class Web:
    def __init__(self, origin: Origin | None, headers: Mapping[str, str], timeout: float, limit: int) -> None:
        """`headers` go to `origin` alone. `limit` is the most bytes in an answer."""
        self._origin = origin
        self._headers = headers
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

    async def send(self, request: Request) -> Answer:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._follow(request)
        except TimeoutError:
            doubt = "" if request.method in ("GET", "HEAD") else " The request may still take effect."
            raise CallError(f"The API did not answer within {self._timeout:g} s.{doubt}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise CallError(self.redact(f"The request to the API failed ({cause}).")) from None

    def redact(self, text: str) -> str:
        """An API's complaint may quote the credential that it was sent, whole or without its scheme."""
        secrets = {
            piece
            for value in self._headers.values()
            for piece in (value, value.rpartition(" ")[2], *(p.partition("=")[2] for p in value.split(";")))
            if len(piece) >= _SHORTEST_SECRET
        }
        for secret in sorted(secrets, key=len, reverse=True):
            in_json = json.dumps(secret)[1:-1]
            for form in (secret, in_json, in_json.replace("/", r"\/"), quote(secret, safe="")):
                text = text.replace(form, "***")
        return text

    async def _follow(self, request: Request) -> Answer:
        hop = self._http.build_request(
            request.method, request.url, headers=request.headers, content=request.content
        )
        origin = origin_of(str(hop.url))
        for _ in range(MOST_REDIRECTS + 1):
            if origin_of(request.url) == self._origin:
                hop.headers.update(self._headers)
            async with aclosing(await self._http.send(hop, stream=True)) as response:
                if response.next_request is None:
                    return await self._read(response)
                hop = response.next_request
            if origin_of(str(hop.url)) != origin:
                raise CallError(
                    f"HTTP {response.status_code} redirects to {self.redact(shown(str(hop.url)))[:200]}, "
                    "and redirects to another origin are not followed."
                )
        raise CallError(f"The API redirected more than {MOST_REDIRECTS} times.")

    async def _read(self, response: httpx2.Response) -> Answer:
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
        return Answer(
            str(response.url),
            response.status_code,
            response.reason_phrase,
            dict(response.headers),
            bytes(content),
            response.encoding or "utf-8",
        )
