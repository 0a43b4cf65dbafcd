"""An issuer's metadata and public keys: where it publishes them, and how long a copy is trusted."""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
import httpx2
from pydantic import BaseModel, Field, OnErrorOmit, ValidationError

from regleta import __version__
from regleta.errors import RegletaError, quoted, reason
from regleta.system import is_loopback
from regleta.tasks import background

COOL_DOWN = 5
MAX_AGE = 300
KEPT_IN_AN_OUTAGE = 3600
FETCH_TIMEOUT = 5
MAX_BYTES = 1024 * 1024
MAX_KEYS = 100

_Document = TypeVar("_Document", bound=BaseModel)

logger = logging.getLogger(__name__)


class PublicKey(BaseModel, frozen=True):
    """The members of a JWK that check a signature. Secret ones, should an issuer publish any, are dropped."""

    kty: str
    kid: str | None = None
    alg: str | None = None
    use: str = "sig"
    crv: str | None = None
    n: str | None = None
    e: str | None = None
    x: str | None = None
    y: str | None = None


class _KeySet(BaseModel):
    keys: list[OnErrorOmit[PublicKey]] = Field(max_length=MAX_KEYS)


class Metadata(BaseModel):
    issuer: str
    jwks_uri: str
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None
    cloud_instance_name: str | None = None
    """Only Entra has it."""

    def url(self, name: str) -> httpx2.URL:
        """The member `name`, if it is safe to use."""
        if (given := getattr(self, name)) is None:
            raise WrongAnswer(f"Its metadata has no {name}.")
        url = httpx2.URL(given)
        is_local = is_loopback(httpx2.URL(self.issuer).host) and is_loopback(url.host)
        if url.scheme != "https" and not is_local:
            raise WrongAnswer(f"Its {name}, {quoted(given)}, is not https.")
        return url


class WrongAnswer(RegletaError):
    """The issuer did not answer with what was asked for."""


class Issuer:
    def __init__(self, url: str) -> None:
        self.problem: str | None = None
        self.metadata: Metadata | None = None
        self._url = url
        self._tls: ssl.SSLContext | None = None
        self._keys: frozenset[PublicKey] = frozenset()
        self._fetched = self._tried = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    @property
    def keys(self) -> frozenset[PublicKey]:
        return self._keys if time.monotonic() - self._fetched < KEPT_IN_AN_OUTAGE else frozenset()

    def keep_fresh(self) -> None:
        """Fetch old keys again in the background, so that one that was withdrawn stops working."""
        if time.monotonic() - self._fetched > MAX_AGE:
            self._begin_fetch()

    async def refresh(self) -> None:
        """Callers share a fetch and never cancel it. Just after one there is none, as anyone can ask."""
        self._begin_fetch()
        if self._fetching:
            await asyncio.wait([self._fetching])

    def _begin_fetch(self) -> None:
        if self._fetching is None and time.monotonic() - self._tried > COOL_DOWN:
            self._fetching = background(self._fetch())

    async def _fetch(self) -> None:
        try:
            self.metadata, self._keys = await self._published()
        except Exception as error:  # Whatever it was, the last keys serve, and it is tried again.
            problem = reason(error)
            if problem != self.problem:
                logger.error("Cannot fetch the keys of the issuer %s. %s", self._url, problem)
            self.problem = problem
        else:
            if self.problem:
                logger.info("Can fetch the keys of the issuer %s again.", self._url)
            self.problem, self._fetched = None, time.monotonic()
        finally:
            self._fetching, self._tried = None, time.monotonic()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[httpx2.AsyncClient]:
        """A client for a few requests, which have `FETCH_TIMEOUT` together. It follows no redirect."""
        trust_env = not is_loopback(httpx2.URL(self._url).host)
        # Reading the certificates costs more CPU than the rest of a refresh.
        self._tls = self._tls or await asyncio.to_thread(httpx2.create_ssl_context, trust_env=trust_env)
        # Uncompressed, what is counted against the limit is what is kept.
        headers = {"User-Agent": f"regleta/{__version__}", "Accept-Encoding": "identity"}
        http = await asyncio.to_thread(
            httpx2.AsyncClient, headers=headers, timeout=None, verify=self._tls, trust_env=trust_env
        )
        async with http:
            with anyio.move_on_after(FETCH_TIMEOUT) as limit:
                yield http
        if limit.cancelled_caught:
            raise WrongAnswer(f"No answer in {FETCH_TIMEOUT} s.")

    async def _published(self) -> tuple[Metadata, frozenset[PublicKey]]:
        async with self.connected() as http:
            metadata = await _discover(http, self._url)
            if metadata.issuer != self._url:
                raise WrongAnswer(f"It calls itself {quoted(metadata.issuer)}; oidc.issuer must be the same.")
            published = await _get(http, metadata.url("jwks_uri"), _KeySet)
        return metadata, frozenset(key for key in published.keys if key.use == "sig")


async def _discover(http: httpx2.AsyncClient, issuer: str) -> Metadata:
    """OpenID Connect puts its well-known name after the issuer's path, and RFC 8414 before it."""
    url = httpx2.URL(issuer)
    path = url.raw_path.decode().rstrip("/")
    problems = []
    for place in (
        f"{path}/.well-known/openid-configuration",
        f"/.well-known/oauth-authorization-server{path}",
    ):
        try:
            return await _get(http, url.copy_with(raw_path=place.encode()), Metadata)
        except WrongAnswer as problem:
            problems.append(str(problem))
    raise WrongAnswer(" ".join(problems))


async def _get(http: httpx2.AsyncClient, url: httpx2.URL, model: type[_Document]) -> _Document:
    async with http.stream("GET", url) as response:
        return await document(response, model)


async def document(
    response: httpx2.Response, model: type[_Document], *, any_status: bool = False
) -> _Document:
    """The body of a streamed answer. No message repeats it, as it may hold tokens."""
    url, body = response.url, bytearray()
    if not (response.is_success or any_status):
        raise WrongAnswer(f"{url} answered HTTP {response.status_code}.")
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BYTES:
            raise WrongAnswer(f"{url} answered with more than {MAX_BYTES} bytes.")
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise WrongAnswer(f"{url} answered with something else ({problem}).") from None
