"""What servers last listed, kept in the store for the next start and for the gateway's other processes.

A listing may quote a secret, so it is encrypted. How the server is run is the cipher's associated data:
nothing of that is stored, and after any change to it, such as a rotated secret, the listing does not open.
"""

import asyncio
import base64
import json
import logging
import time
from collections.abc import Callable, Collection
from dataclasses import astuple
from pathlib import Path

from sqlalchemy import Connection, select

from regleta import __version__
from regleta.encryption import Vault, VaultError, key_id
from regleta.mounts.listing import Kind, LeftOut, Listing
from regleta.settings import MountConfig
from regleta.store import Store, StoreError, kv
from regleta.store.tables import key_values, revisions

TOPIC = "listings"
KEPT_FOR = 7 * 86_400
"""Seconds after a mount was last in use. Not none, as gateways with other configs may share the store."""

_PRUNE_EVERY = 86_400
_LAST_USED = "listings-last-used"
_PREFIX = "listing:"
_PURPOSE = "listing"
_DECIDE_THE_LISTS = {
    *("command", "args", "env", "cwd", "sandbox"),
    *("url", "transport", "headers", "oauth", "forward_identity", "account", "protocol"),
}

logger = logging.getLogger(__name__)


class StoredListings:
    """One for each mount, or with an `identity`, for each person who has an account there."""

    def __init__(self, store: Store, vault: Callable[[], Vault], base_dir: Path) -> None:
        self._store = store
        self._vault = vault
        self._base_dir = base_dir
        self._unsaved: dict[tuple[str, str], tuple[MountConfig, Listing] | None] = {}
        self._revisions: dict[str, int] = {}
        self._in_use: Collection[str] = ()
        self._prune_at = 0.0
        self._opening = asyncio.Lock()  # Or each mount would derive the vault's key, which is slow.

    async def get(self, mount: str, config: MountConfig, identity: str = "") -> Listing | None:
        """None unless it was listed by a server that was run as `config` says."""
        if (mount, identity) in self._unsaved:
            unsaved = self._unsaved[mount, identity]
            return unsaved[1] if unsaved and unsaved[0].runs_the_same_as(config) else None
        try:
            if stored := await self._store.read(kv.read, _row(mount, identity)):
                async with self._opening:
                    return await asyncio.to_thread(self._open, stored, config)
        except (StoreError, VaultError) as error:
            logger.debug("The stored lists of mount %s are not used: %s", mount, error)
        return None

    def put(self, mount: str, config: MountConfig, listing: Listing, identity: str = "") -> None:
        self._unsaved[mount, identity] = config, listing

    def remove(self, mount: str, identity: str) -> None:
        self._unsaved[mount, identity] = None

    async def save(self) -> None:
        for key, unsaved in list(self._unsaved.items()):
            try:
                sealed = await asyncio.to_thread(self._seal, *unsaved) if unsaved else None
            except VaultError as error:
                logger.warning("The lists of mount %s are not remembered. %s", key[0], error)
            else:
                await self._store.write(_write, *key, sealed)
            if self._unsaved[key] is unsaved:
                del self._unsaved[key]

    def keep(self, mounts: set[str]) -> None:
        if mounts != self._in_use:
            self._in_use, self._prune_at = mounts, 0.0

    async def prune(self) -> None:
        if (now := time.time()) >= self._prune_at:
            self._prune_at = now + _PRUNE_EVERY
            await self._store.write(_prune, self._in_use, now)

    async def changed(self, mounts: list[str]) -> list[str]:
        """Those for which any process has saved a listing since this was last asked."""
        before, self._revisions = self._revisions, await self._store.read(kv.current)
        return [it for it in mounts if before.get(_row(it)) != self._revisions.get(_row(it))]

    def _seal(self, config: MountConfig, listing: Listing) -> str:
        fields = {
            "lists": {kind.name: items for kind, items in listing.lists.items()},
            "instructions": listing.instructions,
            "extensions": listing.extensions,
            "originals": listing.originals,
            "left_out": list(map(astuple, listing.left_out)),
        }
        sealed = self._vault().seal(json.dumps(fields).encode(), purpose=_PURPOSE, owner=self._launch(config))
        return base64.b64encode(sealed).decode()

    def _open(self, stored: str, config: MountConfig) -> Listing | None:
        vault, sealed = self._vault(), base64.b64decode(stored)
        if not vault.has_key(key_id(sealed)):
            return None  # No cause for the vault's alarm, as the server can list again.
        fields = json.loads(vault.open(sealed, purpose=_PURPOSE, owner=self._launch(config)))
        fields["lists"] = {Kind[name]: items for name, items in fields["lists"].items()}
        fields["left_out"] = tuple(LeftOut(*it) for it in fields["left_out"])
        return Listing(**fields)

    def _launch(self, config: MountConfig) -> str:
        """With the gateway's version, as another may check and repair definitions differently."""
        keys = config.model_dump(mode="json", include=_DECIDE_THE_LISTS)
        client_secret = config.oauth and config.oauth.client_secret.get_secret_value()
        return json.dumps([__version__, str(self._base_dir), keys, client_secret], sort_keys=True)


def _row(mount: str, identity: str = "") -> str:
    return f"{_PREFIX}{mount}:{identity}"


def _write(connection: Connection, mount: str, identity: str, sealed: str | None) -> None:
    if sealed is None:
        kv.delete(connection, _row(mount, identity))
        return
    kv.write(connection, _row(mount, identity), sealed)
    if not identity:
        kv.advance(connection, _row(mount))
        kv.advance(connection, TOPIC)


def _prune(connection: Connection, in_use: Collection[str], now: float) -> None:
    rows = connection.scalars(select(key_values.c.name).where(key_values.c.name.startswith(_PREFIX)))
    stored = {row.split(":")[1]: now for row in rows}
    last_used = stored | (kv.read(connection, _LAST_USED) or {}) | dict.fromkeys(in_use, now)
    for mount in [name for name, at in last_used.items() if now - at > KEPT_FOR]:
        connection.execute(key_values.delete().where(key_values.c.name.startswith(_row(mount))))
        connection.execute(revisions.delete().where(revisions.c.topic == _row(mount)))
        del last_used[mount]
    kv.write(connection, _LAST_USED, last_used)
