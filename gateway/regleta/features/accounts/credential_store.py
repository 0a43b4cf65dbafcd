"""Keeps credentials in the store, each sealed for its owner, its mount and where that mount leads."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from regleta.encryption import Vault, key_id
from regleta.errors import RegletaError
from regleta.settings import MountConfig
from regleta.store import audit, credentials
from regleta.store.credentials import Slot, State
from regleta.store.tables import now

_PURPOSE = "account credentials"


class BadCredential(RegletaError):
    """What a caller gave connects no account."""


def destination_of(config: MountConfig) -> str:
    """Stands for whoever is sent the credentials. A mount that leads elsewhere gets none of the old ones."""
    client = config.oauth and (config.oauth.issuer, config.oauth.client_id, config.oauth.resource)
    where = (config.account, config.url, config.command, config.args, config.cwd, client)
    return hashlib.sha256(json.dumps(where, default=str).encode()).hexdigest()


class CredentialStore:
    """Each method is work for one of the store's transactions."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def read(self, connection: Connection, slot: Slot, destination: str) -> tuple[State, str] | None:
        rows = credentials.read(connection, slot)
        state = credentials.newest(rows, [it.key_id for it in rows if self._vault.has_key(it.key_id)])
        if state is None or state.destination != destination:
            return None
        return state, self._vault.open(rows[state], purpose=_PURPOSE, owner=_owner(slot, state)).decode()

    def replace(
        self, connection: Connection, slot: Slot, destination: str, expected: str | None, value: str | None
    ) -> bool:
        """Store `value` only in place of `expected`. Whether the account counts as connected stays."""
        state, stored = self.read(connection, slot, destination) or (State("", destination, now()), None)
        if stored == expected:
            credentials.erase(connection, slot, self._vault.key_ids)
            if value is not None:
                self._write(connection, slot, state, value)
        return stored == expected

    def connect(
        self, connection: Connection, slot: Slot, destination: str, by: str, value: str | None = None
    ) -> None:
        """With this value, or with the one that an OAuth flow has just stored."""
        if value is None and (found := self.read(connection, slot, destination)):
            value = found[1]
        if value is not None:
            credentials.erase(connection, slot, self._vault.key_ids)
            self._write(connection, slot, State("", destination, now(), connected_at=now()), value)
            credentials.announce(connection, slot, agent=by)
            _audit(connection, by, "connect", slot)

    def refuse(self, connection: Connection, slot: Slot, connected_at: datetime | None) -> None:
        """Unless its owner has connected again since."""
        states = credentials.read(connection, slot)
        if any(it.connected_at == connected_at and not it.refused for it in states):
            credentials.announce(connection, slot, refused=True)

    def disconnect(self, connection: Connection, slot: Slot, by: str) -> None:
        """The value stays, to be revoked before it is erased."""
        if any(state.connected_at for state in credentials.read(connection, slot)):
            credentials.announce(connection, slot, connected_at=None)
            _audit(connection, by, "disconnect", slot)

    def seal_again(self, connection: Connection, slots: Iterable[tuple[Slot, str]]) -> None:
        """Under the present key. The old rows stay until the next change, so that an admin can go back."""
        for slot, destination in slots:
            found = self.read(connection, slot, destination)
            if found and found[0].key_id != self._vault.key_ids[0]:
                self._write(connection, slot, *found)

    def _write(self, connection: Connection, slot: Slot, state: State, value: str) -> None:
        sealed = self._vault.seal(value.encode(), purpose=_PURPOSE, owner=_owner(slot, state))
        credentials.write(connection, slot, state._replace(key_id=key_id(sealed), saved_at=now()), sealed)
        # A refresh is no news: the others use their access token for as long as it works.
        if key_id(sealed) != state.key_id:
            credentials.announce(connection, slot)


def _owner(slot: Slot, state: State) -> str:
    return json.dumps([*slot, state.destination])


def _audit(connection: Connection, by: str, change: str, slot: Slot) -> None:
    entry = audit.Entry.of_change(by, change, slot.mount)
    credential = entry.credential or "account-page"
    audit.add(
        connection, [entry._replace(method=f"account/{change}", mount=slot.mount, credential=credential)]
    )
