"""What sets off a reload, besides the admin API: SIGHUP, a saved file, and a reload in another process."""

import asyncio
import logging
from contextlib import suppress

import anyio

from regleta.errors import ConfigError
from regleta.runtime import Gateway, reloading
from regleta.runtime.administration import Administration
from regleta.runtime.announcements import RELOAD, RESTART
from regleta.settings import load_again
from regleta.settings.watching import watch_files
from regleta.signals import on_signal
from regleta.store import StoreError

_FOLLOW_EVERY = 0.5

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


async def join_the_others(gateway: Gateway, last_reload: int | None = None) -> None:
    """`last_reload` is the newest that the gateway's settings take in, if they were not just read."""
    announcements = gateway.upkeep.announcements
    await announcements.join()
    if not announcements.seen.get(RELOAD):
        return
    if last_reload is not None:
        announcements.seen[RELOAD] = last_reload
        return
    # A reload may have come between the reading of the file and now.
    with suppress(ConfigError):
        if await asyncio.to_thread(load_again, gateway.settings) != gateway.settings:
            del announcements.seen[RELOAD]


async def follow_the_others(gateway: Gateway) -> None:
    """What is followed is not announced again, so there are no loops."""
    async with anyio.create_task_group() as tasks:
        while not gateway.closing:
            with suppress(StoreError):  # The upkeep reports it.
                for topic in await gateway.upkeep.announcements.news():
                    if topic == RELOAD:
                        await follow_reload(gateway)
                    else:
                        tasks.start_soon(_follow_restart, gateway, topic.removeprefix(RESTART))
            await asyncio.sleep(_FOLLOW_EVERY)


async def follow_reload(gateway: Gateway) -> None:
    try:
        await reloading.reload(gateway)
    except ConfigError as error:
        # The admin was told of a success, and a key that they removed still works here.
        gateway.config_problem = why = f"Another process has reloaded, but this one could not: {error}"
        Administration(gateway, gateway.directory.named("admin")).note("reload", "config", why, "error")
    else:
        gateway.upkeep.announcements.after_reload(False)


async def _follow_restart(gateway: Gateway, mount: str) -> None:
    if mount in gateway.mounts:
        logger.info("Restarting the mount %s, as another process has.", mount)
        await reloading.restart(gateway, mount)
