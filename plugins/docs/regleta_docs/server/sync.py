"""Indexes in the background for as long as the server runs, and tells subscribers what has changed."""

import logging
import math
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial

import anyio
from anyio import from_thread, to_thread
from mcp.server.subscriptions import ResourcesListChanged, ResourceUpdated, SubscriptionBus

from regleta_docs.application import FEW_PAGES, Library
from regleta_docs.domain.contents import Contents
from regleta_docs.domain.pages import Skipped
from regleta_docs.server.collection import Collection

logger = logging.getLogger(__name__)

RESCAN_SECONDS = 30.0
BRIEF_WAIT = 1.0
LONGEST_WAIT = 10.0
CONVERSION_WAIT = 3.0
_RETRY_SECONDS = 5.0

Watch = Callable[[threading.Event], Iterable[set[str] | None]]
"""Yields the files that have changed, or None if any may have, until the event is set."""


class IndexSync:
    def __init__(
        self, collection: Collection, library: Library, bus: SubscriptionBus, watch: Watch | None
    ) -> None:
        self._collection = collection
        self._indexer = library.indexer
        self._meaning = library.meaning
        self._bus = bus
        self._watch = watch
        self._notified = library.contents
        self._logged: Sequence[Skipped] = ()
        self._failure = ""
        self._files: set[str] | None = set()
        """Those that the next scan is to look at, or None for all."""
        self._converted: list[str] = []
        self._conversions_due = math.inf
        """Until when searches wait for the conversions that are under way."""
        self._changed = anyio.Event()
        self._stepped = anyio.Event()

    @asynccontextmanager
    async def running(self, _server: object) -> AsyncIterator[None]:
        self._log_skipped()
        stop = threading.Event()
        # Threads of its own, so that many mounts cannot use up the shared ones.
        threads = anyio.CapacityLimiter(3)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._sync_forever, threads)
                tasks.start_soon(self._convert_forever, threads)
                tasks.start_soon(lambda: to_thread.run_sync(self._listen, stop, limiter=threads))
                try:
                    yield
                finally:
                    stop.set()
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(self._indexer.close)

    async def caught_up(self) -> None:
        """Wait for the index: briefly, unless the end is in sight."""
        indexer = self._indexer
        with anyio.move_on_after(LONGEST_WAIT if len(indexer.contents.pending) <= FEW_PAGES else BRIEF_WAIT):
            while indexer.to_index and not self._failure:
                await self._stepped.wait()
            if not indexer.contents.pending:
                return
            # One deadline for all searches, or a slow file would hold up each of them.
            self._conversions_due = min(self._conversions_due, anyio.current_time() + CONVERSION_WAIT)
            with anyio.CancelScope(deadline=self._conversions_due):
                while indexer.contents.pending and not self._failure:
                    await self._stepped.wait()

    def _listen(self, stop: threading.Event) -> None:
        for files in self._watch(stop) if self._watch else ():
            from_thread.run_sync(self._note_change, files)

    def _note_change(self, files: set[str] | None) -> None:
        if files is None or self._files is None or len(self._files) + len(files) > FEW_PAGES:
            self._files = None
        else:
            self._files |= files
        self._changed.set()

    async def _sync_forever(self, threads: anyio.CapacityLimiter) -> None:
        indexer = self._indexer
        # The rescan finds what no watch reports, as on a network drive.
        rescan = anyio.current_time() + RESCAN_SECONDS
        while True:
            if self._failure or not indexer.to_index:
                await self._follow_meaning(threads)
                with anyio.move_on_after(_RETRY_SECONDS if self._failure else rescan - anyio.current_time()):
                    await self._changed.wait()
            if self._failure or anyio.current_time() >= rescan:
                self._files = None
            files, converted = self._files, self._converted
            self._files, self._converted, self._changed = set(), [], anyio.Event()
            if files is None or files:
                await self._step(partial(indexer.scan, files), threads)
                await self._notify()
            if files is None:
                rescan = anyio.current_time() + RESCAN_SECONDS
            elif converted:
                await self._step(partial(indexer.refresh, converted), threads)
            if backlog := indexer.to_index:
                await self._step(indexer.index_some, threads)
            # Each notification has the whole list read again, so a backlog gets one, at its end.
            if not indexer.contents.pending or (backlog and not indexer.to_index):
                await self._notify()

    async def _convert_forever(self, threads: anyio.CapacityLimiter) -> None:
        """Beside the other steps, since one file may take a minute."""
        while True:
            while not self._indexer.to_convert or self._failure:
                await self._stepped.wait()
            try:
                converted = await to_thread.run_sync(
                    self._indexer.convert_some, abandon_on_cancel=True, limiter=threads
                )
                self._converted += converted
            except Exception as error:
                self._fail(error)
                await anyio.sleep(_RETRY_SECONDS)
            self._changed.set()
            while self._converted:
                await self._stepped.wait()

    async def _follow_meaning(self, threads: anyio.CapacityLimiter) -> None:
        """It gives way to a change in the folder, which must show at once."""
        contents = self._indexer.contents
        while self._meaning and self._meaning.is_behind(contents) and not self._failure:
            await self._step(partial(self._meaning.follow, contents), threads)
            if self._changed.is_set():
                return

    async def _step(self, step: Callable[[], None], threads: anyio.CapacityLimiter) -> None:
        try:
            await to_thread.run_sync(step, abandon_on_cancel=True, limiter=threads)
        except Exception as error:  # A full disk or a missing folder may pass, so the mount stays.
            self._fail(error)
        else:
            if step == self._indexer.index_some or not self._indexer.to_index:
                self._failure = ""
        if not self._indexer.to_convert:
            self._conversions_due = math.inf
        self._log_skipped()
        self._stepped.set()
        self._stepped = anyio.Event()

    def _fail(self, error: Exception) -> None:
        if repr(error) != self._failure:
            logger.warning("The collection %s cannot be updated: %s", self._collection.name, error)
        self._failure = repr(error)

    async def _notify(self) -> None:
        old, new = self._notified, self._indexer.contents
        self._notified = new
        if old.titles is not new.titles and old.titles != new.titles:
            await self._bus.publish(ResourcesListChanged())
        if old.stamps is not new.stamps:
            for uri in await to_thread.run_sync(self._changed_uris, old, new):
                await self._bus.publish(ResourceUpdated(uri))

    def _changed_uris(self, old: Contents, new: Contents) -> list[str]:
        paths = new.changed_since(old) | new.renumbered_since(old)
        entries = (contents.entry(path) for path in paths for contents in (old, new))
        return sorted({uri for entry in entries if entry for uri in self._collection.uris(entry)})

    def _log_skipped(self) -> None:
        if (skipped := self._indexer.contents.skipped) is self._logged:
            return
        reported, self._logged = set(self._logged), skipped
        for each in skipped:
            if each not in reported:
                logger.warning(
                    "The collection %s skipped %r: %s.", self._collection.name, each.path, each.reason
                )
