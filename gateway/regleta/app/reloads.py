"""What sets off a reload, besides the admin API: SIGHUP, a saved file, and a reload in another process."""

import asyncio
import logging
from contextlib import suppress

import anyio

from regleta.admin.administration import Administration
from regleta.app.signals import on_signal
from regleta.errors import ConfigError
from regleta.features.cluster.announcements import RELOAD, RESTART
from regleta.runtime import reloading
from regleta.runtime.gateway import Gateway
from regleta.settings import Settings, load_again
from regleta.settings.sources import watch_files
from regleta.store import StoreError

_FOLLOW_EVERY = 0.5
_FOLLOW_PATIENCE = reloading.NEW_MOUNT_WAIT + 1

logger = logging.getLogger(__name__)


def reload_on_hangup() -> asyncio.Event:
    """An event that SIGHUP sets."""
    wanted = asyncio.Event()
    on_signal("SIGHUP", wanted.set)
    return wanted


async def keep_reloading(gateway: Gateway, wanted: asyncio.Event, when_saved: bool) -> None:
    async with anyio.create_task_group() as tasks:
        if when_saved:
            tasks.start_soon(watch_files, gateway.settings, wanted)
        while await wanted.wait():
            wanted.clear()
            with suppress(ConfigError):  # It has been logged.
                # Whoever can signal the process or save its config is its admin.
                await Administration(gateway, gateway.directory.named("admin")).reload()


async def join_the_others(
    gateway: Gateway, last_reload: int | None = None, *, takes_keys: bool = True
) -> None:
    """`last_reload` is the newest that the gateway's settings take in, if they were not just read."""
    announcements, withdrawals = gateway.upkeep.announcements, gateway.upkeep.withdrawals
    await announcements.join()
    file = await withdrawals.config_file()
    # A reload may have come between the reading of the file and now.
    read = await _read_config(gateway) if last_reload is None else None
    is_current = read is not None and vars(read) == vars(gateway.settings)
    if announcements.seen.get(RELOAD) and not is_current:
        announcements.seen[RELOAD] = last_reload or 0
    await withdrawals.join(file if is_current else None, owns_keys=takes_keys)
    await gateway.upkeep.save_soon()


async def follow_the_others(gateway: Gateway) -> None:
    """What is followed is not announced again, so there are no loops."""
    withdrawals = gateway.upkeep.withdrawals
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_catch_up, gateway)
        tasks.start_soon(_follow_relayed_reloads, gateway)
        while not gateway.closing:
            with suppress(StoreError):  # The upkeep reports it.
                for topic in await gateway.upkeep.announcements.news():
                    if topic == RELOAD:
                        await _follow_announced_reload(gateway)
                    else:
                        tasks.start_soon(_follow_restart, gateway, topic.removeprefix(RESTART))
                await withdrawals.refresh()
            await asyncio.sleep(_FOLLOW_EVERY)


async def follow_reload(gateway: Gateway) -> None:
    """For a reload that the workers' parent or Redis tells of, because the store cannot."""
    if not await _try_to_follow(gateway):
        gateway.upkeep.withdrawals.missed_unknown_changes()


async def _follow_relayed_reloads(gateway: Gateway) -> None:
    relayed = gateway.upkeep.announcements.relayed_reload
    while await relayed.wait():
        relayed.clear()
        await follow_reload(gateway)


async def _follow_announced_reload(gateway: Gateway) -> None:
    async def meanwhile() -> None:
        """A slow mount must not keep a removed key alive, also when one more reload comes."""
        await asyncio.sleep(_FOLLOW_PATIENCE)
        while True:
            with suppress(StoreError):
                await gateway.upkeep.withdrawals.refresh(at_once=True)
            await asyncio.sleep(_FOLLOW_EVERY)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(meanwhile)
        followed = await _try_to_follow(gateway)
        tasks.cancel_scope.cancel()
    if not followed:
        await gateway.upkeep.withdrawals.refresh(at_once=True)


async def _try_to_follow(gateway: Gateway) -> bool:
    try:
        await reloading.reload(gateway, followed=True)
    except ConfigError as error:
        gateway.config_problem = why = f"Another process has reloaded, but this one could not: {error}"
        Administration(gateway, gateway.directory.named("admin")).note("reload", "config", why, "error")
        return False
    gateway.upkeep.announcements.after_reload(False)
    return True


async def _catch_up(gateway: Gateway) -> None:
    """A process that refuses callers takes up the reload that it missed once its file has changed."""
    previous = tried = None
    while not gateway.closing:
        await asyncio.sleep(_FOLLOW_EVERY)
        if gateway.reconfiguring.locked() or not gateway.upkeep.withdrawals.problem:
            previous = tried = None
            continue
        read = await _read_config(gateway)
        # Twice the same, so that a file is not taken while it is half written.
        if read and read == previous != tried and (gateway.config_problem or read != gateway.settings):
            tried = read
            await _try_to_follow(gateway)
        previous = read


async def _read_config(gateway: Gateway) -> Settings | None:
    try:
        return await asyncio.to_thread(load_again, gateway.settings)
    except ConfigError:
        return None


async def _follow_restart(gateway: Gateway, mount: str) -> None:
    if mount in gateway.mounts:
        logger.info("Restarting the mount %s, as another process has.", mount)
        await reloading.restart(gateway, mount)
