"""Connects, refreshes and revokes accounts through the SDK's OAuth client, whose state is in our store.

The SDK takes a lock in that store before it refreshes, so one process does it for all.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

import httpx2
from mcp.client.oauth import (
    AuthContext,
    AuthorizationFailedError,
    AuthorizationRequiredError,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    Tokens,
    UserAuth,
)
from sqlalchemy import Connection

from regleta.encryption import Vault, VaultError
from regleta.errors import CallFailed
from regleta.features.accounts.credential_store import BadCredential, CredentialStore, destination_of
from regleta.settings import MountConfig
from regleta.store import Store, credentials
from regleta.store.credentials import Slot
from regleta.store.tables import now

CALLBACK = "/account/callback/{issuer_hash}"

_FLOW = "OAuth flow"
_FLOW_SECONDS = 3600
_WITHOUT_PROXY = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
_CLEARER = {
    "access_denied": "Access was not granted.",
    "insecure_server_url": "The server, its issuer and the gateway's public_url must use https.",
    "issuer_not_listed": "The server does not name the issuer in the mount's oauth table.",
    "resource_mismatch": "The server's metadata is for another URL than the mount's.",
}


class OAuthAccounts:
    def __init__(self, store: Store, vault: Vault, config_of: Callable[[str], MountConfig | None]) -> None:
        """Blocks while it loads the certificates, once for all the SDK's short-lived clients."""
        self._config_of = config_of
        self._app = OAuthApp(
            "Regleta",
            store=_SealedStore(store, vault),
            server_settings=self._settings,
            http_client_factory=partial(
                httpx2.AsyncClient, verify=httpx2.create_ssl_context(), mounts=_WITHOUT_PROXY
            ),
        )

    async def begin(self, slot: Slot, config: MountConfig, session: str, base_url: str) -> str:
        with _explained(f"Cannot connect {slot.mount}."):
            request = await self._auth(slot, config).start_authorization(
                session_id=session, redirect_uri=base_url.rstrip("/") + CALLBACK
            )
        return request.url

    async def finish(self, owner: str, callback_url: str, session: str) -> tuple[Slot, str, bool]:
        """Gives the slot, its destination, and whether an earlier callback has already done this."""
        with _explained("The account was not connected."):
            result = await self._app.finish_authorization(callback_url, user_id=owner, session_id=session)
        return *_place(result), result.repeated

    async def tokens(self, slot: Slot, config: MountConfig, refused: str | None) -> Tokens | None:
        """Refreshed if they are due or `refused`. None if only their owner can get new ones."""
        auth = self._auth(slot, config)
        with _explained(f"Cannot renew your access to {slot.mount}."), suppress(AuthorizationRequiredError):
            await auth.get_access_token(rejected_token=refused)
            return await auth.get_tokens()
        return None

    async def revoke(self, slot: Slot, config: MountConfig) -> None:
        """As far as the server lets us. The SDK logs a failure."""
        with suppress(OAuthError):
            await self._auth(slot, config).delete_tokens()

    def _auth(self, slot: Slot, config: MountConfig) -> UserAuth:
        account = f"{slot.mount} {destination_of(config)}"
        return self._app.auth(str(config.url), user_id=slot.owner, account=account)

    async def _settings(self, context: AuthContext) -> ServerSettings:
        slot, destination = _place(context)
        config = self._config_of(slot.mount)
        if config is None or destination_of(config) != destination:
            raise OAuthError("The mount's settings have changed meanwhile")
        if (oauth := config.oauth) is None:
            return ServerSettings()
        secret = oauth.client_secret.get_secret_value() if oauth.client_secret else None
        return ServerSettings(
            client=RegisteredClient(issuer=oauth.issuer, client_id=oauth.client_id, client_secret=secret),
            scopes=oauth.scopes or None,
            resource=oauth.resource,
            allow_insecure_http=oauth.allow_insecure_http,
        )


class _SealedStore:
    """The SDK's `OAuthStore`. Tokens are credentials; all else that it stores belongs to a flow."""

    def __init__(self, store: Store, vault: Vault) -> None:
        self._store = store
        self._vault = vault
        self._credentials = CredentialStore(vault)

    async def get(self, key: StoreKey, /) -> str | None:
        if key.kind == "tokens" and key.context:
            found = await self._store.read(self._credentials.read, *_place(key.context))
            return found[1] if found else None
        return await self._store.read(self._read_flow, str(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind == "tokens" and key.context:
            return await self._store.write(self._credentials.replace, *_place(key.context), expected, value)
        return await self._store.write(self._replace_flow, str(key), expected, value, ttl or _FLOW_SECONDS)

    def _read_flow(self, connection: Connection, flow_id: str) -> str | None:
        sealed = credentials.read_flow(connection, flow_id)
        return self._vault.open(sealed, purpose=_FLOW, owner=flow_id).decode() if sealed else None

    def _replace_flow(
        self, connection: Connection, flow_id: str, expected: str | None, value: str | None, seconds: int
    ) -> bool:
        if self._read_flow(connection, flow_id) != expected:
            return False
        if value is None:
            credentials.delete_flow(connection, flow_id)
        else:
            sealed = self._vault.seal(value.encode(), purpose=_FLOW, owner=flow_id)
            owner = json.loads(value)["context"]["user_id"]
            credentials.write_flow(connection, flow_id, owner, sealed, now() + timedelta(seconds=seconds))
        return True


def _place(context: AuthContext) -> tuple[Slot, str]:
    mount, destination = str(context.account).split()
    return Slot(context.user_id, mount), destination


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """The SDK's messages hold no secret. A server's own description might, so it is left out."""
    try:
        yield
    except PreRegistrationRequiredError as error:
        raise CallFailed(
            f"{failure} {error.issuer} does not register clients by itself. An admin must register one "
            f"there, with the redirect URI {error.redirect_uri}, and put it in the mount's oauth table."
        ) from None
    except OAuthError as error:
        if isinstance(error.__cause__, VaultError):
            raise error.__cause__ from None
        message = f"{failure} {_CLEARER.get(error.reason, f'{error}.')}"
        if isinstance(error, AuthorizationFailedError):
            raise BadCredential(f"{message} Start again.") from None
        again = " Try again soon." if isinstance(error, OAuthUnavailableError) else ""
        raise CallFailed(message + again) from None
