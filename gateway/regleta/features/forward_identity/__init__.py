"""`forward_identity = true`: each request to a mount carries a signed JWT that says whose it is."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import httpx2
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import request_response
from starlette.types import ASGIApp

from regleta.calls import NOBODY, Call, Caller, Next, Result, acting_as, current_caller
from regleta.encryption import Vault, VaultError
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.forward_identity.signing import SigningKey, stored_key
from regleta.masking import Secrets
from regleta.pipeline.steps import delivery_of
from regleta.settings import Settings
from regleta.store import Store, StoreError
from regleta.transports.http import refusal
from regleta.upstream.http_client import HttpClient, Response
from regleta.upstream.transport import Headers, Refused

HEADER = "x-regleta-identity"
JWKS_PATH = "/.well-known/jwks.json"

LIFETIME = 300
REUSED_FOR = 180
MAX_CACHED = 20_000
# Libraries refuse a token from the future, and a server's clock may be behind.
_BACKDATED_BY = 30


class _Subject(NamedTuple):
    name: str
    identity: str
    groups: frozenset[str] = frozenset()


_GATEWAY = _Subject("regleta:gateway", "gateway")


class ForwardIdentity(Extension):
    def __init__(
        self, settings: Callable[[], Settings], store: Store, vault: Vault, secrets: Secrets
    ) -> None:
        self._settings = settings
        self._store = store
        self._vault = vault
        self._secrets = secrets
        self._key: SigningKey | None = None
        self._loading = asyncio.Lock()
        self._signed = lru_cache(MAX_CACHED)(_sign)
        self._signed_since = 0.0

    def wrap(self, http: HttpClient) -> HttpClient:
        return _IdentifyingClient(http, audience_of(http.url, self._secrets), self)

    def steps(self, config: Config) -> Steps:
        if any(mount.config.forward_identity for mount in config.mounts.values()):
            yield Stage.RECHECK, _as_its_caller

    def keyless_route(self, path: str) -> ASGIApp | None:
        if path == JWKS_PATH and any(it.forward_identity for it in self._settings().mounts.values()):
            return request_response(self._publish)
        return None

    async def token(self, caller: Caller, audience: str) -> str:
        key = self._key or await self._load_key()
        # By the wall clock, which the tokens go by, and which may also be set back.
        if not 0 <= (now := time.time()) - self._signed_since < REUSED_FOR:
            self._signed.cache_clear()
            self._signed_since = now
        issuer = (self._settings().public_url or "regleta").rstrip("/")
        return self._signed(key, issuer, audience, _subject_of(caller))

    async def _load_key(self) -> SigningKey:
        async with self._loading:
            try:
                self._key = self._key or await self._store.write(stored_key, self._vault)
            except (StoreError, VaultError) as error:
                raise Refused(f"The key that signs forwarded identities cannot be read: {error}") from None
            return self._key

    async def _publish(self, request: Request) -> JSONResponse:
        if request.method not in ("GET", "HEAD"):
            return refusal(405, "Read this document with GET.", {"Allow": "GET, HEAD"})
        try:
            key = self._key or await self._load_key()
        except Refused:
            return refusal(503, "The signing key cannot be read. The mount's status says why.")
        return JSONResponse({"keys": [key.jwk]})


class _IdentifyingClient(HttpClient):
    """Connections and sessions are shared, so the caller is looked up anew for each request."""

    def __init__(self, http: HttpClient, audience: str, tokens: ForwardIdentity) -> None:
        self.url = http.url
        self._http = http
        self._audience = audience
        self._tokens = tokens

    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        token = await self._tokens.token(current_caller(), self._audience)
        return await self._http.request(method, url, {**headers, HEADER: token}, body)

    async def aclose(self) -> None:
        await self._http.aclose()


async def _as_its_caller(call: Call, next: Next) -> Result:
    """A middleware may pass a call on from a task of its own, which would be the gateway's or another's."""
    with acting_as(delivery_of(call).caller):
        return await next(call)


def audience_of(url: httpx2.URL, secrets: Secrets) -> str:
    """With no login or query. A secret in the path is hashed, as a mask would give two servers one name."""
    parts = url.raw_path.decode().partition("?")[0].split("/")
    path = "/".join(
        part if secrets.mask_known(part) == part else hashlib.sha256(part.encode()).hexdigest()
        for part in parts
    )
    return f"{url.scheme}://{url.netloc.decode()}{'' if path == '/' else path}"


def _subject_of(caller: Caller) -> _Subject:
    if caller is NOBODY:
        return _GATEWAY
    if caller.agent.name.casefold() == _GATEWAY.name:
        raise Refused(f"No caller may be named {_GATEWAY.name!r}, which is the gateway's own name.")
    return _Subject(caller.agent.name, caller.identity, caller.agent.groups)


def _sign(key: SigningKey, issuer: str, audience: str, subject: _Subject) -> str:
    issued = int(time.time()) - _BACKDATED_BY
    who = {"sub": subject.name, "identity": subject.identity, "groups": sorted(subject.groups)}
    return key.sign({"iss": issuer, "aud": audience, "iat": issued, "exp": issued + LIFETIME, **who})
