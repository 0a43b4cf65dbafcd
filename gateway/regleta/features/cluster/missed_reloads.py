"""Keeps a process that has missed a reload from serving what the others have taken away.

Each reload records in the store the grants that it removed and the limits that it added. A process whose
config is without such a change refuses the callers that it concerns. Only changes are compared, never whole
configs, so replicas may have different files.
"""

import logging
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from regleta.admin.config_rules import ConfigFile, Rule
from regleta.admin.key_owners import Owners
from regleta.admin.retention import expire_approvals_of
from regleta.auth.authentication import ApiKeys, Suspended
from regleta.extensions import Config
from regleta.features.cluster.announcements import RELOAD, Announcements
from regleta.features.cluster.withdrawals import GROUPS, OIDC, Access, Reload, Start, Withdrawal
from regleta.runtime.registry import Registry
from regleta.store import Store, audit, credentials, kv, results
from regleta.store.journal import AuditLog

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


class MissedReloads:
    def __init__(
        self,
        registry: Registry,
        store: Store,
        announcements: Announcements,
        api_keys: ApiKeys,
        audit_log: AuditLog,
        secret: bytes,
        *,
        owns_keys: bool,
    ) -> None:
        """A process that `owns_keys` ends those of the agents that have left its config."""
        self.problem: str | None = None
        """Why this process refuses callers."""
        self._registry = registry
        self._store = store
        self._announcements = announcements
        self._api_keys = api_keys
        self._audit_log = audit_log
        self._secret = secret
        self._owns_keys = owns_keys
        self._known: dict[Rule, Withdrawal] = {}
        self._revision: int | None = None
        self._unsaved = deque[_Unsaved](maxlen=_MOST_UNSAVED)
        self._uninformed = False
        self._was_open = registry.agents.is_open

    async def join(self, file: ConfigFile | None) -> None:
        """`file` is None if the settings are not what it says now, as in a worker that replaces another."""
        if file:
            access = self._access(self._registry.config)
            start = Start(file, access, self._registry.agents.is_open)
            self._unsaved.append(_Unsaved(start, access, None, self._owns_keys))
        await self.refresh(at_once=True)

    def reloaded(self, old: Config, file: ConfigFile, *, followed: bool) -> None:
        before, access = self._access(old), self._access(self._registry.config)
        change = Reload.between(before, access, file, followed=followed)
        self._unsaved.append(_Unsaved(change, access, set(before.tables), self._owns_keys))
        self._pause_keys()
        self._uninformed = False
        change.apply_to(self._known)
        self._enforce()

    def missed_unknown_changes(self) -> None:
        """A reload has failed here, and the store cannot say what it took away in the others."""
        self._uninformed = True
        self._enforce()

    async def save(self) -> None:
        while self._unsaved:
            # The others must hear of the reload first, or they would refuse callers instead of following.
            await self._announcements.save()
            await self._store.write(_write, self._unsaved[0])
            await self._api_keys.refresh()
            self._unsaved.popleft()
            self._pause_keys()

    async def refresh(self, *, at_once: bool = False) -> None:
        """Unless `at_once`, what comes with a reload waits until this process has tried to follow it."""
        if self._registry.agents.is_open != self._was_open:
            self._enforce()  # A first key has taken the anonymous agent away.
        seen = self._announcements.seen
        if not at_once and seen.get(_TOPIC) == self._revision:
            return
        unsaved = list(self._unsaved)
        current, known = await self._store.read(lambda it: (kv.current(it), _read(it)))
        if at_once or current.get(RELOAD) == seen.get(RELOAD):
            for each in (*unsaved, *self._unsaved):
                each.change.apply_to(known)
            self._uninformed = self._uninformed and current.get(_TOPIC) == self._revision
            self._known, self._revision = known, current.get(_TOPIC)
            self._enforce()

    def _enforce(self) -> None:
        registry = self._registry
        missed = list(self._access(registry.config).violations(self._known)) if self._known else []
        on_tokens = {it for it in missed if not it.agent and it.setting.startswith((OIDC, GROUPS))}
        suspended = Suspended(
            removed=frozenset(rule.agent for rule in missed if not rule.setting),
            keys=frozenset(rule.agent for rule in missed if rule.setting == "key"),
            narrowed=frozenset(rule.agent for rule in missed if rule.agent and rule.setting != "key"),
            tokens=bool(on_tokens),
            mounts=any(not rule.agent and rule not in on_tokens for rule in missed),
        )
        if self._uninformed:
            suspended = suspended._replace(narrowed=frozenset(registry.agents.tables), tokens=True)
        registry.suspend(suspended)
        self._was_open = registry.agents.is_open
        was, self.problem = self.problem, self._describe(missed)
        if self.problem and self.problem != was:
            logger.error("%s", self.problem)
            if not self._audit_log.is_full:
                self._audit_log.add(audit.Entry.of_change("admin", "reload", "config", self.problem, "error"))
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
            f"callers concerned. Make the same change in {self._registry.settings.file or 'its config'}."
        )

    def _access(self, config: Config) -> Access:
        mounts = {name: mount.config for name, mount in config.mounts.items()}
        guards = [name for name, mount in config.mounts.items() if mount.middleware or mount.config.required]
        return Access(config.settings, config.agents.tables, mounts, guards, self._secret)

    def _pause_keys(self) -> None:
        """Until their end is stored, a removed agent's keys must not work for a namesake."""
        self._api_keys.pause(agent for each in self._unsaved for agent in each.removed_agents)


def _read(connection: Connection) -> dict[Rule, Withdrawal]:
    return {Rule(*rule): Withdrawal(*withdrawal) for rule, withdrawal in kv.read(connection, _TOPIC) or ()}


def _write(connection: Connection, unsaved: _Unsaved) -> None:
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
        expire_approvals_of(connection, removed)
        results.delete_those_of(connection, removed)
        credentials.erase_those_of(connection, removed)
    if unsaved.owns_keys:
        outdated = {rule.agent for rule in access.violations(withdrawals)}
        Owners(connection).follow(change.file, access.tables, unsaved.previous_agents, outdated)
        file = change.file
        credentials.follow_agents(
            connection, file.path, file.saved_at if file.is_copy else None, access.tables
        )
