"""Issues, lists and revokes API keys."""

import asyncio
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from sqlalchemy import Connection

from regleta.admin import queries
from regleta.admin.administration import Administration
from regleta.admin.config_rules import AgentRules, ConfigFile, config_file
from regleta.admin.key_owners import Owners
from regleta.admin.queries import Paging, parse_moment
from regleta.auth.authentication import ApiKeys, digest_of
from regleta.calls import ANONYMOUS
from regleta.errors import NotFound, RegletaError, quoted, suggestion
from regleta.extensions import Extension, Extensions, Jobs
from regleta.masking import KEY_PREFIX
from regleta.settings import Settings
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, StoreError, audit, keys
from regleta.store.keys import Key
from regleta.store.tables import now
from regleta.tasks import PeriodicTask

_PREFIX = "revoked."
_LONGEST_ADMIN = 200


class NotStored(StoreError):
    """A revocation is in force, but is not in the store yet."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)


class IssuedKeys(Extension):
    """A revocation holds at once, also while the store cannot be written, and is stored when it can be.

    Meanwhile it is an empty file in the data folder, for which even a full disk has room. So it reaches the
    other processes there, and outlasts a restart. Redis, if there is one, carries it to the other replicas.
    """

    def __init__(
        self,
        store: Store,
        api_keys: ApiKeys,
        data_folder: DataFolder,
        extensions: Extensions,
        *,
        serving: bool,
    ) -> None:
        self._store = store
        self._api_keys = api_keys
        self._data_folder = data_folder
        self._extensions = extensions
        self._serving = serving
        self._unstored: dict[str, str] = {}
        """Who revoked it, by the key's id."""
        self._watching = PeriodicTask("look for revocations in the data folder", [self._refresh])
        self.refuse(self._read_markers())

    def start(self) -> None:
        if self._serving:
            self._watching.start()

    def jobs(self) -> Jobs:
        return Jobs(write_first=[self._save])

    async def stop(self, by: float) -> None:
        self._watching.abandon()

    async def page(self, admin: Administration, paging: Paging) -> tuple[list[Key], str | None]:
        await admin.saved()
        (found, cursor), suspended = await self._store.read(
            lambda it: (queries.key_page(it, paging), Owners(it).suspended_keys())
        )
        tables = admin.registry.agents.tables
        listed = [self._with_state_here(key, suspended, tables) for key in found]
        if not self._serving and any(key.state == "suspended" for key in listed):
            file = await self._config_file(admin.registry.settings)
            with suppress(StoreError):
                await self._store.write(lambda it: Owners(it).note_missing(file, tables))
        return listed, cursor

    async def issue(
        self, admin: Administration, agent: str, expires: str | None = None, label: str | None = None
    ) -> tuple[Key, str]:
        """The key's record, and the key itself, which is kept nowhere."""
        admin.require_admin("keys/create", agent)
        if agent != admin.name and admin.grants.approve:
            # With another admin's key, they could approve their own calls.
            admin.forbid("keys/create", agent, "An admin whose calls need approval issues only its own keys.")
        settings, agents = admin.registry.settings, admin.registry.agents
        known = {"admin", *settings.agents} - {ANONYMOUS.name}
        if agent not in known:
            raise RegletaError(
                f"There is no agent {quoted(agent)} that can have a key. First give it a table, "
                f"[agents.NAME], which says what it may use.{suggestion(agent, known)}"
            )
        if agent in agents.suspended.removed:
            raise RegletaError(f"The agent {quoted(agent)} has been removed by a reload in another process.")
        expires_at = parse_moment(expires, ahead=True) if expires else None
        if expires_at and expires_at <= now():
            raise RegletaError(f"The key would have expired already, at {expires_at:%Y-%m-%d %H:%M} UTC.")
        key, holder = (
            KEY_PREFIX + secrets.token_urlsafe(32),
            keys.Holder(secrets.token_hex(6), agent, expires_at),
        )
        label = label and admin.storable(label)
        await asyncio.to_thread(self._data_folder.keys_marker.touch)
        table, file = AgentRules.of(agent, agents.tables[agent]).digest, await self._config_file(settings)

        def add(connection: Connection) -> Key:
            Owners(connection).before_issuing(agent, table, file)
            return keys.add(connection, digest_of(key), holder, label, admin.name)

        await admin.saved()  # The end of a namesake's keys must not take this one with it.
        record = await admin.change("keys/create", add, lambda added: (added.id, f"For {agent}."))
        return record, key

    async def revoke(self, admin: Administration, key_id: str) -> Key:
        admin.require_admin("keys/revoke", key_id)
        key_id, by = admin.storable(key_id), admin.name
        if not self._api_keys.has(key_id):
            await self._store.read(keys.get, key_id)  # So that no file is named after a wrong id.
        self._api_keys.refuse([key_id])
        marked = await asyncio.to_thread(self._mark, key_id, by)
        self._unstored[key_id] = by
        try:
            return await self._store_revocation(key_id, by)
        except StoreError as error:
            told = await self._extensions.announce("revocation", {key_id: by})
            raise NotStored(self._describe(key_id, error, marked=marked, told=told)) from error

    def refuse(self, revoked: dict[str, str]) -> None:
        """Take up revocations that are not stored yet: who revoked each key, by its id."""
        self._unstored |= revoked
        self._api_keys.refuse(revoked)

    def _with_state_here(self, key: Key, suspended: set[str], agents: Collection[str]) -> Key:
        """The store may not know yet that a key is revoked, or that its agent is gone."""
        if key.id in self._api_keys.revoked_ids:
            return replace(key, state="revoked")
        if key.id in suspended or (key.state == "active" and key.agent not in agents):
            return replace(key, state="suspended", revoked_at=None)
        return key

    async def _config_file(self, settings: Settings) -> ConfigFile:
        return await config_file(settings, self._data_folder.path, is_copy=self._store.outlives_data_folder)

    async def _refresh(self) -> None:
        self.refuse(await asyncio.to_thread(self._read_markers))

    async def _save(self) -> None:
        for key_id, by in list(self._unstored.items()):
            with suppress(NotFound):  # The marker has outlived its store.
                await self._store_revocation(key_id, by)

    async def _store_revocation(self, key_id: str, by: str) -> keys.Key:
        try:
            key = await self._store.write(_revoke, key_id, by)
        except NotFound:
            await self._forget(key_id)
            raise
        await self._forget(key_id)
        return key

    async def _forget(self, key_id: str) -> None:
        await asyncio.to_thread(self._unmark, key_id)
        self._unstored.pop(key_id, None)

    def _describe(self, key_id: str, error: StoreError, *, marked: bool, told: bool) -> str:
        if not (marked or told or self._serving):
            return f"The key {key_id} is not revoked, and still works. {error}"
        where = "every process that uses this data folder" if marked else "this process"
        if told:
            where += " and the replicas that Redis reaches"
        reaches_all = told or (marked and not self._store.outlives_data_folder)
        return (
            f"The key {key_id} is refused by {where}, but its revocation is not stored yet. {error} "
            + ("It will be stored once the store can be written" if marked else "A restart would lose it")
            + ("." if reaches_all else ". Until it is stored, other processes may accept the key.")
        )

    def _markers(self) -> list[Path]:
        return list(self._data_folder.path.glob(f"{_PREFIX}*.*"))

    def _read_markers(self) -> dict[str, str]:
        names = (marker.name.split(".", 2) for marker in self._markers())
        return {key_id: unquote(by) for _, key_id, by in names}

    def _mark(self, key_id: str, by: str) -> bool:
        try:
            (self._data_folder.path / f"{_PREFIX}{key_id}.{quote(by, safe='')[:_LONGEST_ADMIN]}").touch(0o600)
        except OSError:
            return False
        return True

    def _unmark(self, key_id: str) -> None:
        for marker in self._markers():
            if marker.name.startswith(f"{_PREFIX}{key_id}."):
                with suppress(OSError):
                    marker.unlink()


def _revoke(connection: Connection, key_id: str, by: str) -> keys.Key:
    """Several processes may store the same revocation, and only the first leaves a row."""
    key, owners = keys.get(connection, key_id), Owners(connection)
    if key.revoked_at and key_id not in owners.suspended_keys():
        return key
    owners.revoke_for_good(key_id)
    audit.add(connection, [audit.Entry.of_change(by, "keys/revoke", key_id, f"Of {key.agent}.")])
    return keys.revoke(connection, key_id)
