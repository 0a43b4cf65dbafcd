"""What an admin does with the gateway and its store, be it through the API or a command."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection

from regleta.admin import queries
from regleta.admin.queries import Activity, AuditRow, By, Filter, Paging, Span, parse_moment
from regleta.admin.reports import MountReport, report_on
from regleta.auth.key_owners import Owners
from regleta.auth.keys import digest_of, new_key
from regleta.calls import ANONYMOUS, Agent, Outcome
from regleta.errors import ConfigError, Forbidden, NotFound, RegletaError, quoted, suggestion
from regleta.features.cluster.announcements import RESTART
from regleta.features.pins import records
from regleta.features.pins.records import Pin
from regleta.runtime import reloading
from regleta.runtime.gateway import Gateway
from regleta.runtime.trials import Method, Trial, run_trial
from regleta.store import StoreError, approvals, audit, keys
from regleta.store.approvals import Approval
from regleta.store.keys import Key
from regleta.store.tables import now

Changed = TypeVar("Changed")

_LONGEST_NAME = 200
_EXPORT_PAGE = 2_000


@dataclass(frozen=True)
class Administration:
    """The listings are the caller's to guard. Each change checks `by` itself, and leaves a row."""

    gateway: Gateway
    by: Agent

    async def keys(self, paging: Paging) -> tuple[list[Key], str | None]:
        await self._saved()
        gateway = self.gateway
        (found, cursor), suspended = await gateway.store.read(
            lambda it: (queries.key_page(it, paging), Owners(it).suspended_keys())
        )
        listed = [self._with_state_here(key, suspended) for key in found]
        if not gateway.serving and any(key.state == "suspended" for key in listed):
            file = await gateway.upkeep.withdrawals.config_file()
            with suppress(StoreError):
                await gateway.store.write(lambda it: Owners(it).note_missing(file, gateway.directory.tables))
        return listed, cursor

    async def issue_key(self, agent: str, expires: str | None, label: str | None) -> tuple[Key, str]:
        """The key's record, and the key itself, which is kept nowhere."""
        self.require_admin("keys/create", agent)
        if agent != self.by.name and self.gateway.directory.policy(self.by).has_approvals:
            # With another admin's key, they could approve their own calls.
            self._forbid("keys/create", agent, "An admin whose calls need approval issues only its own keys.")
        known = {"admin", *self.gateway.settings.agents} - {ANONYMOUS.name}
        if agent not in known:
            raise RegletaError(
                f"There is no agent {quoted(agent)} that can have a key. First give it a table, "
                f"[agents.NAME], which says what it may use.{suggestion(agent, known)}"
            )
        if agent in self.gateway.directory.withheld.removed:
            raise RegletaError(f"The agent {quoted(agent)} has been removed by a reload in another process.")
        expires_at = parse_moment(expires, ahead=True) if expires else None
        if expires_at and expires_at <= now():
            raise RegletaError(f"The key would have expired already, at {expires_at:%Y-%m-%d %H:%M} UTC.")
        key, holder = new_key(), keys.Holder(secrets.token_hex(6), agent, expires_at)
        label = label and self._storable(label)
        await asyncio.to_thread(self.gateway.data_folder.keys_marker.touch)
        withdrawals = self.gateway.upkeep.withdrawals
        table, file = withdrawals.access().tables[agent], await withdrawals.config_file()

        def add(connection: Connection) -> Key:
            Owners(connection).before_issuing(agent, table, file)
            return keys.add(connection, digest_of(key), holder, label, self.by.name)

        await self._saved()  # The end of a namesake's keys must not take this one with it.
        record = await self._change("keys/create", add, lambda added: (added.id, f"For {agent}."))
        return record, key

    async def revoke_key(self, key_id: str) -> Key:
        self.require_admin("keys/revoke", key_id)
        return await self.gateway.upkeep.revocations.revoke(self._storable(key_id), self.by.name)

    async def approvals(self, paging: Paging, *, pending: bool) -> tuple[list[Approval], str | None]:
        return await self.gateway.store.read(queries.approval_page, paging, pending=pending)

    async def decide(self, request_id: str, *, approve: bool) -> Approval:
        change = "approvals/approve" if approve else "approvals/deny"
        self.require_admin(change, request_id)
        request = await self.gateway.store.read(approvals.get, self._storable(request_id))
        if approve and request.agent == self.by.name:
            self._forbid(change, request_id, "Nobody approves their own call. Ask another admin.")
        lifetime = timedelta(seconds=self.gateway.settings.approval_expiry)
        return await self._change(
            change,
            lambda connection: approvals.decide(
                connection, request.id, self.by.name, lifetime, approve=approve
            ),
            lambda decided: (decided.id, f"{decided.name[:_LONGEST_NAME]}, for {decided.agent}."),
        )

    async def pins(self) -> list[Pin]:
        await self._saved()
        return await self.gateway.store.read(records.withheld, self.pinned_mounts())

    async def accept_pin(self, tool: str, digest: str | None) -> Pin:
        self.require_admin("pins/accept", tool)
        await self._saved()
        mounts = self.pinned_mounts()
        return await self._change(
            "pins/accept",
            lambda connection: records.accept(connection, mounts, self._storable(tool), digest),
            lambda accepted: (accepted.name, f"Digest {accepted.digest}."),
        )

    async def audit(self, wanted: Filter, paging: Paging) -> tuple[list[AuditRow], str | None]:
        await self._saved()
        return await self.gateway.store.search(queries.audit_page, wanted, paging)

    async def audit_lines(self, wanted: Filter) -> AsyncIterator[bytes]:
        """JSON Lines, oldest first, in one piece or more."""
        await self._saved()
        cursor = None
        while True:
            paging = Paging(_EXPORT_PAGE, cursor, oldest_first=True)
            lines, cursor = await self.gateway.store.search(queries.audit_lines, wanted, paging)
            yield lines
            if cursor is None:
                return

    async def activity(self, span: Span, by: By) -> Activity:
        await self._saved()
        return await self.gateway.store.search(queries.activity_over, span, by)

    def agent(self, name: str) -> Agent:
        directory = self.gateway.directory
        if name not in directory.tables:
            raise NotFound(f"There is no agent {quoted(name)}.{suggestion(name, directory.tables)}")
        return directory.named(name)

    def agent_to_try(self, agent: str | None, name: str) -> Agent:
        """The agent whose call of `name` this admin may make."""
        self.require_admin("trials", name)
        if agent is None or agent == self.by.name:
            return self.by
        if self.gateway.directory.policy(self.by).has_approvals:
            # As another agent, they could skip their approvals or give them.
            self._forbid("trials", name, "An admin whose calls need approval tries things only as itself.")
        return self.agent(agent)

    async def try_as(self, agent: Agent, method: Method, name: str, arguments: dict[str, Any]) -> Trial:
        """`agent` comes from `agent_to_try`."""
        if not self.gateway.settings.audit:
            self.note("trials", name, f"As {agent.name}.")  # The call itself will leave no row.
        return await run_trial(self.gateway, agent, method, name, arguments, f"A trial by {self.by.name}.")

    async def reload(self) -> reloading.Reloaded:
        self.require_admin("reload", "config")
        try:
            done = await reloading.reload(self.gateway)
        except ConfigError as error:
            self.note("reload", "config", str(error), "error")
            raise
        self.note("reload", "config", str(done) or None)
        await self.gateway.upkeep.announce_reload()
        return done

    async def restart(self, mount: str) -> MountReport:
        self.require_admin("mounts/restart", mount)
        if mount in self.gateway.mounts:
            self.note("mounts/restart", mount)
            self.gateway.upkeep.announcements.add(RESTART + mount)
            await reloading.restart(self.gateway, mount)
        if restarted := self.gateway.mounts.get(mount):
            return report_on(restarted, self.gateway.catalogue, self.gateway.secrets)
        raise NotFound(f"There is no mount {quoted(mount)}.{suggestion(mount, self.gateway.mounts)}")

    def require_admin(self, change: str, name: str) -> None:
        if not self.gateway.directory.is_admin(self.by):
            self._forbid(change, name, f"The agent {self.by.name!r} is not an admin.")

    def note(self, change: str, name: str, detail: str | None = None, outcome: Outcome = "ok") -> None:
        """A row for what is not itself a write to the store."""
        log = self.gateway.steps.audit_log
        if not log.is_full:
            detail = detail and self._storable(detail)
            log.add(audit.Entry.of_change(self.by.name, change, self._storable(name), detail, outcome))

    def _with_state_here(self, key: Key, suspended: set[str]) -> Key:
        """The store may not know yet that a key is revoked, or that its agent is gone."""
        if key.id in self.gateway.keyring.revoked_ids:
            return replace(key, state="revoked")
        if key.id in suspended or (key.state == "active" and key.agent not in self.gateway.directory.tables):
            return replace(key, state="suspended", revoked_at=None)
        return key

    def _forbid(self, change: str, name: str, why: str) -> None:
        self.note(change, name, why, "denied")
        raise Forbidden(why)

    async def _change(
        self,
        change: str,
        work: Callable[[Connection], Changed],
        describe: Callable[[Changed], tuple[str, str]],
    ) -> Changed:
        def with_its_row(connection: Connection) -> Changed:
            changed = work(connection)
            audit.add(connection, [audit.Entry.of_change(self.by.name, change, *describe(changed))])
            return changed

        changed = await self.gateway.store.write(with_its_row)
        await self.gateway.upkeep.following.now()
        return changed

    async def _saved(self) -> None:
        """So that a listing shows what has just happened. It does not wait for a store that is failing."""
        if not self.gateway.upkeep.problem:
            await self.gateway.upkeep.saving.now()

    def _storable(self, text: str) -> str:
        return self.gateway.secrets.storable(text, _LONGEST_NAME)

    def pinned_mounts(self) -> list[str]:
        return [name for name, mount in self.gateway.mounts.items() if mount.config.pin]
