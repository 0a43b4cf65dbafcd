"""Checks an issuer's JWTs, each one once."""

import re
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import jwt

from regleta.auth.authentication import CannotCheck, InvalidToken, digest_of
from regleta.calls import Person
from regleta.errors import quoted
from regleta.features.oidc.claims import person_of
from regleta.features.oidc.issuer import Issuer, PublicKey
from regleta.settings.tables import OidcConfig
from regleta.transports.paths import mounts_in

# With a symmetric one, whoever can check a token can make one.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
LEEWAY = 30
MAX_LENGTH = 24 * 1024
REMEMBERED = 20_000

# RFC 9068's media type, and Okta's variant of it.
_ACCESS_TOKEN_TYPE = re.compile(r"(application/)?(.+-)?at\+jwt")
# Keycloak names the kind in the claim `typ`, Cognito in `token_use` and ForgeRock in `tokenName`.
_KIND_CLAIMS = ("typ", "token_use", "tokenName")
_OTHER_KINDS = {
    "id": "an ID token",
    "id_token": "an ID token",
    "refresh": "a refresh token",
    "refresh_token": "a refresh token",
    "offline": "a refresh token",
    "logout": "a logout token",
}

_Signed = tuple[dict[str, Any], dict[str, Any], PublicKey]
"""A token's header and claims, and the key that signed them."""


@dataclass(frozen=True, slots=True)
class Verified:
    """What a token said, and what that rests on."""

    person: Person
    expires: int
    key: PublicKey
    config: OidcConfig
    mounts: frozenset[str] | None = None
    """If its audience is a narrowed endpoint, it is good for those mounts alone."""


class IssuerUnavailable(CannotCheck):
    """The issuer's keys cannot be fetched."""


class Tokens:
    def __init__(self, config: OidcConfig) -> None:
        self.config = config
        self.issuer = Issuer(config.issuer)
        self._verified: OrderedDict[str, Verified] = OrderedDict()

    async def verify(self, token: str) -> Verified:
        """Raises `InvalidToken`, or `IssuerUnavailable` when there is no telling."""
        digest = digest_of(token)
        if (known := self._verified.get(digest)) and self.still_holds(known):
            self._verified.move_to_end(digest)
            return known
        verified = self._verified[digest] = await self._check(token)
        if len(self._verified) > REMEMBERED:
            self._verified.popitem(last=False)
        return verified

    def still_holds(self, verified: Verified) -> bool:
        in_time = time.time() < verified.expires
        return in_time and verified.config is self.config and verified.key in self.issuer.keys

    async def _check(self, token: str) -> Verified:
        if self.config.audience is None:
            raise InvalidToken(
                "This gateway takes no tokens of the issuer's: it has no oidc.audience. Sign in."
            )
        audience, mounts = _audience_of(token, self.config.audience)
        header, claims, key = await self._signed(token, audience, self.config.claim)
        _require_bearer_access_token(header, claims)
        return Verified(person_of(claims, self.config), int(claims["exp"]) + LEEWAY, key, self.config, mounts)

    async def id_claims(self, token: str, client_id: str) -> dict[str, Any]:
        """Of an ID token that the issuer has just handed to this client. Raises as `verify` does."""
        _, claims, _ = await self._signed(token, client_id, "sub")
        if claims.get("azp", client_id) != client_id:
            raise InvalidToken("The ID token was issued to another client.")
        return claims

    async def _signed(self, token: str, audience: str, required: str) -> _Signed:
        if len(token) > MAX_LENGTH:
            raise InvalidToken(f"The token is longer than {MAX_LENGTH} characters.")
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                raise InvalidToken(f"The token's algorithm is not one of {', '.join(ALGORITHMS)}.")
            if signed := self._with_known_keys(token, header, audience, required):
                return signed
            await self.issuer.refresh()
            if signed := self._with_known_keys(token, header, audience, required):
                return signed
        except jwt.PyJWTError as error:
            raise InvalidToken(self._explain(error, audience)) from None
        if self.issuer.problem:
            raise IssuerUnavailable("The token cannot be checked, as the issuer's keys cannot be fetched.")
        raise InvalidToken("The token is not signed with any of the issuer's keys.")

    def _with_known_keys(
        self, token: str, header: dict[str, Any], audience: str, required: str
    ) -> _Signed | None:
        for key in self.issuer.keys:
            if header.get("kid") not in (None, key.kid) or key.alg not in (None, header["alg"]):
                continue
            try:
                claims = jwt.decode(
                    token,
                    jwt.PyJWK(key.model_dump(exclude_none=True), header["alg"]),
                    ALGORITHMS,
                    options={"require": ["exp", required], "enforce_minimum_key_length": True},
                    issuer=self.config.issuer,
                    audience=audience,
                    leeway=LEEWAY,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
            return header, claims, key
        return None

    def _explain(self, error: jwt.PyJWTError, audience: str) -> str:
        """In words of our own, since some of PyJWT's repeat a part of the token."""
        match error:
            case jwt.ExpiredSignatureError():
                return "The token has expired."
            case jwt.ImmatureSignatureError():
                return "The token is not valid yet."
            case jwt.InvalidIssuerError():
                return f"The token's issuer is not {quoted(self.config.issuer)}."
            case jwt.InvalidAudienceError():
                return f"The token's audience is not {quoted(audience)}."
            case jwt.MissingRequiredClaimError():
                return f"The token has no {quoted(error.claim)} claim."
        return "The token is not a well-formed JWT."


def _audience_of(token: str, audience: str) -> tuple[str, frozenset[str] | None]:
    """Which audience to check the token for, and the mounts that this narrows it to.

    An issuer that heeds `resource` (RFC 8707) names the URL that the client called, which may be narrowed.
    """
    base, mcp, rest = audience.removesuffix("/").rpartition("/mcp")
    if not mcp or rest or len(token) > MAX_LENGTH:
        return audience, None
    try:
        claimed = jwt.decode(token, options={"verify_signature": False}).get("aud")
    except jwt.PyJWTError:
        return audience, None  # The check itself says what is wrong.
    names = claimed if isinstance(claimed, list) else [claimed]
    ours = [name for name in names if isinstance(name, str) and name.startswith(base)]
    for name in () if audience in ours else ours:
        if (mounts := mounts_in(name.removeprefix(base))) is not None:
            return name, mounts
    return audience, None


def _require_bearer_access_token(header: dict[str, Any], claims: dict[str, Any]) -> None:
    """An issuer signs every kind of token with the same keys, and may give them the same audience."""
    if kind := _other_kind(str(header.get("typ", "")).lower(), claims):
        raise InvalidToken(f"The token is {kind}. Send an access token.")
    if claims.get("cnf") or str(claims.get("typ")).lower() == "dpop":
        raise InvalidToken(
            "The token is bound to a key, by DPoP or a client certificate, and Regleta checks neither. "
            "Send a bearer token."
        )


def _other_kind(media_type: str, claims: dict[str, Any]) -> str | None:
    """Only what is known to be wrong: most issuers' access tokens do not say that they are one."""
    if _ACCESS_TOKEN_TYPE.fullmatch(media_type):
        return None
    if "+" in media_type:
        return f"of the type {quoted(media_type)}"
    labels = [media_type, *(str(claims.get(name)).lower() for name in _KIND_CLAIMS)]
    if kind := next(filter(None, map(_OTHER_KINDS.get, labels)), None):
        return kind
    if isinstance(claims.get("events"), dict):
        return "a logout token or another security event"
    # Older Keycloaks and Azure AD B2C copy the nonce into access tokens, which have scopes too.
    grants_access = "scope" in claims or "scp" in claims or "bearer" in labels
    if "at_hash" in claims or "c_hash" in claims or ("nonce" in claims and not grants_access):
        return "an ID token"
    return None
