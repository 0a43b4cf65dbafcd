"""One process's reload or restart is followed by all the others on the store."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

import anyio

from regleta.admin.config_rules import ConfigFile
from regleta.errors import ConfigError
from regleta.extensions import Check, Config, Event, Extension, Jobs
from regleta.features.cluster.announcements import RELOAD, RESTART, Announcements
from regleta.features.cluster.missed_reloads import MissedReloads
from regleta.runtime.registry import Registry
from regleta.runtime.reloading import NEW_MOUNT_WAIT, Reloader
from regleta.runtime.sync import StoreSync
from regleta.settings import Settings, load_again
from regleta.store import StoreError

Report = Callable[[Settings, int, bool], None]
"""Tells the workers' parent the settings in force, their reload's number, and whether to pass it on."""

_FOLLOW_EVERY = 0.5
_FOLLOW_PATIENCE = NEW_MOUNT_WAIT + 1

logger = logging.getLogger(__name__)


class SharedReloads(Extension):
    """What is followed is not announced again, so there are no loops."""

    def __init__(
        self,
        registry: Registry,
        reloader: Reloader,
        sync: StoreSync,
        announcements: Announcements,
        missed: MissedReloads,
        *,
        config_file: Callable[[], Awaitable[ConfigFile]],
        note_failure: Callable[[str], None],
        tell_replicas: Callable[[], Awaitable[bool]] | None,
        report: Report | None,
    ) -> None:
        """`tell_replicas` and `report` pass a reload on when the store cannot: by Redis and the parent."""
        self.announcements = announcements
        self._registry = registry
        self._reloader = reloader
        self._sync = sync
        self._missed = missed
        self._config_file = config_file
        self._note_failure = note_failure
        self._tell_replicas = tell_replicas
        self._report = report
        self._problem: str | None = None
        """Why this process still serves a config that another has replaced."""

    def jobs(self) -> Jobs:
        return Jobs(write_first=[self.announcements.save, self._missed.save])

    def health(self) -> Iterable[Check]:
        if self._missed.problem:
            yield Check("config", self._missed.problem)
        if self._problem:
            yield Check("config", self._problem, fatal=False)

    async def before_reload(self) -> None:
        self._file = await self._config_file()

    def after_reload(self, old: Config, *, followed: bool) -> None:
        self._problem = None
        self._missed.reloaded(old, self._file, followed=followed)

    async def announce(self, event: Event, detail: Any = None) -> bool:
        if event == "restart":
            self.announcements.add(RESTART + detail)
            return True
        return event == "reload" and await self._announce_reload()

    async def join(self, last_reload: int | None) -> None:
        """`last_reload` is the newest that the gateway's settings take in, if they were not just read."""
        await self.announcements.join()
        file = await self._config_file()
        # A reload may have come between the reading of the file and now.
        read = await self._read_config() if last_reload is None else None
        is_current = read is not None and vars(read) == vars(self._registry.settings)
        if self.announcements.seen.get(RELOAD) and not is_current:
            self.announcements.seen[RELOAD] = last_reload or 0
        await self._missed.join(file if is_current else None)
        await self._sync.save_soon()

    async def follow(self, relayed: asyncio.Event) -> None:
        """Until the gateway closes. `relayed` is set for a reload that only Redis has told of."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._catch_up)
            tasks.start_soon(self._follow_relayed_reloads, relayed)
            while not self._registry.closing:
                with suppress(StoreError):  # The store sync reports it.
                    for topic in await self.announcements.new_topics():
                        if topic == RELOAD:
                            await self._follow_announced_reload()
                        else:
                            tasks.start_soon(self._follow_restart, topic.removeprefix(RESTART))
                    await self._missed.refresh()
                await asyncio.sleep(_FOLLOW_EVERY)

    async def follow_reload(self) -> None:
        """For a reload that the workers' parent or Redis tells of, because the store cannot."""
        if not await self._try_to_follow():
            self._missed.missed_unknown_changes()

    def report(self, *, pass_on: bool = False) -> None:
        if self._report:
            self._report(self._registry.settings, self.announcements.seen.get(RELOAD, 0), pass_on)

    async def _announce_reload(self) -> bool:
        """Neither the admin nor the other workers wait long for a store that is locked or frozen."""
        self.announcements.add(RELOAD)
        told = await self._sync.save_soon()
        self.report(pass_on=not told)
        told = told or (self._tell_replicas is not None and await self._tell_replicas())
        if not told and self._registry.settings.database_url:
            logger.warning("Other replicas hear of this reload once the store is back. Reload each of them.")
        return told

    async def _follow_relayed_reloads(self, relayed: asyncio.Event) -> None:
        while await relayed.wait():
            relayed.clear()
            await self.follow_reload()

    async def _follow_announced_reload(self) -> None:
        async def meanwhile() -> None:
            """A slow mount must not keep a removed key alive, also when one more reload comes."""
            await asyncio.sleep(_FOLLOW_PATIENCE)
            while True:
                with suppress(StoreError):
                    await self._missed.refresh(at_once=True)
                await asyncio.sleep(_FOLLOW_EVERY)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(meanwhile)
            followed = await self._try_to_follow()
            tasks.cancel_scope.cancel()
        if not followed:
            await self._missed.refresh(at_once=True)

    async def _try_to_follow(self) -> bool:
        try:
            await self._reloader.reload(followed=True)
        except ConfigError as error:
            self._problem = f"Another process has reloaded, but this one could not: {error}"
            self._note_failure(self._problem)
            return False
        self.report()
        return True

    async def _catch_up(self) -> None:
        """A process that refuses callers takes up the reload that it missed once its file has changed."""
        previous = tried = None
        while not self._registry.closing:
            await asyncio.sleep(_FOLLOW_EVERY)
            if self._reloader.busy or not self._missed.problem:
                previous = tried = None
                continue
            read = await self._read_config()
            # Twice the same, so that a file is not taken while it is half written.
            if read and read == previous != tried and (self._problem or read != self._registry.settings):
                tried = read
                await self._try_to_follow()
            previous = read

    async def _read_config(self) -> Settings | None:
        try:
            return await asyncio.to_thread(load_again, self._registry.settings)
        except ConfigError:
            return None

    async def _follow_restart(self, mount: str) -> None:
        if mount in self._registry.mounts:
            logger.info("Restarting the mount %s, as another process has.", mount)
            await self._reloader.restart(mount)
