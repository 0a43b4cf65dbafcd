"""Keeps a process that has missed a reload from serving what the others have taken away.

Each reload records in the store the grants that it removed and the limits that it added. A process whose
config is without such a change refuses the callers that it concerns. Only changes are compared, never whole
configs, so replicas may have different files.
"""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection

from regleta.auth.agents import Withheld
from regleta.auth.changes import OIDC, Access, ConfigFile, Reload, Rule, Start, Withdrawal
from regleta.auth.key_owners import Owners
from regleta.features.cluster.announcements import RELOAD
from regleta.store import approvals, audit, kv

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

_TOPIC = "withdrawals"
_MOST_UNSAVED = 1000
_MOST_NAMED = 5

logger = logging.getLogger(__name__)


class _Unsaved(NamedTuple):
    change: Reload | Start
    access: Access
    previous_agents: set[str] | None
    owns_keys: bool

    @property
    def removed_agents(self) -> set[str]:
        return (self.previous_agents or set()) - self.access.tables.keys()


class Withdrawals:
    def __init__(self, gateway: Gateway) -> None:
        self.problem: str | None = None
        """Why this process refuses callers."""
        self._gateway = gateway
        self._known: dict[Rule, Withdrawal] = {}
        self._revision: int | None = None
        self._unsaved = deque[_Unsaved](maxlen=_MOST_UNSAVED)
        self._joined = self._owns_keys = self._uninformed = False

    def access(self) -> Access:
        gateway = self._gateway
        mounts = {name: mount.config for name, mount in gateway.mounts.items()}
        guards = [name for name, mount in gateway.mounts.items() if mount.middleware or mount.config.required]
        return Access(gateway.settings, gateway.directory.tables, mounts, guards, gateway.state_key)

    async def config_file(self) -> ConfigFile:
        return await asyncio.to_thread(self._config_file)

    async def join(self, file: ConfigFile | None, *, owns_keys: bool) -> None:
        """`file` is None if the settings are not what it says now, as in a worker that replaces another."""
        self._joined, self._owns_keys = True, owns_keys
        if file:
            access = self.access()
            start = Start(file, access, self._gateway.directory.is_open)
            self._unsaved.append(_Unsaved(start, access, None, owns_keys))
        await self.refresh(at_once=True)

    def reloaded(self, before: Access, file: ConfigFile, *, followed: bool) -> None:
        if not self._joined:
            return
        access = self.access()
        change = Reload.between(before, access, file, followed=followed)
        self._unsaved.append(_Unsaved(change, access, set(before.tables), self._owns_keys))
        self._pause_keys()
        self._uninformed = False
        change.apply_to(self._known)
        self.enforce()

    def missed_unknown_changes(self) -> None:
        """A reload has failed here, and the store cannot say what it took away in the others."""
        self._uninformed = True
        self.enforce()

    async def save(self) -> None:
        while self._unsaved:
            # The others must hear of the reload first, or they would refuse callers instead of following.
            await self._gateway.upkeep.announcements.save()
            await self._gateway.store.write(_store, self._unsaved[0])
            await self._gateway.keyring.refresh()
            self._unsaved.popleft()
            self._pause_keys()

    async def refresh(self, *, at_once: bool = False) -> None:
        """Unless `at_once`, what comes with a reload waits until this process has tried to follow it."""
        seen = self._gateway.upkeep.announcements.seen
        if not at_once and seen.get(_TOPIC) == self._revision:
            return
        unsaved = list(self._unsaved)
        current, known = await self._gateway.store.read(lambda it: (kv.current(it), _read(it)))
        if at_once or current.get(RELOAD) == seen.get(RELOAD):
            for each in (*unsaved, *self._unsaved):
                each.change.apply_to(known)
            self._uninformed = self._uninformed and current.get(_TOPIC) == self._revision
            self._known, self._revision = known, current.get(_TOPIC)
            self.enforce()

    def enforce(self) -> None:
        gateway = self._gateway
        missed = list(self.access().violations(self._known)) if self._known else []
        withheld = Withheld(
            removed=frozenset(rule.agent for rule in missed if not rule.setting),
            keys=frozenset(rule.agent for rule in missed if rule.setting == "key"),
            narrowed=frozenset(rule.agent for rule in missed if rule.agent and rule.setting != "key"),
            tokens=any(rule.setting == OIDC for rule in missed),
            mounts=any(not rule.agent and rule.setting != OIDC for rule in missed),
        )
        if self._uninformed:
            withheld = withheld._replace(narrowed=frozenset(gateway.directory.tables))
        if withheld != gateway.directory.withheld:
            gateway.directory.withheld = withheld
            gateway.swap(gateway.settings, gateway.directory, gateway.mounts)  # Views are cached.
        was, self.problem = self.problem, self._describe(missed)
        if self.problem and self.problem != was:
            logger.error("%s", self.problem)
            if not gateway.steps.audit_log.is_full:
                gateway.steps.audit_log.add(
                    audit.Entry.of_change("admin", "reload", "config", self.problem, "error")
                )
        elif was and not self.problem:
            logger.info("This process is in step with the others again.")

    def _describe(self, missed: list[Rule]) -> str | None:
        if self._uninformed:
            return "This process has missed a reload, and refuses every caller until its config is reloaded."
        if not missed:
            return None
        names = sorted(set(map(str, missed)))
        listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if len(names) > _MOST_NAMED else "")
        return (
            f"A reload in another process has changed {listed}, but not here, so this one refuses the "
            f"callers concerned. Make the same change in {self._gateway.settings.file or 'its config'}."
        )

    def _pause_keys(self) -> None:
        """Until their end is stored, a removed agent's keys must not work for a namesake."""
        self._gateway.keyring.paused_agents = {
            agent for each in self._unsaved for agent in each.removed_agents
        }

    def _config_file(self) -> ConfigFile:
        gateway = self._gateway
        file, is_copy = gateway.settings.file, gateway.store.outlives_data_folder
        if file is None:
            return ConfigFile("", time.time(), is_copy)
        times = []
        for each in (file, file.with_name(".env")):
            with suppress(OSError):
                # Unlike the modification time, this moves when a backup is put back.
                times.append(each.stat().st_ctime)
        # The file stays the same one when it is moved together with its data folder.
        path = (
            str(file)
            if is_copy
            else os.path.relpath(file.parent.resolve(), gateway.data_folder.path.resolve())
        )
        return ConfigFile(path if is_copy else f"{path}/{file.name}", max(times, default=0), is_copy)


def _read(connection: Connection) -> dict[Rule, Withdrawal]:
    return {Rule(*rule): Withdrawal(*withdrawal) for rule, withdrawal in kv.read(connection, _TOPIC) or ()}


def _store(connection: Connection, unsaved: _Unsaved) -> None:
    change, access = unsaved.change, unsaved.access
    before: Mapping[Rule, Withdrawal] = _read(connection)
    withdrawals = dict(before)
    change.apply_to(withdrawals)
    if withdrawals != before:
        kv.write(connection, _TOPIC, list(withdrawals.items()))
    # Also with no change, for a worker that waits to hear what it has missed.
    if withdrawals != before or (isinstance(change, Reload) and not change.followed):
        kv.advance(connection, _TOPIC)
    if removed := unsaved.removed_agents:
        approvals.expire_for(connection, removed)
    if unsaved.owns_keys:
        outdated = {rule.agent for rule in access.violations(withdrawals)}
        Owners(connection).follow(change.file, access.tables, unsaved.previous_agents, outdated)
