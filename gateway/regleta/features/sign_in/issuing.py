"""Gives codes, and trades codes and refresh tokens for tokens, as the provider of the SDK's handlers."""

import asyncio
import base64
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, TokenError
from mcp.shared.auth import OAuthToken
from pydantic import AnyUrl
from sqlalchemy import Connection

from regleta.auth.authentication import digest_of
from regleta.browser.provider import LoginRefused, Proof, Provider, ProviderUnavailable
from regleta.calls import Caller
from regleta.encryption import Vault, VaultError
from regleta.features.sign_in import clients, records
from regleta.features.sign_in.clients import Client, TryLater
from regleta.features.sign_in.records import Evidence, Kind, NewToken, Request, SignIn
from regleta.features.sign_in.tokens import Signer, caller_of, sign_in_of
from regleta.runtime.registry import Registry
from regleta.store import Store
from regleta.store.tables import now
from regleta.tasks import TICK

CODE_LIFE = timedelta(minutes=2)
ACCESS_BY_KEY = timedelta(hours=1)
ACCESS_BY_PROVIDER = timedelta(minutes=10)
"""Short, as only a refresh finds out what has changed at the provider. A key is checked at every call."""
REFRESH_LIFE = timedelta(days=30)
LIFE_UNCHECKED = timedelta(hours=8)
"""Of a sign-in for which the provider gave no refresh token."""
TRUSTED_IN_AN_OUTAGE = timedelta(hours=1)

_PURPOSE = "sign-in"
_TURN_TRIES = 60
_UNCONFIRMED = "The company's provider cannot confirm this sign-in now. Try again later."
_OVER = "This sign-in has ended. Sign in again."

logger = logging.getLogger(__name__)


class TokenIssuer:
    def __init__(
        self,
        store: Store,
        registry: Registry,
        signer: Signer,
        vault: Vault,
        provider: Callable[[], Provider | None],
        catch_up: Callable[[], Awaitable[bool]],
    ) -> None:
        """`catch_up` reads what has changed in the store, and says whether it could."""
        self._store = store
        self._registry = registry
        self._signer = signer
        self._vault = vault
        self._provider = provider
        self._catch_up = catch_up

    async def evidence(self, sign_in_id: str, proof: Proof) -> Evidence:
        sealed = await self._sealed(sign_in_id, proof.refresh_token)
        return Evidence(person=proof.person, sealed_token=sealed, checked_at=now(), asked_at=now())

    async def new_code(
        self, sign_in_id: str, client_id: str, request: Request, caller: Caller, proof: Evidence
    ) -> str | None:
        """None if this request has had its code."""
        sign_in = SignIn(
            id=sign_in_id,
            owner=caller.identity,
            agent=caller.agent.name,
            client=client_id,
            request=request,
            proof=proof,
            created_at=now(),
            expires_at=now() + CODE_LIFE,
        )
        code = self._signer.new_token("code", sign_in_id)

        def begin(connection: Connection) -> bool:
            is_new = records.begin(connection, sign_in, NewToken(digest_of(code), "code", sign_in.expires_at))
            clients.keep(connection, client_id, sign_in.owner)
            return is_new

        return code if await self._store.write(begin) else None

    async def end(self, sign_in_id: str, why: str, owner: str | None = None) -> bool:
        """It returns once this process refuses the tokens. The others follow at their next store sync."""
        ended = await self._store.write(records.end, sign_in_id, why, owner)
        await self._catch_up()
        return ended

    async def load_authorization_code(self, client: Client, code: str) -> AuthorizationCode | None:
        if not (sign_in := await self._find("code", code)):
            return None
        request = sign_in.request
        return AuthorizationCode(
            code=code,
            scopes=request.scopes,
            expires_at=sign_in.expires_at.timestamp(),
            client_id=sign_in.client,
            code_challenge=request.code_challenge,
            redirect_uri=AnyUrl(request.redirect_uri),
            redirect_uri_provided_explicitly=request.redirect_uri_was_given,
        )

    async def exchange_authorization_code(self, client: Client, code: AuthorizationCode) -> OAuthToken:
        if not (sign_in := await self._find("code", code.code)):
            raise TokenError("invalid_grant", _OVER)
        await self._check_access(sign_in)
        answer, new = self._new_tokens(client, sign_in)
        if not await self._store.write(records.redeem, sign_in.id, digest_of(code.code), new):
            await self._catch_up()
            raise TokenError("invalid_grant", "A code works once. Sign in again.")
        return answer

    async def load_refresh_token(self, client: Client, token: str) -> RefreshToken | None:
        if not (sign_in := await self._find("refresh", token)):
            return None
        expires = int(sign_in.expires_at.timestamp())
        return RefreshToken(
            token=token, client_id=sign_in.client, scopes=sign_in.request.scopes, expires_at=expires
        )

    async def exchange_refresh_token(
        self, client: Client, token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        sign_in_id, digest = sign_in_of(token.token) or "", digest_of(token.token)
        sign_in, works_until = await self._store.search(records.find, sign_in_id, digest, "refresh")
        if not (sign_in and works_until):
            raise await self._ended(
                sign_in_id, "An old refresh token came back, so one may have been stolen."
            )
        if await self._store.search(records.count_access_tokens, sign_in_id) >= records.MOST_TOKENS:
            raise TryLater("This client refreshes too often. Use each access token until it expires.", 429)
        if sign_in.proof.sealed_token:
            sign_in = await self._rechecked(sign_in)
        await self._check_access(sign_in)
        answer, new = self._new_tokens(client, sign_in)

        def rotate(connection: Connection) -> bool:
            clients.keep(connection, sign_in.client, sign_in.owner)
            return records.rotate(connection, sign_in_id, digest, new)

        if not await self._store.write(rotate):
            raise TokenError("invalid_grant", _OVER)
        return answer

    async def load_access_token(self, token: str) -> AccessToken | None:
        """For revocation alone."""
        sign_in = await self._find("access", token)
        return AccessToken(token=token, client_id=sign_in.client, scopes=[]) if sign_in else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        await self.end(sign_in_of(token.token) or "", "The client revoked its token.")

    async def _sealed(self, sign_in_id: str, token: str | None) -> str | None:
        if not token:
            return None
        # The vault may first have to read or derive its key.
        sealed = await asyncio.to_thread(self._vault.seal, token.encode(), purpose=_PURPOSE, owner=sign_in_id)
        return base64.b64encode(sealed).decode()

    async def _find(self, kind: Kind, token: str) -> SignIn | None:
        """The sign-in that this token was given for, even if the token is spent."""
        if not (sign_in_id := sign_in_of(token)):
            return None
        sign_in, works_until = await self._store.search(records.find, sign_in_id, digest_of(token), kind)
        # The row is enough: a store that was copied to another database has another state key.
        return sign_in if works_until or self._signer.verified(kind, token) else None

    async def _ended(self, sign_in_id: str, why: str) -> TokenError:
        await self.end(sign_in_id, why)
        return TokenError("invalid_grant", f"{why} {_OVER}")

    async def _check_access(self, sign_in: SignIn) -> None:
        if self._has_access(sign_in):
            return
        # Only a process that is up to date may end a sign-in for good.
        if not await self._catch_up() or any(self._registry.agents.suspended):
            raise TryLater("This gateway process cannot check the sign-in now. Try again.")
        if not self._has_access(sign_in):
            lost = "The person has" if sign_in.proof.person else "Its key gives"
            raise await self._ended(sign_in.id, f"{lost} no access any more.")

    def _has_access(self, sign_in: SignIn) -> bool:
        caller = caller_of(self._registry, sign_in.request.issuer, sign_in.proof)
        return caller is not None and (caller.person is not None or caller.identity == sign_in.owner)

    async def _rechecked(self, sign_in: SignIn) -> SignIn:
        """With the person as the provider has them now, or in an outage as it last had them."""
        locked = await self._take_turn(sign_in)
        proof = locked.proof
        try:
            # Racing refreshes share one answer, or one failure to get it.
            if proof.asked_at == sign_in.proof.asked_at:
                proof = await self._ask_provider(locked)
        except LoginRefused as error:
            raise await self._ended(sign_in.id, f"The provider refused it. {error}") from None
        except (ProviderUnavailable, VaultError) as error:
            logger.warning("Cannot check the sign-in of %s at the provider. %s", sign_in.agent, error)
            # The provider may have replaced its refresh token before it failed.
            newer = error.refresh_token if isinstance(error, ProviderUnavailable) else None
            sealed = await self._sealed(sign_in.id, newer) or proof.sealed_token
            proof = proof.model_copy(update={"asked_at": now(), "sealed_token": sealed})
        finally:
            await self._store.write(records.unlock, locked, proof)
        if proof.person != locked.proof.person:
            await self._catch_up()
        if now() - proof.checked_at > TRUSTED_IN_AN_OUTAGE:
            raise TryLater(_UNCONFIRMED)
        return sign_in.model_copy(update={"proof": proof})

    async def _take_turn(self, sign_in: SignIn) -> SignIn:
        for _ in range(_TURN_TRIES):
            if locked := await self._store.write(records.lock, sign_in.id):
                return locked
            if not await self._store.search(records.get, sign_in.id):
                raise TokenError("invalid_grant", _OVER)
            await asyncio.sleep(TICK)
        raise TryLater(_UNCONFIRMED)

    async def _ask_provider(self, sign_in: SignIn) -> Evidence:
        person, provider, oidc = sign_in.proof.person, self._provider(), self._registry.settings.oidc
        # Its refresh token must not go to another issuer.
        if not (person and provider and oidc and oidc.issuer == person.issuer):
            raise LoginRefused("The gateway no longer uses that provider.")
        sealed = base64.b64decode(sign_in.proof.sealed_token or "")
        token = (
            await asyncio.to_thread(self._vault.open, sealed, purpose=_PURPOSE, owner=sign_in.id)
        ).decode()
        fresh = await provider.refresh(Proof(person, token))
        return await self.evidence(sign_in.id, Proof(fresh.person, fresh.refresh_token or token))

    def _new_tokens(self, client: Client, sign_in: SignIn) -> tuple[OAuthToken, list[NewToken]]:
        moment, proof = now(), sign_in.proof
        is_unchecked = proof.person and not proof.sealed_token
        last = proof.checked_at + LIFE_UNCHECKED if is_unchecked else moment + REFRESH_LIFE
        ends: dict[Kind, datetime] = {
            "access": min(moment + (ACCESS_BY_PROVIDER if proof.person else ACCESS_BY_KEY), last)
        }
        if "refresh_token" in client.grant_types:
            ends["refresh"] = last
        tokens = {kind: self._signer.new_token(kind, sign_in.id) for kind in ends}
        answer = OAuthToken(
            access_token=tokens["access"],
            expires_in=int((ends["access"] - moment).total_seconds()),
            refresh_token=tokens.get("refresh"),
            scope=" ".join(sign_in.request.scopes) or None,
        )
        return answer, [NewToken(digest_of(tokens[kind]), kind, end) for kind, end in ends.items()]
