"""Revokes a key at once, also while the store cannot be written, and stores the revocation when it can be.

Meanwhile it is an empty file in the data folder, for which even a full disk has room. So it reaches the
other processes there, and outlasts a restart. Redis, if there is one, carries it to the other replicas.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from sqlalchemy import Connection

from regleta.auth.key_owners import Owners
from regleta.errors import NotFound
from regleta.store import StoreError, audit, keys

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

_PREFIX = "revoked."
_LONGEST_ADMIN = 200


class NotStored(StoreError):
    """A revocation is in force, but is not in the store yet."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)


class Revocations:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._folder = gateway.data_folder.path
        self._unstored: dict[str, str] = {}
        """Who revoked it, by the key's id."""
        self.add(self._read_markers())

    def add(self, revoked: dict[str, str]) -> None:
        self._unstored |= revoked
        self._gateway.keyring.revoked_ids |= revoked.keys()

    async def revoke(self, key_id: str, by: str) -> keys.Key:
        store = self._gateway.store
        if not self._gateway.keyring.has(key_id):
            await store.read(keys.get, key_id)  # So that no file is named after a wrong id.
        self._gateway.keyring.revoked_ids.add(key_id)
        marked = await asyncio.to_thread(self._mark, key_id, by)
        self._unstored[key_id] = by
        try:
            return await self._store(key_id, by)
        except StoreError as error:
            told = await self._gateway.upkeep.broadcast("revoked", {key_id: by})
            raise NotStored(self._describe(key_id, error, marked=marked, told=told)) from error

    async def refresh(self) -> None:
        self.add(await asyncio.to_thread(self._read_markers))

    async def save(self) -> None:
        for key_id, by in list(self._unstored.items()):
            with suppress(NotFound):  # The marker has outlived its store.
                await self._store(key_id, by)

    async def _store(self, key_id: str, by: str) -> keys.Key:
        try:
            key = await self._gateway.store.write(_revoke, key_id, by)
        except NotFound:
            await self._forget(key_id)
            raise
        await self._forget(key_id)
        return key

    async def _forget(self, key_id: str) -> None:
        await asyncio.to_thread(self._unmark, key_id)
        self._unstored.pop(key_id, None)

    def _describe(self, key_id: str, error: StoreError, *, marked: bool, told: bool) -> str:
        gateway = self._gateway
        if not (marked or told or gateway.serving):
            return f"The key {key_id} is not revoked, and still works. {error}"
        where = "every process that uses this data folder" if marked else "this process"
        if told:
            where += " and the replicas that Redis reaches"
        reaches_all = told or (marked and not gateway.store.outlives_data_folder)
        return (
            f"The key {key_id} is refused by {where}, but its revocation is not stored yet. {error} "
            + ("It will be stored once the store can be written" if marked else "A restart would lose it")
            + ("." if reaches_all else ". Until it is stored, other processes may accept the key.")
        )

    def _markers(self) -> list[Path]:
        return list(self._folder.glob(f"{_PREFIX}*.*"))

    def _read_markers(self) -> dict[str, str]:
        names = (marker.name.split(".", 2) for marker in self._markers())
        return {key_id: unquote(by) for _, key_id, by in names}

    def _mark(self, key_id: str, by: str) -> bool:
        try:
            (self._folder / f"{_PREFIX}{key_id}.{quote(by, safe='')[:_LONGEST_ADMIN]}").touch(0o600)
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
