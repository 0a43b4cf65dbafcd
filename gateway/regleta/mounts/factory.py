"""Turns a mount's config into a mount of its kind."""

import asyncio
from functools import partial

from regleta.admin.reports import declared_secrets
from regleta.mounts.base import Mount, Observer
from regleta.mounts.isolated import IsolatedMount
from regleta.mounts.loading import Contested, Plugin, Plugins, Surroundings
from regleta.mounts.plugin import PluginMount
from regleta.settings import MountConfig
from regleta.upstream.pending_calls import PendingCalls


class MountFactory:
    def __init__(self, plugins: Plugins, around: Surroundings, observer: Observer) -> None:
        self._plugins = plugins
        self._around = around
        self._observer = observer
        self._hook_turn = asyncio.Lock()
        # Shared, so that a question asked before a reload can be answered after it.
        self.pending_calls = PendingCalls()

    def __call__(self, name: str, config: MountConfig) -> Mount:
        if config.isolation == "agent":
            return IsolatedMount(name, config, self._observer, partial(self._single, name, config))
        return self._single(name, config, self._observer)

    def _single(self, name: str, config: MountConfig, observer: Observer) -> Mount:
        if config.plugin is None:
            from regleta.upstream.mount import UpstreamMount  # Plugins alone start sooner without it.

            return UpstreamMount(name, config, observer, self._around.base_dir, self.pending_calls)
        if isinstance(config, Contested):
            plugin = Plugin(config.plugin, config.problem())
        else:
            plugin = self._plugins.load(config.plugin) if config.enabled else Plugin(config.plugin)
        if plugin.settings_model:
            self._observer.secrets.add(declared_secrets(plugin.settings_model, config.settings))
        return PluginMount(name, config, observer, plugin, self._around, self._hook_turn)
