"""Turns a mount's config into a mount of its kind."""

from functools import partial

from regleta.mounts.base import Mount, Observer
from regleta.mounts.isolated import IsolatedMount
from regleta.mounts.loading import Plugins, Surroundings
from regleta.mounts.plugin import PluginMounts
from regleta.settings import MountConfig
from regleta.upstream.pending_calls import PendingCalls


class MountFactory:
    def __init__(self, plugins: Plugins, around: Surroundings, observer: Observer) -> None:
        self._around = around
        self._observer = observer
        self._plugin_mounts = PluginMounts(plugins, around)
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
        return self._plugin_mounts(name, config, observer)
