"""The issued keys, held in memory so that no request waits for the store."""

import hashlib
import secrets
from datetime import datetime

from regleta.logs import KEY_PREFIX
from regleta.store import Store, keys
from regleta.times import now


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def digest_of(key: str) -> str:
    """A key is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode()).hexdigest()


class Keyring:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._holders = store.read_now(keys.holders)
        self._used: dict[str, datetime] = {}

    @property
    def ever_used(self) -> bool:
        """Whether a key was ever issued, even if none works now."""
        return self._holders is not None

    def agents(self) -> set[str]:
        return {holder.agent for holder in (self._holders or {}).values()}

    def agent(self, digest: str, *, in_use: bool) -> str | None:
        holder = self._holders.get(digest) if self._holders else None
        if holder is None:
            return None
        moment = now()
        if holder.expires_at is not None and holder.expires_at <= moment:
            return None
        if in_use:
            self._used[holder.id] = moment
        return holder.agent

    async def refresh(self) -> None:
        self._holders = await self._store.read(keys.holders)

    async def save(self) -> None:
        if used := dict(self._used):
            await self._store.write(keys.note_use, used)
            self._used = dict(self._used.items() - used.items())
