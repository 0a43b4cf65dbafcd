"""Applies a changed config to a running gateway: start what is new, swap, drain what is old."""

import asyncio
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Protocol

import anyio
from pydantic import BaseModel, Field

from regleta.auth.authentication import Agents
from regleta.catalogue import Catalogue, Section
from regleta.errors import ConfigError, RegletaError
from regleta.extensions import Extensions
from regleta.mounts.base import Mount
from regleta.runtime.registry import Registry
from regleta.settings import MountConfig, Settings, load_again

# The listener, the logs, the data folder and what replicas share are set up once.
NEED_A_RESTART = (
    *("host", "port", "env", "log_level", "data_dir", "legacy_sessions", "allowed_origins"),
    *("workers", "database_url", "redis_url", "secret_key"),
)
NEW_MOUNT_WAIT = 5
MOST_ACCESS_CHANGES = 100

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reloaded:
    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    need_a_restart: list[str] = field(default_factory=list)
    access: Annotated[list[str], Field(exclude=True)] = field(default_factory=list)
    """Whose access changed, for the audit and the log."""

    def __str__(self) -> str:
        changes = {what.replace("_", " "): ", ".join(names) for what, names in vars(self).items() if names}
        return "; ".join(f"{what}: {names}" for what, names in changes.items())


class Builder(Protocol):
    """Makes the parts that a config calls for."""

    def check(self, settings: Settings) -> None:
        """Raises `ConfigError` for settings that cannot go together."""

    def prepare(self, settings: Settings) -> tuple[Agents, dict[str, MountConfig]]:
        """Its agents and its mounts' tables. It reads the disk, and imports plugins and features."""

    def new_mount(self, name: str, config: MountConfig) -> Mount: ...


class Reloader:
    def __init__(
        self, registry: Registry, builder: Builder, extensions: Extensions, data_folder: Path
    ) -> None:
        self._registry = registry
        self._builder = builder
        self._extensions = extensions
        self._data_folder = data_folder
        self._turn = asyncio.Lock()

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    async def reload(self, *, followed: bool = False) -> Reloaded:
        """Raises `ConfigError`, with the running config untouched, if the new one cannot be used."""
        async with self._turn:
            try:
                done = await self._reload(followed)
            except RegletaError as error:
                why = self._registry.secrets.mask(str(error))
                logger.error("The config was not reloaded: %s", why)
                raise ConfigError(why) from None
        logger.info("Reloaded the config%s.", f" ({done})" if str(done) else "")
        return done

    async def restart(self, name: str) -> None:
        """The old server ends first, once its calls have, so that the new one finds its locks free."""
        registry = self._registry
        async with self._turn:
            if (old := registry.mounts.get(name)) is None:
                return
            new = self._builder.new_mount(name, old.config)
            new.listing = old.listing  # Its tools stay listed, and their calls wait for it.
            registry.swap(registry.settings, registry.agents, registry.mounts | {name: new})
            try:
                await asyncio.shield(registry.retire(old))
            finally:
                new.start()
            with anyio.move_on_after(NEW_MOUNT_WAIT):
                await new.settled()

    async def _reload(self, followed: bool) -> Reloaded:
        registry = self._registry
        for extension in self._extensions:
            await extension.before_reload()
        settings, need_a_restart = await self._read_settings()
        agents, plan = await asyncio.to_thread(self._builder.prepare, settings)
        self._extensions.start()

        old = registry.mounts
        # A plugin is handed the embeddings service, or None, as it is built.
        gains_embeddings = settings.embeddings and not registry.settings.embeddings
        due = {
            name: config
            for name, config in plan.items()
            if _is_due(old.get(name), config) or (gains_embeddings and config.plugin)
        }
        new = {name: self._builder.new_mount(name, config) for name, config in due.items()}
        mounts = {name: new.get(name) or old[name] for name in plan}
        try:
            await _start(new, old)
            self._check_names(mounts, plan, settings)
            await asyncio.to_thread(agents.remember_keys)
        except BaseException:
            for mount in new.values():
                registry.retire(mount)
            raise

        before = registry.config
        for name, mount in mounts.items():
            mount.config = plan[name]
        registry.swap(settings, agents, mounts)
        for extension in self._extensions:
            extension.after_reload(before, followed=followed)
        for name, mount in old.items():
            if mounts.get(name) is not mount:
                registry.retire(mount)
        return Reloaded(
            added=[name for name in new if name not in old],
            replaced=[name for name in new if name in old],
            removed=[name for name in old if name not in plan],
            need_a_restart=need_a_restart,
            access=access_changes(before.settings, settings),
        )

    def _check_names(
        self, mounts: dict[str, Mount], plan: dict[str, MountConfig], settings: Settings
    ) -> None:
        if all(config.prefix for config in plan.values()):
            return
        sections = []
        for name, mount in mounts.items():
            listing = mount.listing
            for extension in self._extensions:
                listing = extension.adapt(mount, plan[name], listing)
            sections.append(Section(mount, listing, settings.max_name_length))
        conflicts = Catalogue(sections).conflicts
        for name, state in self._registry.statuses():
            if state == "ready" and name in conflicts:
                raise _would_fail(name, conflicts[name])

    async def _read_settings(self) -> tuple[Settings, list[str]]:
        """The file's settings, less the changes that need a restart; and the names of those."""
        running = self._registry.settings
        read = await asyncio.to_thread(load_again, running)
        self._registry.secrets.add(read.secrets())
        kept = {key: getattr(running, key) for key in NEED_A_RESTART}
        # A first config file brings another default folder, with no change to `data_dir`.
        kept["data_dir"] = self._data_folder if read.data_folder != self._data_folder else read.data_dir
        settings = read.model_copy(update=kept)
        for now_or_after_a_restart in (settings, read):
            self._builder.check(now_or_after_a_restart)
        return settings, [key for key, value in kept.items() if getattr(read, key) != value]


def access_changes(old: Settings, new: Settings) -> list[str]:
    """The tables that differ, and in which keys. It gives no value, as one may be a secret."""
    before, after = _access_tables(old), _access_tables(new)
    changes = ["admin_key changed"] if old.admin_key != new.admin_key else []
    changes += [f"{name} removed" for name in before if name not in after]
    for name, table in after.items():
        if name not in before:
            changes.append(f"{name} added")
        elif keys := [key for key, value in table if value != getattr(before[name], key)]:
            changes.append(f"{name} changed ({', '.join(keys)})")
    if (more := len(changes) - MOST_ACCESS_CHANGES) > 0:
        changes[MOST_ACCESS_CHANGES:] = [f"and {more} more"]
    return changes


def _access_tables(settings: Settings) -> dict[str, BaseModel]:
    return {**({"oidc": settings.oidc} if settings.oidc else {}), **settings.grant_tables()}


def _is_due(running: Mount | None, config: MountConfig) -> bool:
    """A plugin that failed to start does not try again by itself, and what it lacked may be there now."""
    return running is None or not running.config.runs_the_same_as(config) or running.has_ended


async def _start(new: dict[str, Mount], old: dict[str, Mount]) -> None:
    for mount in new.values():
        mount.start()
    for name, mount in new.items():
        if name in old and old[name].state == "ready":
            await mount.settled()
            if mount.state == "failed":
                raise _would_fail(name, mount.error)
    # Any other may fail or start late, as it might when the gateway starts.
    with anyio.move_on_after(NEW_MOUNT_WAIT):
        for mount in new.values():
            await mount.settled()


def _would_fail(name: str, why: str | None) -> ConfigError:
    return ConfigError(f"The mount {name!r} works now, and would fail with the new config: {why}")
