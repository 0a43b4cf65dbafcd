"""Ends the issued keys of an agent that has left the config, so that a namesake does not inherit them.

The store remembers each key holder's table, and the files that it was seen in. When several agents go at
once, or the last one, the file may only be cut short. Their keys are then suspended, and work again if the
same table is back within a day.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field

from sqlalchemy import Connection

from regleta.admin.config_rules import MOST_FILES, ConfigFile
from regleta.store import audit, keys, kv

SUSPENDED_FOR = 86_400

_FACT = "key-owners"


@dataclass
class _Owner:
    table: str | None = None
    """None for a key from before tables were recorded."""
    since: float = 0
    files: list[str] = field(default_factory=list)
    missing_from: list[str] = field(default_factory=list)
    suspended: list[str] = field(default_factory=list)
    suspended_until: float = 0

    @property
    def is_suspended(self) -> bool:
        return bool(self.suspended) and time.time() < self.suspended_until

    def is_replaced_by(self, table: str, path: str) -> bool:
        """Whether its name has been absent, and now stands over another table."""
        was_absent = path in self.missing_from or (bool(self.missing_from) and path not in self.files)
        return was_absent and self.table not in (None, table)


class Owners:
    """The record, for the length of one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stored = kv.read(connection, _FACT) or {}
        self._owners = {agent: _Owner(**owner) for agent, owner in self._stored.items()}

    def suspended_keys(self) -> set[str]:
        return {key for owner in self._owners.values() if owner.is_suspended for key in owner.suspended}

    def follow(
        self,
        file: ConfigFile,
        tables: Mapping[str, str],
        previous: Collection[str] | None,
        outdated: Collection[str],
    ) -> None:
        """A gateway serves `tables`. `previous` are the agents before a reload, and None at a start."""
        active = self._active_keys()
        self._owners = {
            agent: owner for agent, owner in self._owners.items() if agent in active or owner.is_suspended
        }
        gone = []
        for agent in (active.keys() | self._owners.keys()) - {*outdated}:
            owner = self._owners.get(agent)
            if agent in tables:
                self._seen(agent, tables[agent], file, active.get(agent, []), kept=agent in (previous or ()))
            elif agent in active:
                was_here = (
                    agent in previous if previous is not None else not owner or file.path in owner.files
                )
                if was_here and (owner is None or file.is_newer(owner.since)):
                    gone.append(agent)
                else:
                    self._missed(agent, file)
        none_left = not tables.keys() - {"admin", "anonymous"}
        several = len(gone) > 1 or len({*(previous or ())} - tables.keys() - {"anonymous"}) > 1
        for agent in gone:
            # With no table on record any namesake would get the keys back, so that takes a clearer accident.
            doubtful = several and (agent in self._owners or not active.keys() & tables.keys())
            self._end(agent, active[agent], file, suspend=none_left or doubtful)
        self._save()

    def note_missing(self, file: ConfigFile, tables: Collection[str]) -> None:
        """A command has read `file`. It may be half edited, so no key ends before a name is reused."""
        for agent, owner in self._owners.items():
            if agent not in tables and file.path in owner.files:
                self._missed(agent, file)
        self._save()

    def before_issuing(self, agent: str, table: str, file: ConfigFile) -> None:
        owner = self._owners.get(agent)
        if agent != "admin" and not (owner and owner.is_suspended and owner.table == table):
            active = self._active_keys().get(agent, [])
            if not (owner and active) or (owner.missing_from and owner.is_replaced_by(table, file.path)):
                self._seen(agent, table, file, active, kept=False)
                self._save()

    def revoke_for_good(self, key_id: str) -> None:
        for owner in self._owners.values():
            owner.suspended = [each for each in owner.suspended if each != key_id]
        self._save()

    def _active_keys(self) -> dict[str, list[str]]:
        active: dict[str, list[str]] = {}
        for holder in (keys.holders(self._connection) or {}).values():
            if holder.agent != "admin":
                active.setdefault(holder.agent, []).append(holder.id)
        return active

    def _seen(self, agent: str, table: str, file: ConfigFile, active: list[str], *, kept: bool) -> None:
        owner = self._owners.get(agent) or _Owner(since=file.saved_at)
        if owner.is_suspended:
            if not file.is_newer(owner.since):
                return
            if owner.table in (None, table):
                keys.restore(self._connection, owner.suspended)
                self._audit("keys/restore", owner.suspended, f"Of {agent}, which is back in the config.")
        elif not kept and owner.is_replaced_by(table, file.path):
            self._end(agent, active, file, suspend=False)
        files = owner.files if file.path in owner.files else [*owner.files, file.path][-MOST_FILES:]
        self._owners[agent] = _Owner(table, owner.since, files)

    def _missed(self, agent: str, file: ConfigFile) -> None:
        if (owner := self._owners.get(agent)) and file.path not in owner.missing_from:
            owner.missing_from = [*owner.missing_from, file.path][-MOST_FILES:]

    def _end(self, agent: str, ids: list[str], file: ConfigFile, *, suspend: bool) -> None:
        for key_id in ids:
            keys.revoke(self._connection, key_id)
        self._audit("keys/suspend" if suspend else "keys/revoke", ids, f"Of {agent}, which left the config.")
        owner = self._owners.pop(agent, _Owner())
        if suspend:
            until = time.time() + SUSPENDED_FOR
            self._owners[agent] = _Owner(owner.table, file.saved_at, owner.files, [], ids, until)

    def _audit(self, change: str, ids: list[str], detail: str) -> None:
        if ids:
            audit.add(
                self._connection, [audit.Entry.of_change("admin", change, each, detail) for each in ids]
            )

    def _save(self) -> None:
        record = {agent: asdict(owner) for agent, owner in self._owners.items()}
        if record != self._stored:
            kv.write(self._connection, _FACT, record)
