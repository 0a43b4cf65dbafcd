"""Each caller's credentials for the mounts that have an `account`: connecting, using and ending them.

Every process knows who is connected, and follows the changes. It decrypts a token only to use it.
"""

import asyncio
import logging
import math
import re
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from regleta.calls import ANONYMOUS, Caller
from regleta.encryption import Vault, VaultError
from regleta.errors import Forbidden, NotFound, quoted
from regleta.extensions import Extension, Jobs
from regleta.features.accounts.credential_store import BadCredential, CredentialStore, destination_of
from regleta.runtime.registry import Registry
from regleta.settings import MountConfig
from regleta.store import Store, credentials
from regleta.store.credentials import Slot, State

if TYPE_CHECKING:
    from regleta.features.accounts.oauth import OAuthAccounts

__all__ = ["Account", "BadCredential", "Credentials"]

LONGEST_TOKEN = 8192
MOST_CACHED = 20_000

_SEALED_PER_ROUND = 100
_REFRESH_MARGIN = 30
_SCHEME = re.compile(r"^bearer\s+", re.IGNORECASE)
_SAFE_IN_A_HEADER = re.compile(r"[!-~]+")

logger = logging.getLogger(__name__)


class Account(NamedTuple):
    """What a caller is shown of one mount."""

    mount: str
    kind: str
    connected: bool
    since: datetime | None
    problem: str | None


@dataclass(slots=True)
class _Cached:
    config: MountConfig
    token: str | None = field(default=None, repr=False)
    until: float = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def serves(self, refused: str | None) -> bool:
        return self.token != refused and time.time() < self.until


class Credentials(Extension):
    def __init__(
        self, store: Store, vault: Vault, registry: Registry, catch_up: Callable[[], Awaitable[bool]]
    ) -> None:
        """`catch_up` reads what other processes have stored."""
        self._store = store
        self._vault = vault
        self._registry = registry
        self._catch_up = catch_up
        self._rows = CredentialStore(vault)
        self._revision, states = store.read_now(credentials.changed_since, 0)
        self._states = {slot: its for slot, its in states.items() if its}
        self._cache = OrderedDict[tuple[str, str], _Cached]()
        self._listeners: list[Callable[[str, str], None]] = []
        self._to_seal_again: list[tuple[Slot, str]] = []
        self._oauth_accounts: OAuthAccounts | None = None
        # Or a slow reading could overwrite a later one, and bring an ended account back.
        self._reading = asyncio.Lock()

    def start(self) -> None:
        for warning in self.warnings():
            logger.error("%s", warning)
        ids = self._vault.key_ids
        current = ((slot, credentials.newest(states, ids)) for slot, states in self._states.items())
        self._to_seal_again = [(slot, it.destination) for slot, it in current if it and it.key_id != ids[0]]

    def jobs(self) -> Jobs:
        return Jobs(follow={credentials.TOPIC: self._follow}, write=[self._seal_some_again])

    def warnings(self) -> list[str]:
        ids = self._vault.key_ids
        locked = sum(credentials.newest(states, ids) is None for states in self._states.values())
        problem = f"{locked} of the connected accounts cannot be used: they were encrypted with another key."
        return [f"{problem} {self._vault.advice}"] if locked else []

    # For the mounts.

    def on_change(self, listener: Callable[[str, str], None]) -> Callable[[], None]:
        """It gets the identity and the mount at each connection, disconnection or refusal, in any process.

        Gives the function that removes it.
        """
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    def connected(self, identity: str, mount: str) -> bool:
        return self._account(Slot(identity, mount)).connected

    def problem(self, identity: str, mount: str) -> str | None:
        """Why an account that was connected is not."""
        return self._account(Slot(identity, mount)).problem

    async def token(
        self, identity: str, mount: str, config: MountConfig, *, refused: str | None = None
    ) -> str | None:
        """The token for the server that `config` names, or None if the caller has to connect.

        `refused` is a token to which the server has just answered 401.
        """
        cached = self._cache.get((identity, mount))
        if cached and cached.config is config and cached.serves(refused):
            self._cache.move_to_end((identity, mount))
            return cached.token
        return await self._load(Slot(identity, mount), config, refused)

    # For the account page.

    def accounts(self, caller: Caller) -> list[Account]:
        usable = (name for name in self._registry.mounts if self._is_offered(caller, name))
        return [self._account(Slot(caller.identity, name)) for name in usable]

    async def store_token(self, caller: Caller, mount: str, token: str) -> None:
        slot, config = self._offered(caller, mount, "token")
        await self._connect(caller, slot, destination_of(config), _checked(token))

    async def begin(self, caller: Caller, mount: str, *, session: str, base_url: str) -> str:
        """The URL at which the caller grants access. Only the same browser `session` can finish."""
        slot, config = self._offered(caller, mount, "oauth")
        return await (await self._oauth()).begin(slot, config, session, base_url)

    async def finish(self, caller: Caller, callback_url: str, *, session: str) -> str:
        """Gives the mount that has been connected."""
        oauth = await self._oauth()
        slot, destination, repeated = await oauth.finish(caller.identity, callback_url, session)
        if not repeated:
            await self._connect(caller, slot, destination)
        return slot.mount

    async def disconnect(self, caller: Caller, mount: str) -> None:
        """A caller who may no longer use the mount can still end what it holds for them."""
        slot = Slot(caller.identity, mount)
        if slot not in self._states:
            self._offered(caller, mount)
        # The access ends first, as the server may be slow to revoke it.
        await self._store.write(self._rows.disconnect, slot, caller.agent.name)
        await self._follow()
        try:
            await self.revoke(slot)
        finally:
            await self._store.write(credentials.erase_disconnected, slot)

    async def revoke(self, slot: Slot) -> None:
        """Ask the server to forget a disconnected account's tokens, where it offers that."""
        if (config := self._config(slot.mount)) and config.account == "oauth":
            with suppress(VaultError):  # What cannot be read can still be erased.
                await (await self._oauth()).revoke(slot, config)

    async def _connect(self, caller: Caller, slot: Slot, destination: str, token: str | None = None) -> None:
        await self._store.write(self._rows.connect, slot, destination, caller.agent.name, token)
        await self._follow()

    async def _load(self, slot: Slot, config: MountConfig, refused: str | None) -> str | None:
        destination = destination_of(config)
        await self._find_keys(self._states.get(slot, ()))
        if not _is_usable(self._state(slot, destination)):
            await self._catch_up()  # The caller may have connected through another process just now.
        if not _is_usable(state := self._state(slot, destination)):
            return None
        assert state
        cached = self._cache.get(slot)
        if cached is None or cached.config is not config:
            cached = self._cache[slot] = _Cached(config)
            if len(self._cache) > MOST_CACHED:
                self._cache.popitem(last=False)
        async with cached.turn:
            if not cached.serves(refused) and self._is_current(slot, state):
                cached.token, cached.until = await self._fetch(slot, config, refused)
                if cached.token is None:
                    await self._store.write(self._rows.refuse, slot, state.connected_at)
                    await self._follow()
        return cached.token if self._is_current(slot, state) else await self._load(slot, config, refused)

    async def _fetch(self, slot: Slot, config: MountConfig, refused: str | None) -> tuple[str | None, float]:
        """A token, and until when it can be used without asking again."""
        if config.account == "token":
            found = await self._store.read(self._rows.read, slot, destination_of(config))
            return (found[1], math.inf) if found and found[1] != refused else (None, 0)
        if (tokens := await (await self._oauth()).tokens(slot, config, refused)) is None:
            return None, 0
        if tokens.expires_at is None:
            return tokens.access_token, math.inf
        due = tokens.expires_at - min(_REFRESH_MARGIN, (tokens.expires_at - tokens.issued_at) / 2)
        # One that is due and could not be refreshed serves on, without a look at the store for each call.
        return tokens.access_token, min(max(due, time.time() + 1), tokens.expires_at)

    async def _follow(self) -> None:
        async with self._reading:
            revision, changed = await self._store.read(credentials.changed_since, self._revision)
            await self._find_keys(state for states in changed.values() for state in states)
            self._revision = revision
            for slot, states in changed.items():
                before = self._states.pop(slot, [])
                if states:
                    self._states[slot] = states
                if _outline(before) != _outline(states):
                    self._cache.pop(slot, None)
                    for listener in self._listeners:
                        listener(*slot)

    async def _find_keys(self, states: Iterable[State]) -> None:
        """In a thread, as the vault reads its file for a key that it lacks, and deriving one is slow."""
        for missing in {it.key_id for it in states}.difference(self._vault.key_ids):
            with suppress(VaultError):  # It is logged, and the account says that its key is missing.
                await asyncio.to_thread(self._vault.has_key, missing)

    async def _seal_some_again(self) -> None:
        if batch := self._to_seal_again[-_SEALED_PER_ROUND:]:
            del self._to_seal_again[-len(batch) :]
            await self._store.write(self._rows.seal_again, batch)

    def _state(self, slot: Slot, destination: str) -> State | None:
        """Raises `WrongKey` if there is a credential, and no key for it."""
        states = self._states.get(slot, ())
        state = credentials.newest(states, self._vault.key_ids)
        if state is None and any(it.destination == destination for it in states):
            raise self._vault.wrong_key("account credentials")
        return state if state and state.destination == destination else None

    def _is_current(self, slot: Slot, state: State) -> bool:
        return (state.connected_at, False) in _outline(self._states.get(slot, ()))

    def _account(self, slot: Slot) -> Account:
        config = self._config(slot.mount)
        unconnected = Account(slot.mount, (config and config.account) or "", False, None, None)
        if config is None or slot not in self._states:
            return unconnected
        try:
            state = self._state(slot, destination_of(config))
        except VaultError as error:
            return unconnected._replace(problem=str(error))
        if state is None:
            return unconnected._replace(
                problem=f"{slot.mount} leads to another server than you connected to."
            )
        if state.refused:
            return unconnected._replace(problem=f"{slot.mount} no longer accepts the access that you gave.")
        return unconnected._replace(connected=True, since=state.connected_at)

    def _config(self, mount: str) -> MountConfig | None:
        config = self._registry.settings.mounts.get(mount)
        return config if config and config.account and config.enabled else None

    def _is_offered(self, caller: Caller, mount: str) -> bool:
        return bool(self._config(mount)) and self._registry.view(caller).may_use(mount)

    def _offered(self, caller: Caller, mount: str, kind: str | None = None) -> tuple[Slot, MountConfig]:
        if caller.person is None and caller.agent.name == ANONYMOUS.name:
            raise Forbidden(
                "An account needs a key or a sign-in, or every caller without one would share it."
            )
        if not (self._is_offered(caller, mount) and (config := self._config(mount))):
            raise NotFound(f"There is no mount {quoted(mount)} to which you can connect an account.")
        if kind not in (None, config.account):
            how = "by signing in there" if kind == "token" else "with a token"
            raise BadCredential(f"{mount} is connected {how}, from the page /account.")
        return Slot(caller.identity, mount), config

    async def _oauth(self) -> "OAuthAccounts":
        if self._oauth_accounts is None:
            made = await asyncio.to_thread(self._new_oauth)
            self._oauth_accounts = self._oauth_accounts or made
        return self._oauth_accounts

    def _new_oauth(self) -> "OAuthAccounts":
        from regleta.features.accounts.oauth import OAuthAccounts  # It is slow to import.

        return OAuthAccounts(self._store, self._vault, self._config)


def _is_usable(state: State | None) -> bool:
    return state is not None and not state.refused


def _outline(states: Iterable[State]) -> set[tuple[datetime | None, bool]]:
    """What matters to a mount, which a change of key does not."""
    return {(it.connected_at, it.refused) for it in states}


def _checked(pasted: str) -> str:
    """Its message never repeats the token."""
    if len(pasted) > LONGEST_TOKEN:
        raise BadCredential(f"A token has at most {LONGEST_TOKEN:,} characters.")
    token = _SCHEME.sub("", pasted.strip().strip("\ufeff\u200b"))
    if not token:
        raise BadCredential("The token is empty.")
    if not _SAFE_IN_A_HEADER.fullmatch(token):
        raise BadCredential(
            "A token is one word of visible ASCII characters. Copy it again, and nothing else."
        )
    return token
