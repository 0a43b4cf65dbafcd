"""The issued keys, held in memory so that no request waits for the store."""

import asyncio
import hashlib
import secrets
from datetime import datetime

from sqlalchemy import Connection

from regleta.masking import KEY_PREFIX
from regleta.store import Store, keys, kv
from regleta.store.tables import now


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def digest_of(key: str) -> str:
    """A key is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode()).hexdigest()


class Keyring:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._holders, self.keys_were_set = store.read_now(self._read)
        self.in_doubt = False
        """While a revocation may have been missed, no issued key works."""
        self.revoked_ids: set[str] = set()
        self.paused_agents: set[str] = set()
        """These two are refused before the store says so, as it may not be writable."""
        self._keys_are_set = False
        self._used: dict[str, datetime] = {}
        # Or a slow reading could overwrite a later one, and bring a revoked key back.
        self._turn = asyncio.Lock()

    @property
    def ever_used(self) -> bool:
        """Whether a key was ever issued, or set in any replica's config, even if none works now."""
        return self._holders is not None or self.keys_were_set

    def agents(self) -> set[str]:
        return {holder.agent for holder in (self._holders or {}).values()}

    def has(self, key_id: str) -> bool:
        return any(holder.id == key_id for holder in (self._holders or {}).values())

    def agent(self, digest: str, *, in_use: bool) -> str | None:
        holder = self._holders.get(digest) if self._holders else None
        if holder is None or self.in_doubt:
            return None
        if holder.id in self.revoked_ids or holder.agent in self.paused_agents:
            return None
        moment = now()
        if holder.expires_at is not None and holder.expires_at <= moment:
            return None
        if in_use:
            self._used[holder.id] = moment
        return holder.agent

    def note_keys_are_set(self) -> None:
        """The next `save` tells the other replicas, and those that come later."""
        self._keys_are_set = self._store.outlives_data_folder

    async def refresh(self) -> None:
        async with self._turn:
            self._holders, self.keys_were_set = await self._store.read(self._read)

    async def save(self) -> None:
        if self._keys_are_set:
            await self._store.write(kv.note_keys_were_set)
            self._keys_are_set = False
        if used := dict(self._used):
            await self._store.write(keys.note_use, used)
            self._used = dict(self._used.items() - used.items())

    def _read(self, connection: Connection) -> tuple[dict[str, keys.Holder] | None, bool]:
        return keys.holders(connection), self._store.outlives_data_folder and kv.keys_were_set(connection)
