"""Signs a person in at the company's provider, as an OpenID Connect relying party."""

import asyncio
import hmac
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, Field, RootModel

from regleta.auth.authentication import CannotCheck, InvalidToken
from regleta.browser.provider import CALLBACK, LoginRefused, Proof, ProviderUnavailable
from regleta.calls import Person
from regleta.errors import quoted, reason
from regleta.features.oidc.claims import person_of
from regleta.features.oidc.issuer import Metadata, WrongAnswer, document
from regleta.features.oidc.login_state import Attempt
from regleta.features.oidc.tokens import Tokens
from regleta.settings.tables import OidcConfig
from regleta.store import Store

GOOGLE = "https://accounts.google.com"
MAX_EXCHANGES = 64

# These are about the person. Any other error is about the gateway or the provider, and signs nobody out.
_REFUSALS = {"invalid_grant", "access_denied", "interaction_required", "login_required", "consent_required"}
_SCOPE_OF_CLAIM = {"sub": "openid", "email": "email", "phone_number": "phone"}

logger = logging.getLogger(__name__)


class _TokenAnswer(BaseModel):
    # Its form is checked here, as the HTTP client's error for a bad header would repeat it.
    access_token: str | None = Field(None, pattern=r"^[!-~]+$", repr=False)
    id_token: str | None = Field(None, repr=False)
    refresh_token: str | None = Field(None, repr=False)
    error: str | None = None
    error_description: str | None = None


class ProviderLogin:
    def __init__(self, config: OidcConfig, public_url: str, store: Store, state_key: bytes) -> None:
        assert config.client_id, "Signing in is on only with a client_id."
        self.config = config
        self._client_id = config.client_id
        self._secret = config.client_secret.get_secret_value() if config.client_secret else None
        self._redirect_uri = public_url.rstrip("/") + CALLBACK
        self._store = store
        self._state_key = state_key
        self._tokens = Tokens(config)
        self._exchanges = asyncio.Semaphore(MAX_EXCHANGES)

    async def begin(self, browser: str, carry: str, *, offline: bool = True) -> str:
        attempt = Attempt.new(self._key_for(browser), carry)
        with self._explained():
            metadata = await self._metadata()
            # Entra does PKCE without saying so, and a provider that has none ignores it.
            query = {
                "response_type": "code",
                "client_id": self._client_id,
                "redirect_uri": self._redirect_uri,
                "scope": self._scope(metadata, offline=offline),
                "state": attempt.state,
                "nonce": attempt.nonce,
                "code_challenge": attempt.challenge,
                "code_challenge_method": "S256",
            }
            # The standard ignores offline_access without this prompt. Entra would ask for an admin.
            if offline and "offline_access" in query["scope"].split() and not metadata.cloud_instance_name:
                query["prompt"] = "consent"
            if offline and metadata.issuer == GOOGLE:
                query |= {"access_type": "offline", "prompt": "consent"}
            if self.config.hosted_domain:
                query["hd"] = self.config.hosted_domain
            return str(metadata.url("authorization_endpoint").copy_merge_params(query))

    def carried(self, browser: str, query: Mapping[str, str]) -> str:
        return self._attempt(browser, query).carry

    async def finish(self, browser: str, query: Mapping[str, str]) -> Proof:
        attempt = self._attempt(browser, query)
        # A provider that is sent a code twice withdraws what it gave the first time.
        await self._store.read(attempt.check_unspent)
        with self._explained():
            metadata = await self._metadata()
            answer = await self._exchange(
                metadata,
                grant_type="authorization_code",
                code=_code_in(query, metadata),
                redirect_uri=self._redirect_uri,
                code_verifier=attempt.verifier,
            )
            if not answer.id_token:
                raise WrongAnswer("It gave no ID token. Allow the client the scope openid.")
            claims = await self._tokens.id_claims(answer.id_token, self._client_id)
            if claims.get("nonce") != attempt.nonce:
                raise LoginRefused("The provider's ID token is for another sign-in. Start again.")
            person = await self._person(metadata, claims, answer.access_token)
        await self._store.write(attempt.spend)
        return Proof(person, answer.refresh_token or None)

    async def refresh(self, proof: Proof) -> Proof:
        # A token goes to no provider but the one that gave it.
        if proof.person.issuer != self.config.issuer:
            raise LoginRefused("The gateway has another identity provider. Sign in again.")
        if not proof.refresh_token:
            raise LoginRefused("The identity provider gave no refresh token. Sign in again.")
        with self._explained():
            metadata = await self._metadata()
            grant = {"grant_type": "refresh_token", "refresh_token": proof.refresh_token}
            if metadata.cloud_instance_name:
                grant["scope"] = self._scope(metadata, offline=True)  # Or Entra may give no ID token.
            answer = await self._exchange(metadata, **grant)
        with self._explained(answer.refresh_token):
            claims = await self._tokens.id_claims(answer.id_token, self._client_id) if answer.id_token else {}
            person = await self._person(metadata, claims, answer.access_token)
        if person.subject != proof.person.subject:
            raise LoginRefused("The identity provider answered about someone else. Sign in again.")
        return Proof(person, answer.refresh_token or proof.refresh_token)

    def _attempt(self, browser: str, query: Mapping[str, str]) -> Attempt:
        return Attempt.from_state(self._key_for(browser), query.get("state", ""))

    def _key_for(self, browser: str) -> bytes:
        """A state is good in one browser, and at the provider that it was made for."""
        purpose = ascii(("login", self.config.issuer, self._client_id, browser))
        return hmac.digest(self._state_key, purpose.encode(), "sha256")

    async def _metadata(self) -> Metadata:
        """With the keys at hand, so that no code or refresh token is spent on what cannot be checked."""
        issuer = self._tokens.issuer
        issuer.keep_fresh()
        if not issuer.keys:
            await issuer.refresh()
        if not (issuer.metadata and issuer.keys):
            raise WrongAnswer(issuer.problem or "It publishes no keys.")
        return issuer.metadata

    def _scope(self, metadata: Metadata, *, offline: bool) -> str:
        """Google and others refuse a scope that they do not know, so only those they list are added."""
        usual = [] if self.config.scopes else [_SCOPE_OF_CLAIM.get(self.config.claim, "profile"), "groups"]
        wanted = [*usual, "offline_access"] if offline else usual
        known = metadata.scopes_supported or ("email", "profile", "phone", "offline_access")
        return " ".join(dict.fromkeys(["openid", *self.config.scopes, *(it for it in wanted if it in known)]))

    async def _exchange(self, metadata: Metadata, **form: str) -> _TokenAnswer:
        methods = metadata.token_endpoint_auth_methods_supported or ["client_secret_basic"]
        auth = None
        if self._secret and "client_secret_basic" in methods:
            auth = quote(self._client_id, safe=""), quote(self._secret, safe="")
        else:
            form |= {"client_id": self._client_id} | ({"client_secret": self._secret} if self._secret else {})
        if self._exchanges.locked():
            raise WrongAnswer(f"{MAX_EXCHANGES} requests are waiting for it.")
        async with (
            self._exchanges,
            self._tokens.issuer.connected() as http,
            http.stream("POST", metadata.url("token_endpoint"), data=form, auth=auth) as response,
        ):
            may_explain = response.status_code in (400, 401, 403)
            answer = await document(response, _TokenAnswer, any_status=may_explain)
        if answer.error or may_explain:
            said = ": ".join(filter(None, (answer.error, answer.error_description)))
            # Some providers repeat what they were sent.
            for secret in filter(None, (self._secret, *map(form.get, ("code", "refresh_token")))):
                said = said.replace(secret, "***").replace(quote(secret, safe=""), "***")
            if answer.error in _REFUSALS:
                raise LoginRefused(f"The identity provider refused: {quoted(said)}.")
            raise WrongAnswer(
                f"It answered HTTP {response.status_code}, {quoted(said)}. "
                "Check oidc.client_id, oidc.client_secret and what the provider allows that client."
            )
        if not (answer.access_token or answer.id_token):
            raise WrongAnswer("It answered with no token.")
        return answer

    async def _person(self, metadata: Metadata, claims: dict[str, Any], access_token: str | None) -> Person:
        """From the ID token's claims, and from userinfo where they leave something out."""
        name = self.config.claim
        has_name = name in claims and (name != "email" or "email_verified" in claims)
        if not (has_name and person_of(claims, self.config).groups) and access_token:
            more = await self._userinfo(metadata, access_token)
            if more and claims and more.get("sub") != claims["sub"]:
                raise LoginRefused("The identity provider's userinfo is about someone else.")
            claims = more | claims
        if missing := next((it for it in ("sub", name) if not claims.get(it)), None):
            raise LoginRefused(
                f"The identity provider gave no {quoted(missing)} claim. Sign in again, and if this stays, "
                "ask an admin to check oidc.claim and oidc.scopes."
            )
        person = person_of(claims, self.config)
        # Anyone can make a private Google account under a work address, and keep it after leaving.
        is_private = metadata.issuer == GOOGLE and not claims.get("hd")
        if is_private and name == "email" and not person.name.lower().endswith("@gmail.com"):
            raise LoginRefused("This is a private Google account. Sign in with your organization's.")
        return person

    async def _userinfo(self, metadata: Metadata, access_token: str) -> dict[str, Any]:
        if not metadata.userinfo_endpoint:
            return {}
        headers = {"Authorization": f"Bearer {access_token}"}
        async with (
            self._tokens.issuer.connected() as http,
            http.stream("GET", metadata.url("userinfo_endpoint"), headers=headers) as response,
        ):
            # Entra's refuses a token whose scopes are another API's.
            if response.status_code == 401:
                return {}
            return (await document(response, RootModel[dict[str, Any]])).root

    @contextmanager
    def _explained(self, new_refresh_token: str | None = None) -> Iterator[None]:
        """The person learns why they are refused. What is wrong with the provider is for the log."""
        try:
            yield
        except InvalidToken as error:
            raise LoginRefused(str(error)) from None
        except (WrongAnswer, CannotCheck, httpx2.HTTPError, httpx2.InvalidURL) as error:
            logger.warning("Cannot sign in at %s. %s", self.config.issuer, reason(error))
            outage = ProviderUnavailable(
                "The gateway cannot use the identity provider. Try again in a moment; its log says why."
            )
            outage.refresh_token = new_refresh_token
            raise outage from None


def _code_in(query: Mapping[str, str], metadata: Metadata) -> str:
    """RFC 9207's `iss` tells this provider's answer from another's."""
    unstated = None if metadata.authorization_response_iss_parameter_supported else metadata.issuer
    if query.get("iss", unstated) != metadata.issuer:
        raise LoginRefused("The answer is not from the gateway's identity provider. Start again.")
    if "error" in query or not query.get("code"):
        said = ": ".join(filter(None, map(query.get, ("error", "error_description")))) or "no code"
        raise LoginRefused(f"The identity provider did not sign you in: {quoted(said)}.")
    return query["code"]
