"""An admin at work: who may change what, and the audit row that each change leaves."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from sqlalchemy import Connection

from regleta.admin import queries
from regleta.admin.direct_calls import Method, Trial, call_directly
from regleta.admin.queries import Activity, AuditRow, By, Filter, Paging, Span
from regleta.admin.reports import MountReport, report_on
from regleta.calls import ANONYMOUS, Caller, Grants, Outcome
from regleta.errors import ConfigError, Forbidden, NotFound, quoted, suggestion
from regleta.extensions import Extensions
from regleta.mounts.instances import impersonating
from regleta.pipeline.steps import Pipeline
from regleta.runtime.registry import Registry
from regleta.runtime.reloading import Reloaded, Reloader
from regleta.runtime.sync import StoreSync
from regleta.store import Store, audit
from regleta.store.journal import AuditLog

Changed = TypeVar("Changed")

LONGEST_NAME = 200
LONGEST_DETAIL = 16_000


@dataclass(frozen=True)
class Administration:
    """The listings are the caller's to guard. Each change checks `caller` itself, and leaves a row."""

    caller: Caller
    registry: Registry
    store: Store
    sync: StoreSync
    audit_log: AuditLog

    @property
    def name(self) -> str:
        return self.caller.agent.name

    @property
    def grants(self) -> Grants:
        return self.registry.agents.renewed(self.caller).grants

    def require_admin(self, change: str, name: str) -> None:
        if not self.grants.admin:
            self.forbid(change, name, f"The agent {self.name!r} is not an admin.")

    def require_approver(self, change: str, name: str) -> None:
        """An admin is one too. A caller with no key never is."""
        if not self.grants.approves or self.name == ANONYMOUS.name:
            self.require_admin(change, name)

    def forbid(self, change: str, name: str, why: str) -> NoReturn:
        self.note(change, name, why, "denied")
        raise Forbidden(why)

    def note(self, change: str, name: str, detail: str | None = None, outcome: Outcome = "ok") -> None:
        """A row for what is not itself a write to the store."""
        if not self.audit_log.is_full:
            detail = detail and self.registry.secrets.storable(detail, LONGEST_DETAIL)
            self.audit_log.add(audit.Entry.of_change(self.name, change, self.storable(name), detail, outcome))

    async def change(
        self,
        change: str,
        work: Callable[[Connection], Changed],
        describe: Callable[[Changed], tuple[str, str]],
        more: Callable[[Changed], dict[str, Any]] = lambda _: {},
    ) -> Changed:
        """Do `work` and add its row in one transaction, and return once this process has caught up.

        `describe` gives the row's name and detail, and `more` any other fields.
        """

        def with_its_row(connection: Connection) -> Changed:
            changed = work(connection)
            row = audit.Entry.of_change(self.name, change, *describe(changed))
            audit.add(connection, [row._replace(**more(changed))])
            return changed

        changed = await self.store.write(with_its_row)
        await self.sync.reading.now()
        return changed

    async def saved(self) -> None:
        """So that a listing shows what has just happened. It does not wait for a store that is failing."""
        if not self.sync.problem:
            await self.sync.writing.now()

    def storable(self, text: str) -> str:
        return self.registry.secrets.storable(text, LONGEST_NAME)

    def agent(self, name: str) -> Caller:
        agents = self.registry.agents
        if name not in agents.tables:
            raise NotFound(f"There is no agent {quoted(name)}.{suggestion(name, agents.tables)}")
        return agents.named(name)

    def previewed(self, name: str, groups: Sequence[str]) -> Caller:
        """For a listing, which may be that of a person with no table. No call is made in such a name."""
        if not (groups or self.registry.settings.groups):
            return self.agent(name)
        try:
            return self.registry.agents.named(name, groups)
        except ConfigError as error:
            raise NotFound(str(error)) from None

    async def audit(self, wanted: Filter, paging: Paging) -> tuple[list[AuditRow], str | None]:
        await self.saved()
        return await self.store.search(queries.audit_page, wanted, paging)

    async def activity(self, span: Span, by: By) -> Activity:
        await self.saved()
        return await self.store.search(queries.activity_over, span, by)


class Operations:
    """What an admin does to the running gateway: reloads, restarts and test calls."""

    def __init__(
        self, registry: Registry, reloader: Reloader, pipeline: Pipeline, extensions: Extensions
    ) -> None:
        self._registry = registry
        self._reloader = reloader
        self._pipeline = pipeline
        self._extensions = extensions

    async def reload(self, admin: Administration) -> Reloaded:
        admin.require_admin("reload", "config")
        try:
            done = await self._reloader.reload()
        except ConfigError as error:
            admin.note("reload", "config", str(error), "error")
            raise
        admin.note("reload", "config", str(done) or None)
        await self._extensions.announce("reload")
        return done

    async def restart(self, admin: Administration, mount: str) -> MountReport:
        registry = self._registry
        admin.require_admin("mounts/restart", mount)
        if mount in registry.mounts:
            admin.note("mounts/restart", mount)
            await self._extensions.announce("restart", mount)
            await self._reloader.restart(mount)
        if restarted := registry.mounts.get(mount):
            return report_on(restarted, registry.catalogue, registry.secrets)
        raise NotFound(f"There is no mount {quoted(mount)}.{suggestion(mount, registry.mounts)}")

    def caller_to_try(self, admin: Administration, agent: str | None, name: str) -> Caller:
        """The caller whose call of `name` this admin may make."""
        admin.require_admin("trials", name)
        if agent is None or agent == admin.name:
            return admin.caller
        if admin.grants.approve:
            # As another agent, they could skip their approvals or give them.
            admin.forbid("trials", name, "An admin whose calls need approval tries things only as itself.")
        return admin.agent(agent)

    async def try_as(
        self, admin: Administration, caller: Caller, method: Method, name: str, arguments: dict[str, Any]
    ) -> Trial:
        """`caller` comes from `caller_to_try`."""
        if not self._registry.settings.audit:
            admin.note("trials", name, f"As {caller.agent}.")  # The call itself will leave no row.
        with nullcontext() if caller.identity == admin.caller.identity else impersonating(admin.caller):
            return await call_directly(
                self._pipeline, caller, method, name, arguments, f"A trial by {admin.name}."
            )
