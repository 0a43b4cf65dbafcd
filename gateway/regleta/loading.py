"""Finds plugins through their entry points, and decides which to mount."""

import importlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from regleta.errors import RegletaError, reason, suggestion
from regleta.hookspecs import Hooks
from regleta.mounts.installed import Plugin
from regleta.naming import as_mount_name
from regleta.settings import MountConfig, Settings

GROUP = "regleta.plugins"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    """What is known of an installed plugin without importing it."""

    name: str
    version: str
    distribution: str


class Plugins:
    """The installed plugins. Each is imported when it is first needed, and no failure spreads."""

    def __init__(self, given: Mapping[str, object] | None = None) -> None:
        """`given` holds plugins that need not be installed, as their entry points would load them."""
        self._given = given or {}
        self._entry_points: dict[str, list[EntryPoint]] = {}
        self._loaded: dict[str, Plugin] = {}
        self.rescan()

    def rescan(self) -> None:
        """Find what has been installed since, and give what failed to load another chance."""
        importlib.invalidate_caches()
        claims: dict[str, list[EntryPoint]] = {}
        for entry_point in sorted(entry_points(group=GROUP), key=lambda found: found.name):
            claims.setdefault(entry_point.name, []).append(entry_point)
        self._entry_points = claims
        self._loaded = {name: plugin for name, plugin in self._loaded.items() if not plugin.error}

    def installed(self) -> Iterator[Listing]:
        for name, claims in self._entry_points.items():
            for claim in claims:
                if claim.dist:
                    yield Listing(name, claim.dist.version, claim.dist.name)

    def known_error(self, name: str) -> str | None:
        return self._loaded[name].error if name in self._loaded else None

    def load(self, name: str) -> Plugin:
        if name not in self._loaded:
            try:
                self._loaded[name] = self._import(name)
            except RegletaError as error:
                self._loaded[name] = Plugin(name, str(error))
            except (Exception, SystemExit) as error:
                logger.debug("Plugin %s raised.", name, exc_info=True)
                self._loaded[name] = Plugin(name, f"The plugin {name!r} failed to load: {reason(error)}")
        return self._loaded[name]

    def plan(self, settings: Settings) -> dict[str, MountConfig]:
        """Every mount by name, in mount order: `plugins`, then the `[mounts.*]` tables. Imports them."""
        names = settings.plugins
        if names is None:
            in_tables = {mount.plugin for mount in settings.mounts.values()}
            others = (name for name in self._entry_points if name not in in_tables)
            names = [name for name in others if not self.load(name).needs_settings]
        own = {as_mount_name(name): MountConfig(plugin=name) for name in names}
        plan = {name: config for name, config in own.items() if name not in settings.mounts} | settings.mounts
        for config in plan.values():
            if config.plugin and config.enabled:
                self.load(config.plugin)
        return plan

    def _find(self, name: str) -> object:
        claims = self._entry_points.get(name, [])
        if not claims:
            raise RegletaError(
                f"No plugin named {name!r} is installed.{suggestion(name, self._entry_points)}"
            )
        if len(claims) > 1:
            packages = " and ".join(sorted(claim.dist.name for claim in claims if claim.dist))
            raise RegletaError(
                f"The packages {packages} both provide a plugin named {name!r}. Uninstall one."
            )
        return claims[0].load()

    def _import(self, name: str) -> Plugin:
        target = self._given[name] if name in self._given else self._find(name)
        # A manager each, because a hook is asked of one plugin at a time.
        manager = _Manager("regleta")
        manager.add_hookspecs(Hooks)
        manager.register(_ServerOnly(target) if isinstance(target, MCPServer) else target, name)
        _check_hooks(name, manager)
        model = manager.hook.regleta_settings()
        if not (model is None or (isinstance(model, type) and issubclass(model, BaseModel))):
            raise RegletaError(
                f"In the plugin {name!r}, regleta_settings must return a pydantic model class."
            )
        return Plugin(name, None, model, manager.hook)


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """A hook's name is enough: a forgotten decorator would otherwise fail in silence."""
        marked = super().parse_hookimpl_opts(plugin, name)
        if marked is None and name.startswith("regleta_") and callable(getattr(plugin, name)):
            return {}
        return marked


@dataclass(frozen=True, eq=False)
class _ServerOnly:
    server: MCPServer[Any]

    def regleta_server(self) -> MCPServer[Any]:
        return self.server


def _check_hooks(name: str, manager: pluggy.PluginManager) -> None:
    known = [hook for hook in vars(Hooks) if hook.startswith("regleta_")]
    implemented = [hook for hook, caller in vars(manager.hook).items() if caller.get_hookimpls()]
    for hook in implemented:
        if hook not in known:
            raise RegletaError(f"The plugin {name!r} has the unknown hook {hook!r}.{suggestion(hook, known)}")
    if not implemented:
        raise RegletaError(f"The entry point of {name!r} names neither an MCPServer nor a module of hooks.")
