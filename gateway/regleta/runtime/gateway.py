"""Holds the mounts, the current catalogue and the pipeline together."""

import asyncio
import logging
import math
import time
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Self

import anyio

from regleta import naming
from regleta.admin.reports import MountReport, PluginReport, PluginReporter, report_on
from regleta.auth.agents import Directory
from regleta.auth.authentication import Admission
from regleta.auth.keys import Keyring
from regleta.auth.policy import Policy
from regleta.calls import Agent, Call, Result
from regleta.catalogue import Catalogue, Section, View
from regleta.features.pins.screening import Pins
from regleta.features.tool_search.tools import Discovery
from regleta.features.tracing.provider import tracer_provider
from regleta.hookspecs import MountStatus
from regleta.masking import Secrets
from regleta.mounts.base import STOP_GRACE, Mount
from regleta.mounts.factory import MountFactory
from regleta.mounts.listing import Definition, Kind
from regleta.mounts.loading import Plugins, Surroundings
from regleta.pipeline import Steps, new_call
from regleta.pipeline.access import CallerAccess
from regleta.runtime.notifications import Changes, Watches
from regleta.runtime.required import START_WAIT, RequiredMounts
from regleta.runtime.review import Review, RuleLog
from regleta.runtime.sync import Upkeep
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig, Settings
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, kv

if TYPE_CHECKING:
    from regleta.features.cluster.replicas import Replicas

__all__ = ["START_WAIT", "Gateway"]

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(
        self, settings: Settings, secrets: Secrets, *, serving: bool = False, plugins: Plugins | None = None
    ) -> None:
        """Opens the store and imports the plugins that the settings call for, and starts nothing.

        A gateway that is not `serving` runs one command, and leaves the store's tidying to those that are.
        """
        self.serving = serving
        self.settings = settings
        self.secrets = secrets
        self.data_folder = DataFolder(settings.data_folder)
        self.store = Store(self.data_folder.store_file, settings.database_url)
        shared = self.store.outlives_data_folder
        self.state_key = self.store.write_now(kv.state_key) if shared else self.data_folder.state_key
        self.keyring = Keyring(self.store)
        self.directory = Directory(settings, self.data_folder, self.keyring)
        self.plugins = plugins or Plugins()
        self.changes = Changes(self.view)
        self.catalogue = Catalogue()
        access = CallerAccess(lambda: self.catalogue, self.policy)
        self.surroundings = Surroundings(
            self.data_folder, settings.base_dir, self.statuses, settings.variables, access
        )
        self.closing = False
        self.watches = Watches(self.view, lambda: self.mounts.values())
        self.new_mount = MountFactory(self.plugins, self.surroundings, self)
        self.reconfiguring = asyncio.Lock()
        self.config_problem: str | None = None
        """Why this process still serves a config that another has replaced."""
        self.steps = Steps(
            self.store, secrets, self.view, self.policy, tracer_provider(settings.variables, secrets)
        )
        self.pins = Pins(self.store, secrets, self._replace_catalogue, withdraws=serving)
        self.required = RequiredMounts(self.store, self.plugins, self.view)
        self.admission = Admission(self)
        self.upkeep = Upkeep(self)
        self.replicas = self._join_replicas()
        self._discovery = Discovery(self)
        self._plugin_reporter = PluginReporter(self.plugins, secrets)
        self._rule_log = RuleLog(lambda: (self.review, self.settings))
        self._views: dict[str, View] = {}
        self._sections: dict[Mount, Section] = {}
        self._retiring: dict[Mount, asyncio.Task[None]] = {}
        self._calls_end_by, self._stop_by = 0.0, math.inf
        self.mounts: dict[str, Mount] = {}  # A plugin that is asked about its sample may look.
        self.mounts = {name: self.new_mount(name, mount) for name, mount in self.plan(settings).items()}
        self._rebuild()

    async def __aenter__(self) -> Self:
        self.upkeep.start()
        if self.replicas:
            self.replicas.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.closing = True
        self._rule_log.close()
        with anyio.CancelScope(shield=True):
            if self.replicas:
                await self.replicas.finish_calls(self._calls_end_by - time.monotonic())
            grace = max(min(STOP_GRACE, self._stop_by - time.monotonic()), 0.1)
            stopping = (mount.stop(grace) for mount in (*self.mounts.values(), *self._retiring))
            # The audit is saved first too, in case that a mount takes all the time that is left.
            await asyncio.gather(
                self.upkeep.save(self._stop_by),
                self.required.saved(grace),
                self.steps.flush_spans(grace),
                *stopping,
            )
            await self.upkeep.stop(self._stop_by)
            if self.replicas:
                await self.replicas.stop()
            self.store.close()
            self._discovery.close()

    async def start(self, only: Collection[str] | None = None, wait: float | None = None) -> None:
        """Start the mounts together. Those that take longer than `wait` join when they are ready."""
        needed = self.required.needed
        chosen = [m for m in self.mounts.values() if only is None or m.name in only or m in needed]
        for mount in chosen:
            mount.start()
        with anyio.move_on_after(wait):
            for mount in chosen:
                await mount.settled()

    def begin_closing(self, for_calls: float, in_all: float) -> None:
        """Give the calls in flight some seconds to finish, and the mounts what is left."""
        self.closing = True
        self._calls_end_by, self._stop_by = time.monotonic() + for_calls, time.monotonic() + in_all
        self.steps.timeouts.close_in(for_calls)
        self.steps.approvals.close()

    def swap(self, settings: Settings, directory: Directory, mounts: dict[str, Mount]) -> None:
        """From the next request on, serve these. A key that has come meanwhile closes an open directory."""
        if directory.predates_first_key:
            directory = Directory(settings, self.data_folder, self.keyring)
        for name in mounts.keys() & self.mounts.keys():
            mounts[name].last_error = mounts[name].last_error or self.mounts[name].last_error
        self.settings, self.directory, self.mounts = settings, directory, mounts
        self._replace_catalogue()

    def retire(self, mount: Mount) -> asyncio.Task[None]:
        """Stop a mount that is no longer served, once its calls have ended. Their timeouts bound that."""

        async def drain_and_stop() -> None:
            while mount.busy:  # noqa: ASYNC110 - an event would cost every call, and this is rare
                await asyncio.sleep(0.05)
            await mount.stop(STOP_GRACE)
            del self._retiring[mount]

        self._retiring[mount] = asyncio.create_task(drain_and_stop())
        return self._retiring[mount]

    def plan(self, settings: Settings) -> dict[str, MountConfig]:
        return self.plugins.plan(settings, self.surroundings)

    def policy(self, agent: Agent) -> Policy:
        return self.review.as_meant(self.directory.policy(agent))

    def view(self, agent: Agent) -> View:
        if (view := self._views.get(agent.name)) is None:
            policy = self.policy(agent)
            view = self._views[agent.name] = View(self.catalogue, policy)
            if policy.searches:
                view.stand_in(self._discovery.tools_for(view))
        return view

    def tool_definitions(self, agent: Agent) -> list[Definition]:
        """The tools that the agent's model is offered."""
        return [entry.definition for entry in self.view(agent).for_model.shown(Kind.TOOL)]

    async def call(
        self,
        agent: Agent,
        method: str,
        params: Params,
        peer: Peer,
        remark: str = "",
        *,
        by_model: bool = False,
    ) -> Result:
        """Serve a tool call, a read, a prompt or a completion. `remark` goes into its row in the audit.

        A call that is known to be made `by_model` cannot reach a tool that is only for an MCP App.
        """
        view = self.view(agent)
        call = new_call(agent, view.for_model if by_model else view, method, params, peer, remark)
        if not call.mount and await self._waited_for_start(call):
            view = self.view(agent)
            call = new_call(agent, view.for_model if by_model else view, method, params, peer, remark)
        if (mount := self.mounts.get(call.mount)) is None:
            if call.mount == naming.RESERVED_MOUNT:
                return await self._discovery.serve(call, self._pipeline)
            return await self._pipeline(call)
        mount.calls += 1
        try:
            return await self._pipeline(call)
        finally:
            mount.calls -= 1

    def starting_mount(self, agent: Agent, name: str, *, is_uri: bool = False) -> Mount | None:
        """The mount that an unknown name points to, if it is starting and the agent may use it."""
        mount = self.mounts.get(naming.apparent_mount(name, is_uri=is_uri))
        if mount and mount.state == "starting" and self.policy(agent).allows_mount(mount.name):
            return mount
        return None

    def statuses(self) -> list[MountStatus]:
        failed = self.catalogue.conflicts
        return [MountStatus(name, "failed" if name in failed else m.state) for name, m in self.mounts.items()]

    def reports(self) -> list[MountReport]:
        return [report_on(mount, self.catalogue, self.secrets) for mount in self.mounts.values()]

    async def plugin_reports(self) -> list[PluginReport]:
        return await self._plugin_reporter.reports(self.mounts)

    def mount_changed(self, mount: Mount) -> None:
        if self.mounts.get(mount.name) is mount:
            self._replace_catalogue()

    def resource_updated(self, mount: Mount, uri: str, agent: str | None = None) -> None:
        if (section := self.catalogue.sections.get(mount.name)) and section.mount is mount:
            self.changes.resource_updated(section, uri, agent)
            if self.replicas:
                self.replicas.relay.resource_updated(mount, uri, agent)

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        if self.replicas:
            self.replicas.relay.lists_announced(mount, kinds)

    def _join_replicas(self) -> "Replicas | None":
        if self.settings.redis_url is None:
            return None
        from regleta.features.cluster.replicas import Replicas

        return Replicas(self, self.settings.redis_url.get_secret_value())

    async def _waited_for_start(self, call: Call) -> bool:
        """A client that listed before a restart may call a tool before its server is up."""
        mount = self.starting_mount(call.agent, call.name, is_uri=call.method == "resources/read")
        if mount is None:
            return False
        with self.steps.recording.waiting(call, mount.name), anyio.move_on_after(START_WAIT):
            await mount.settled()
        return True

    def _replace_catalogue(self) -> None:
        old = self.catalogue
        self._rebuild()
        self.changes.catalogue_replaced(old, self.catalogue)
        self.watches.catalogue_replaced()
        if self.serving:
            self._rule_log.catalogue_replaced()

    def _section(self, mount: Mount) -> Section:
        length = self.settings.max_name_length
        known, offer = self._sections.get(mount), mount.masked(self.pins.screen(mount, length))
        unchanged = known and known.listing is offer and known.max_name_length == length
        return known if known and unchanged else Section(mount, offer, length)

    def _rebuild(self) -> None:
        self._sections = {mount: self._section(mount) for mount in self.mounts.values()}
        known_conflicts = self.catalogue.conflicts
        self.catalogue = Catalogue(self._sections.values())
        for name in self.catalogue.conflicts.keys() - known_conflicts.keys():
            logger.error("Mount %s failed: %s", name, self.catalogue.conflicts[name])
        self._views = {}
        self.review = Review(self.catalogue, {name: it.config.plugin for name, it in self.mounts.items()})
        self.required.update(self.mounts.values(), self.catalogue)
        self._pipeline = self.steps.pipeline(self.settings, self.directory, self.required)
