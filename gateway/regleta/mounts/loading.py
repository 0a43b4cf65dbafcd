"""Finds plugins through their entry points, checks their hooks, and decides which to mount."""

import importlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from importlib.metadata import Distribution, EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pluggy
from pydantic import BaseModel, Field, ValidationError

from regleta import __version__
from regleta.errors import ConfigError, RegletaError, nearest, reason, suggestion
from regleta.hookspecs import Access, Hooks, InnerCall, Memory, MountContext, MountStatus
from regleta.naming import as_mount_name
from regleta.ranking import Embeddings
from regleta.settings import MountConfig, Settings, describe_problems
from regleta.settings.data_folder import DataFolder

_PREFIX = "regleta_"
_ARGUMENTS = {
    hook: list(inspect.signature(spec).parameters)[1:]
    for hook, spec in vars(Hooks).items()
    if hook.startswith(_PREFIX)
}
# Above it are "regletta" and "relgeta"; below, "register" and "regular".
_LIKE_THE_PREFIX = 0.8

GROUP = "regleta.plugins"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Surroundings:
    """What every mount's context is made from."""

    data_folder: DataFolder
    base_dir: Path
    mounts: Callable[[], list[MountStatus]]
    variables: Mapping[str, str] = field(repr=False)
    access: Access
    call: InnerCall
    embeddings: Callable[[], Embeddings | None]
    memory: Memory


@dataclass(frozen=True)
class Plugin:
    """An imported plugin's hooks, or why it has none."""

    name: str
    error: str | None = None
    settings_model: type[BaseModel] | None = None
    _hooks: pluggy.HookRelay | None = None

    @property
    def hooks(self) -> pluggy.HookRelay:
        if self._hooks is None:
            raise RegletaError(self.error)
        return self._hooks

    @property
    def needs_settings(self) -> bool:
        try:
            self._validate({})
        except ConfigError:
            return True
        except Exception:
            return False  # The model itself is at fault, and its mount will say so.
        return False

    def implements(self, hook: str) -> bool:
        return self._hooks is not None and bool(getattr(self._hooks, hook).get_hookimpls())

    def is_sample(self, mount: str, around: Surroundings) -> bool:
        """Whether, with no settings, it would serve only sample data."""
        if not self.implements("regleta_is_sample"):
            return False
        try:
            return bool(self.hooks.regleta_is_sample(context=self.context(mount, {}, around)))
        except Exception as error:
            logger.error("Plugin %s cannot say if it serves a sample: %s", self.name, reason(error))
            return True

    def context(self, mount: str, settings: Mapping[str, Any], around: Surroundings) -> MountContext[Any]:
        checked = _with_absolute_paths(self._validate(settings), around.base_dir)
        return MountContext(
            mount,
            checked,
            around.data_folder.of_mount(mount),
            around.base_dir,
            around.mounts,
            around.variables,
            around.access,
            around.call,
            around.embeddings(),
            around.memory,
        )

    def _validate(self, settings: Mapping[str, Any]) -> BaseModel | None:
        model = self.settings_model
        if model is None:
            if settings:
                raise ConfigError(f"Wrong settings: the plugin {self.name!r} takes none.")
            return None
        try:
            # Pydantic's default is to ignore a misspelt key.
            keeps_extra = model.model_config.get("extra") == "allow"
            return model.model_validate(dict(settings), extra=None if keeps_extra else "forbid")
        except ValidationError as error:
            sentences = [sentence for _, sentence in describe_problems(error, model)]
            raise ConfigError(f"Wrong settings: {' '.join(sentences)}") from None


def _with_absolute_paths(value: Any, base_dir: Path) -> Any:
    if isinstance(value, Path):
        return base_dir / value.expanduser()
    if isinstance(value, BaseModel):
        resolved = {name: _with_absolute_paths(item, base_dir) for name, item in value}
        changed = {name: item for name, item in resolved.items() if item != getattr(value, name)}
        return value.model_copy(update=changed)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_with_absolute_paths(item, base_dir) for item in value)
    if type(value) is dict:
        return {key: _with_absolute_paths(item, base_dir) for key, item in value.items()}
    return value


@dataclass(frozen=True)
class InstalledPlugin:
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

    def installed(self) -> Iterator[InstalledPlugin]:
        for name, claims in self._entry_points.items():
            for claim in claims:
                if claim.dist:
                    yield InstalledPlugin(name, claim.dist.version, claim.dist.name)

    def known(self, name: str) -> Plugin | None:
        """The plugin, if it has been loaded or has failed to."""
        return self._loaded.get(name)

    def load(self, name: str) -> Plugin:
        if plugin := self.known(name):
            return plugin
        try:
            plugin = _plugin_from(name, self._given[name] if name in self._given else self._find(name))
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
            _check_requirements(name, claims[0].dist)
        return claims[0].load()


def _under_their_own_names(names: list[str]) -> dict[str, MountConfig]:
    wanting: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        wanting.setdefault(as_mount_name(name), []).append(name)
    return {
        mount: Contested(plugin=first, rivals=[first, *others]) if others else MountConfig(plugin=first)
        for mount, (first, *others) in wanting.items()
    }


def _plugin_from(name: str, target: object) -> Plugin:
    # A manager each, because a hook is asked of one plugin at a time.
    manager = _Manager("regleta")
    # A plugin's commands need not wait for the SDK's import, and without it there can be no server.
    sdk = sys.modules.get("mcp.server.mcpserver")
    hooks = _ServerOnly(target) if isinstance(target, getattr(sdk, "MCPServer", ())) else target
    manager.register(hooks, name)
    found = {hook: impl for hook, caller in vars(manager.hook).items() for impl in caller.get_hookimpls()}
    _check_near_misses(name, hooks, found)
    if not found:
        raise RegletaError(f"The entry point of {name!r} names neither an MCPServer nor a module of hooks.")
    for hook, impl in found.items():
        _check_hook(name, hook, impl)
    # Only now, as pluggy would refuse a wrong argument in its own terms.
    manager.add_hookspecs(Hooks)
    model = manager.hook.regleta_settings()
    if not (model is None or (isinstance(model, type) and issubclass(model, BaseModel))):
        raise RegletaError(f"In the plugin {name!r}, regleta_settings must return a pydantic model class.")
    return Plugin(name, None, model, manager.hook)


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """A hook's name is enough: a forgotten decorator would otherwise fail in silence."""
        marked = super().parse_hookimpl_opts(plugin, name)
        if marked is None and name.startswith(_PREFIX) and callable(getattr(plugin, name)):
            return {}
        return marked


@dataclass(frozen=True, eq=False)
class _ServerOnly:
    server: object

    def regleta_server(self) -> object:
        return self.server


def _check_hook(name: str, hook: str, impl: pluggy.HookImpl) -> None:
    if hook not in _ARGUMENTS:
        raise _unknown_hook(name, hook)
    where, accepted = f"In the plugin {name!r}, {hook}", _ARGUMENTS[hook]
    if inspect.iscoroutinefunction(impl.function) or inspect.isasyncgenfunction(impl.function):
        raise RegletaError(f"{where} must be a plain def, not async. What it returns may be async.")
    for argument in impl.argnames:
        if argument not in accepted:
            advice = f"It may take {' and '.join(map(repr, accepted))}." if accepted else "It takes none."
            raise RegletaError(f"{where} has the unknown argument {argument!r}. {advice}")


def _check_near_misses(name: str, hooks: object, found: dict[str, pluggy.HookImpl]) -> None:
    for hook in _ARGUMENTS.keys() - found.keys():
        if getattr(hooks, hook, None) is not None:
            raise RegletaError(f"In the plugin {name!r}, {hook} must be a function.")
        for attribute in dir(hooks):
            if _is_near_miss(attribute, hook) and inspect.isroutine(getattr(hooks, attribute)):
                raise _unknown_hook(name, attribute)


def _is_near_miss(attribute: str, hook: str) -> bool:
    start, job, end = attribute.lower().rpartition(hook.removeprefix(_PREFIX))
    if not job or end or start.startswith("_"):
        return False
    return SequenceMatcher(None, start.rstrip("_"), "regleta").ratio() >= _LIKE_THE_PREFIX


def _unknown_hook(name: str, hook: str) -> RegletaError:
    # Every hook is near every other by its prefix, so the rest of the name decides.
    jobs = [known.removeprefix(_PREFIX) for known in _ARGUMENTS]
    job = nearest(hook.rpartition("_")[2], jobs)
    advice = f"Did you mean {_PREFIX + job!r}?" if job else f"This Regleta has {', '.join(_ARGUMENTS)}."
    return RegletaError(f"The plugin {name!r} has the unknown hook {hook!r}. {advice}")


def _check_requirements(name: str, package: Distribution) -> None:
    for line in package.requires or ():
        if line.lower().startswith("regleta") and (wanted := _unmet(line)):
            raise RegletaError(
                f"The plugin {name!r} needs Regleta {wanted}, and this is {__version__}. "
                f"Install such a Regleta, or another release of {package.name}."
            )


def _unmet(line: str) -> str | None:
    from packaging.requirements import Requirement  # Slow to import, and our own plugins do without it.

    needed = Requirement(line)
    applies = needed.name.lower() == "regleta" and (not needed.marker or needed.marker.evaluate())
    if applies and not needed.specifier.contains(__version__, prereleases=True):
        return str(needed.specifier)
    return None
