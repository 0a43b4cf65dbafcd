"""Holds the mounts, the current catalogue and the pipeline together."""

import asyncio
import logging
from collections.abc import Collection
from typing import Self

import anyio

from regleta.calls import Agent, Result
from regleta.catalogue import Catalogue, Section, View
from regleta.hookspecs import MountStatus
from regleta.identity import Directory
from regleta.loading import Plugins
from regleta.logs import Secrets
from regleta.mounts.base import Mount
from regleta.mounts.installed import Plugin, Surroundings
from regleta.mounts.offer import Kind
from regleta.mounts.plugin import PluginMount
from regleta.pipeline import Timeouts, build_pipeline, new_call
from regleta.runtime.changes import Changes
from regleta.runtime.reports import MountReport, PluginReport
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig, Settings
from regleta.settings.data_folder import DataFolder

STOP_GRACE = 1.2

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        """Imports the plugins that the settings call for, and starts nothing."""
        self.settings = settings
        self.secrets = secrets
        self.data_folder = DataFolder(settings.data_folder)
        self.directory = Directory(settings, self.data_folder)
        self.plugins = Plugins()
        self.changes = Changes(self.view)
        self.catalogue = Catalogue()
        self.surroundings = Surroundings(self.data_folder, settings.base_dir, self._statuses)
        self.closing = False
        self._hook_turn = asyncio.Lock()
        self._timeouts = Timeouts()
        self._views: dict[str, View] = {}
        self._sections: dict[str, Section] = {}
        self.mounts = {
            name: self._new_mount(name, mount) for name, mount in self.plugins.plan(settings).items()
        }
        self._rebuild()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.closing = True
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*(mount.stop(STOP_GRACE) for mount in self.mounts.values()))

    async def start(self, only: Collection[str] | None = None, wait: float | None = None) -> None:
        """Start the mounts together. Those that take longer than `wait` join when they are ready."""
        chosen = [m for m in self.mounts.values() if only is None or m.name in only or m.middleware]
        for mount in chosen:
            mount.start()
        with anyio.move_on_after(wait):
            for mount in chosen:
                await mount.settled()

    def begin_closing(self, seconds: float) -> None:
        """Give the calls in flight this long to finish."""
        self.closing = True
        self._timeouts.close_in(seconds)

    def view(self, agent: Agent) -> View:
        if (view := self._views.get(agent.name)) is None:
            view = self._views[agent.name] = View(self.catalogue, self.directory.policy(agent))
        return view

    async def call(self, agent: Agent, method: str, params: Params, peer: Peer) -> Result:
        """Serve a tool call, a read, a prompt or a completion."""
        return await self._pipeline(new_call(agent, self.view(agent), method, params, peer))

    def reports(self) -> list[MountReport]:
        return [self._report(mount) for mount in self.mounts.values()]

    def plugin_reports(self) -> list[PluginReport]:
        return [
            PluginReport(
                name=found.name,
                version=found.version,
                distribution=found.distribution,
                mounts=[name for name, mount in self.mounts.items() if mount.config.plugin == found.name],
                error=self.secrets.mask(self.plugins.known_error(found.name) or "") or None,
            )
            for found in self.plugins.installed()
        ]

    def mount_changed(self, mount: Mount) -> None:
        old = self.catalogue
        self._rebuild()
        self.changes.catalogue_replaced(old, self.catalogue)

    def resource_updated(self, mount: Mount, uri: str) -> None:
        if section := self.catalogue.sections.get(mount.name):
            self.changes.resource_updated(section, uri)

    def _new_mount(self, name: str, config: MountConfig) -> Mount:
        plugin = self.plugins.load(config.plugin) if config.enabled else Plugin(config.plugin)
        return PluginMount(name, config, self, plugin, self.surroundings, self._hook_turn)

    def _rebuild(self) -> None:
        for name, mount in self.mounts.items():
            if name not in self._sections or self._sections[name].offer is not mount.offer:
                self._sections[name] = Section(mount, self.settings.max_name_length)
        known_conflicts = self.catalogue.conflicts
        self.catalogue = Catalogue(self._sections[name] for name in self.mounts)
        for name in self.catalogue.conflicts.keys() - known_conflicts.keys():
            logger.error("Mount %s failed: %s", name, self.catalogue.conflicts[name])
        self._views = {}
        steps = [step for mount in self.mounts.values() for step in mount.middleware]
        self._pipeline = build_pipeline(self.secrets, self._timeouts, steps)

    def _report(self, mount: Mount) -> MountReport:
        conflict = self.catalogue.conflicts.get(mount.name)
        error = conflict or mount.error
        counts = {kind: 0 if conflict else len(mount.offer.lists[kind]) for kind in Kind}
        return MountReport(
            name=mount.name,
            plugin=mount.config.plugin,
            state="failed" if conflict else mount.state,
            error=error and self.secrets.mask(error),
            tools=counts[Kind.TOOL],
            resources=counts[Kind.RESOURCE] + counts[Kind.TEMPLATE],
            prompts=counts[Kind.PROMPT],
        )

    def _statuses(self) -> list[MountStatus]:
        return [MountStatus(report.name, report.state) for report in self.reports()]
