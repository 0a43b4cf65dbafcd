"""Applies a changed config to a running gateway: start what is new, swap, drain what is old."""

import asyncio
import logging
from dataclasses import dataclass, field

import anyio

from regleta.auth.agents import Directory
from regleta.catalogue import Catalogue, Section
from regleta.errors import ConfigError, RegletaError
from regleta.features.cluster.scaling import check_scaling
from regleta.mounts.base import Mount
from regleta.runtime.gateway import Gateway
from regleta.settings import MountConfig, Settings, load_again

# The listener, the logs, the data folder and what replicas share are set up once.
NEED_A_RESTART = (
    *("host", "port", "env", "log_level", "data_dir", "legacy_sessions", "allowed_origins"),
    *("workers", "database_url", "redis_url"),
)
NEW_MOUNT_WAIT = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reloaded:
    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    need_a_restart: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        changes = {what.replace("_", " "): ", ".join(names) for what, names in vars(self).items() if names}
        return "; ".join(f"{what}: {names}" for what, names in changes.items())


async def reload(gateway: Gateway, *, followed: bool = False) -> Reloaded:
    """Raises `ConfigError`, with the running config untouched, if the new one cannot be used."""
    async with gateway.reconfiguring:
        try:
            done = await _reload(gateway, followed)
        except RegletaError as error:
            why = gateway.secrets.mask(str(error))
            logger.error("The config was not reloaded: %s", why)
            raise ConfigError(why) from None
        gateway.config_problem = None
    logger.info("Reloaded the config%s.", f" ({done})" if str(done) else "")
    return done


async def restart(gateway: Gateway, name: str) -> None:
    """The old server ends first, once its calls have, so that the new one finds its locks and ports free."""
    async with gateway.reconfiguring:
        if (old := gateway.mounts.get(name)) is None:
            return
        new = gateway.new_mount(name, old.config)
        new.listing = old.listing  # Its tools stay listed, and their calls wait for it.
        gateway.swap(gateway.settings, gateway.directory, gateway.mounts | {name: new})
        try:
            await asyncio.shield(gateway.retire(old))
        finally:
            new.start()
        with anyio.move_on_after(NEW_MOUNT_WAIT):
            await new.settled()


async def _reload(gateway: Gateway, followed: bool) -> Reloaded:
    withdrawals = gateway.upkeep.withdrawals
    file = await withdrawals.config_file()
    read = await asyncio.to_thread(load_again, gateway.settings)
    gateway.secrets.add(read.secrets())
    kept = {key: getattr(gateway.settings, key) for key in NEED_A_RESTART}
    # A first config file brings another default folder, with no change to `data_dir`.
    moved = read.data_folder != gateway.data_folder.path
    kept["data_dir"] = gateway.data_folder.path if moved else read.data_dir
    waiting = [key for key, value in kept.items() if getattr(read, key) != value]
    settings = read.model_copy(update=kept)
    for now_or_after_a_restart in (settings, read):
        check_scaling(now_or_after_a_restart)
    directory, plan = await asyncio.to_thread(_prepare, gateway, settings)

    old = gateway.mounts
    new = {
        name: gateway.new_mount(name, config)
        for name, config in plan.items()
        if _is_due(old.get(name), config)
    }
    mounts = {name: new.get(name) or old[name] for name in plan}
    try:
        await _start(new, old)
        _check_names(gateway, mounts, settings)
        await asyncio.to_thread(directory.remember_keys)
    except BaseException:
        for mount in new.values():
            gateway.retire(mount)
        raise
    before = withdrawals.access()
    gateway.swap(settings, directory, mounts)
    withdrawals.reloaded(before, file, followed=followed)
    for name, mount in old.items():
        if gateway.mounts.get(name) is not mount:
            gateway.retire(mount)
    return Reloaded(
        added=[name for name in new if name not in old],
        replaced=[name for name in new if name in old],
        removed=[name for name in old if name not in plan],
        need_a_restart=waiting,
    )


def _prepare(gateway: Gateway, settings: Settings) -> tuple[Directory, dict[str, MountConfig]]:
    """The part that reads the disk and imports plugins."""
    directory = Directory(settings, gateway.data_folder, gateway.keyring)
    directory.check_usable()
    gateway.plugins.rescan()
    return directory, gateway.plan(settings)


def _is_due(running: Mount | None, config: MountConfig) -> bool:
    """A plugin that failed to start does not try again by itself, and what it lacked may be there now."""
    return running is None or running.config != config or running.has_ended


def _check_names(gateway: Gateway, mounts: dict[str, Mount], settings: Settings) -> None:
    if all(mount.config.prefix for mount in mounts.values()):
        return
    catalogue = Catalogue(
        Section(mount, mount.listing, settings.max_name_length) for mount in mounts.values()
    )
    for name, state in gateway.statuses():
        if state == "ready" and name in catalogue.conflicts:
            raise _would_fail(name, catalogue.conflicts[name])


def _would_fail(name: str, why: str | None) -> ConfigError:
    return ConfigError(f"The mount {name!r} works now, and would fail with the new config: {why}")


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
