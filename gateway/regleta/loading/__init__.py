"""Finds plugins through their entry points, and decides which to mount."""

import importlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

from pydantic import Field

from regleta.errors import RegletaError, reason, suggestion
from regleta.loading.hooks import plugin_from
from regleta.loading.versions import check_fit
from regleta.mounts.installed import Plugin, Surroundings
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


class Contested(MountConfig):
    """A mount that several plugins would get by their names. It fails, as any choice would be a guess."""

    rivals: list[str] = Field(exclude=True)

    def problem(self) -> str:
        names, mount = " and ".join(map(repr, self.rivals)), as_mount_name(self.rivals[0])
        return (
            f"The plugins {names} would share the mount {mount!r}. "
            "Give one a [mounts.*] table of another name, or uninstall it."
        )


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
        loaded = self._loaded.copy()  # A listing may be loading more, in another thread.
        self._loaded = {name: plugin for name, plugin in loaded.items() if not plugin.error}

    def installed(self) -> Iterator[Listing]:
        for name, claims in self._entry_points.items():
            for claim in claims:
                if claim.dist:
                    yield Listing(name, claim.dist.version, claim.dist.name)

    def known(self, name: str) -> Plugin | None:
        """The plugin, if it has been loaded or has failed to."""
        return self._loaded.get(name)

    def load(self, name: str) -> Plugin:
        if plugin := self.known(name):
            return plugin
        try:
            plugin = plugin_from(name, self._given[name] if name in self._given else self._find(name))
        except RegletaError as error:
            plugin = Plugin(name, str(error))
        except (Exception, SystemExit) as error:
            logger.debug("Plugin %s raised.", name, exc_info=True)
            plugin = Plugin(name, f"The plugin {name!r} failed to load: {reason(error)}")
        self._loaded[name] = plugin
        return plugin

    def load_all(self) -> None:
        for name in self._entry_points:
            self.load(name)

    def plan(self, settings: Settings, around: Surroundings | None = None) -> dict[str, MountConfig]:
        """Every mount by name, in mount order: `plugins`, then the `[mounts.*]` tables. Imports them.

        Given `around`, production leaves out the samples that the config does not name.
        """
        names = settings.plugins
        if names is None:
            in_tables = {mount.plugin for mount in settings.mounts.values()}
            others = (name for name in self._entry_points if name not in in_tables)
            names = [name for name in others if not self.load(name).needs_settings]
            if around and settings.env == "production":
                names = [name for name in names if not self._is_sample(name, around)]
        own = _under_their_own_names(names)
        plan = {name: config for name, config in own.items() if name not in settings.mounts} | settings.mounts
        for config in plan.values():
            if config.plugin and config.enabled:
                self.load(config.plugin)
        return plan

    def _is_sample(self, name: str, around: Surroundings) -> bool:
        if is_sample := self.load(name).is_sample(as_mount_name(name), around):
            logger.info("Plugin %s has only its sample, so production mounts it only if named.", name)
        return is_sample

    def _find(self, name: str) -> object:
        claims = self._entry_points.get(name, [])
        if not claims:
            raise RegletaError(
                f"No plugin named {name!r} is installed.{suggestion(name, self._entry_points)}"
            )
        if len(claims) > 1:
            packages = " and ".join(sorted(claim.dist.name for claim in claims if claim.dist))
            each, spare = ("both", "one") if len(claims) == 2 else ("all", "all but one")
            raise RegletaError(
                f"The packages {packages} {each} provide a plugin named {name!r}. Uninstall {spare}."
            )
        if claims[0].dist:
            check_fit(name, claims[0].dist)
        return claims[0].load()


def _under_their_own_names(names: list[str]) -> dict[str, MountConfig]:
    wanting: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        wanting.setdefault(as_mount_name(name), []).append(name)
    return {
        mount: Contested(plugin=first, rivals=[first, *others]) if others else MountConfig(plugin=first)
        for mount, (first, *others) in wanting.items()
    }
