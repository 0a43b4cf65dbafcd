"""Puts the authorization server together, and joins it to the gateway."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from mcp.server.auth.routes import AUTHORIZATION_PATH
from starlette.types import ASGIApp

from regleta.auth.authentication import ApiKeys, Login
from regleta.browser.identification import Identification
from regleta.browser.pages import page_route
from regleta.calls import Caller
from regleta.encryption import Vault
from regleta.extensions import Extension, Jobs
from regleta.features.sign_in import consent, console, records
from regleta.features.sign_in.clients import Clients
from regleta.features.sign_in.endpoints import Endpoints
from regleta.features.sign_in.issuing import TokenIssuer
from regleta.features.sign_in.tokens import AccessTokens, Signer, caller_of
from regleta.masking import TOKEN_PREFIX
from regleta.runtime.registry import Registry
from regleta.store import Store
from regleta.tasks import PeriodicTask
from regleta.transports.paths import WELL_KNOWN, is_endpoint, is_metadata, metadata_path

_CLEANING_INTERVAL = 60


class SignedInClient(NamedTuple):
    id: str
    name: str
    """The client's own word."""
    destination: str
    created_at: datetime
    refreshed_at: datetime


class SignIn(Extension):
    def __init__(
        self,
        store: Store,
        registry: Registry,
        api_keys: ApiKeys,
        people: Identification,
        vault: Vault,
        state_key: bytes,
        catch_up: Callable[[], Awaitable[bool]],
    ) -> None:
        self._store = store
        self._registry = registry
        signer = Signer(state_key)
        clients = Clients(store, lambda: registry.settings.client_metadata_hosts)
        self._access = AccessTokens(store, registry, api_keys, signer, catch_up)
        self._issuer = TokenIssuer(store, registry, signer, vault, lambda: people.provider, catch_up)
        pages = consent.Consent(registry, clients, self._issuer, signer, people)
        self._console = console.ConsoleSignIn(store, registry, people)
        self._routes = Endpoints(self._url, clients, self._issuer).routes | {
            AUTHORIZATION_PATH: page_route(self._url, GET=pages.authorize),
            consent.PATH: page_route(self._url, POST=pages.decide),
            **self._console.routes,
        }
        self._cleaning = PeriodicTask("delete expired sign-ins", [self._clean], _CLEANING_INTERVAL)

    async def identify(self, token: str) -> Login | None:
        if token.startswith(console.PREFIX):
            return await self._console.identify(token)
        return await self._access.identify(token) if token.startswith(TOKEN_PREFIX) else None

    def challenge(self, host: str, path: str, *, had_token: bool) -> Iterable[str]:
        if self._registry.settings.signs_in:
            if had_token:
                yield 'error="invalid_token"'
            if is_endpoint(path):
                yield f'resource_metadata="{self._url()}{metadata_path(path)}"'

    def keyless_route(self, path: str) -> ASGIApp | None:
        if not self._registry.settings.signs_in:
            return None
        return self._routes.get(WELL_KNOWN if is_metadata(path) else path)

    def jobs(self) -> Jobs:
        return Jobs(follow={records.TOPIC: self._access.read_revocations})

    def start(self) -> None:
        self._cleaning.start()

    async def stop(self, by: float) -> None:
        self._cleaning.abandon()

    async def clients_of(self, caller: Caller) -> list[SignedInClient]:
        return [
            SignedInClient(
                it.id, it.request.client_name, it.request.destination, it.created_at, it.refreshed_at
            )
            for it in await self._store.read(records.owned_by, caller.identity)
            if it.refreshed_at and caller_of(self._registry, it.request.issuer, it.proof, in_use=False)
        ]

    async def sign_out(self, caller: Caller, sign_in_id: str) -> bool:
        """False if the caller has no such sign-in."""
        why = "It was ended on the account page."
        return sign_in_id.isalnum() and await self._issuer.end(sign_in_id, why, caller.identity)

    def _url(self) -> str:
        return self._registry.settings.public_url or ""

    async def _clean(self) -> None:
        self._access.forget_expired()
        await self._store.write(records.delete_expired)
