"""The gateway's own tokens: their form, and whom an access token stands for."""

import base64
import hmac
import secrets
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from regleta.auth.authentication import ApiKeys, CannotCheck, InvalidToken, Login, digest_of
from regleta.calls import Caller
from regleta.features.sign_in import records
from regleta.features.sign_in.records import Evidence, Kind
from regleta.masking import TOKEN_PREFIX
from regleta.runtime.registry import Registry
from regleta.store import Store, StoreError

MOST_CACHED = 50_000

_ID_LENGTH = 16
_TAG_LENGTH = 16
_OVERRUN = records.OVERRUN.total_seconds()
_NOT_VALID = "The token is not valid: it has expired or been revoked. Refresh it, or sign in again."
_STORE_IS_DOWN = "The token cannot be checked, as the gateway's store cannot be read."


def new_sign_in_id() -> str:
    return secrets.token_hex(_ID_LENGTH // 2)


def sign_in_of(token: str) -> str | None:
    """The id that a code or token carries. It proves nothing."""
    found = token.removeprefix(TOKEN_PREFIX)[:_ID_LENGTH]
    return found if token.startswith(TOKEN_PREFIX) and found.isascii() and found.isalnum() else None


class Signer:
    """A token is a sign-in's id, random text and a tag.

    Only its row in the store makes it work. The tag tells a made-up token, which costs no read of the store,
    from a spent one, whose row is gone and whose return means theft.
    """

    def __init__(self, state_key: bytes) -> None:
        self._key = hmac.digest(state_key, b"sign-in", "sha256")

    def new_token(self, kind: Kind, sign_in_id: str) -> str:
        return self.sign(kind, TOKEN_PREFIX + sign_in_id + secrets.token_urlsafe(24))

    def sign(self, purpose: str, text: str) -> str:
        tag = hmac.digest(self._key, f"{purpose} {text}".encode(), "sha256")
        return text + base64.urlsafe_b64encode(tag).decode()[:_TAG_LENGTH]

    def verified(self, purpose: str, signed: str) -> str | None:
        text = signed[:-_TAG_LENGTH]
        return text if signed.isascii() and hmac.compare_digest(self.sign(purpose, text), signed) else None


def caller_of(registry: Registry, issuer: str, proof: Evidence, *, in_use: bool = True) -> Caller | None:
    """Whom a sign-in stands for, by the config and the keys that are in force."""
    settings = registry.settings
    if issuer != settings.public_url or not settings.signs_in:
        return None
    if (person := proof.person) is None:
        return registry.agents.key_holder(proof.key_digest or "", in_use=in_use)
    is_trusted = settings.oidc and settings.oidc.issuer == person.issuer
    return registry.agents.vouched_for(person) if is_trusted else None


class _Cached(NamedTuple):
    digest: str
    expires: float
    owner: str
    issuer: str
    proof: Evidence
    holds: Callable[[], bool]
    credential: str
    client: str


class AccessTokens:
    """Each is read from the store once. Revocations come by store sync, so a later call waits for nothing."""

    def __init__(
        self,
        store: Store,
        registry: Registry,
        api_keys: ApiKeys,
        signer: Signer,
        catch_up: Callable[[], Awaitable[bool]],
    ) -> None:
        self._catch_up = catch_up
        self._store = store
        self._registry = registry
        self._api_keys = api_keys
        self._signer = signer
        self._cache = OrderedDict[str, _Cached | None]()
        self._revoked: frozenset[str] = frozenset()

    async def identify(self, token: str) -> Login:
        cached = self._cache[token] if token in self._cache else await self._load(token)
        if cached is None or cached.expires <= time.time() or cached.digest in self._revoked:
            raise InvalidToken(_NOT_VALID)
        if self._api_keys.in_doubt:
            raise CannotCheck(_STORE_IS_DOWN)
        caller = caller_of(self._registry, cached.issuer, cached.proof)
        if caller is None or (caller.person is None and caller.identity != cached.owner):
            raise InvalidToken("The key or the group that this token rests on no longer gives access.")
        return Login(
            caller, None, cached.holds, cached.proof.key_digest, True, cached.credential, cached.client
        )

    async def read_revocations(self) -> None:
        self._revoked = await self._store.read(records.revoked)

    def forget_expired(self) -> None:
        past = time.time() - _OVERRUN
        for token in [token for token, it in self._cache.items() if it is None or it.expires < past]:
            del self._cache[token]

    async def _load(self, token: str) -> _Cached | None:
        if not (self._signer.verified("access", token) and (sign_in_id := sign_in_of(token))):
            raise InvalidToken(_NOT_VALID)
        digest, cached = digest_of(token), None
        try:
            sign_in, expires_at = await self._store.read(records.find, sign_in_id, digest, "access")
        except StoreError:
            raise CannotCheck(_STORE_IS_DOWN) from None
        if sign_in and expires_at:
            expires, issuer, proof = expires_at.timestamp(), sign_in.request.issuer, sign_in.proof
            proof = proof.model_copy(update={"sealed_token": None})
            if proof.key_digest and not caller_of(self._registry, issuer, proof, in_use=False):
                await self._catch_up()  # Another process may have issued the key a moment ago.
            holds = partial(self._holds, digest, expires + _OVERRUN, issuer, proof)
            cached = _Cached(
                digest,
                expires,
                sign_in.owner,
                issuer,
                proof,
                holds,
                f"sign-in:{sign_in.id}",
                sign_in.request.client_name,
            )
        self._cache[token] = cached
        if len(self._cache) > MOST_CACHED:
            self._cache.popitem(last=False)
        return cached

    def _holds(self, digest: str, until: float, issuer: str, proof: Evidence) -> bool:
        """For a request that is open."""
        if digest in self._revoked or time.time() >= until or self._api_keys.in_doubt:
            return False
        return caller_of(self._registry, issuer, proof, in_use=False) is not None
