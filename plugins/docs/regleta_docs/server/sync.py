"""Indexes in the background for as long as the server runs, and tells subscribers what has changed."""

import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial

import anyio
from anyio import from_thread, to_thread
from mcp.server.subscriptions import ResourcesListChanged, ResourceUpdated, SubscriptionBus

from regleta_docs.application import FEW_PAGES, Library
from regleta_docs.domain.pages import Contents
from regleta_docs.server.collection import Collection

logger = logging.getLogger(__name__)

RESCAN_SECONDS = 30.0
BRIEF_WAIT = 1.0
LONGEST_WAIT = 10.0
_RETRY_SECONDS = 5.0

Watch = Callable[[threading.Event], Iterable[None]]
"""Yields whenever the source may have changed, until the event is set."""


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
        self._failure = ""
        self._changed = anyio.Event()
        self._stepped = anyio.Event()

    @asynccontextmanager
    async def running(self, _server: object) -> AsyncIterator[None]:
        self._log_skipped(Contents(), self._notified)
        stop = threading.Event()
        # Threads of its own, so that many mounts cannot use up the shared ones.
        threads = anyio.CapacityLimiter(2)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._sync_forever, threads)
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
        with anyio.move_on_after(
            LONGEST_WAIT if len(self._indexer.contents.pending) <= FEW_PAGES else BRIEF_WAIT
        ):
            while self._indexer.contents.pending and not self._failure:
                await self._stepped.wait()

    def _listen(self, stop: threading.Event) -> None:
        for _ in self._watch(stop) if self._watch else ():
            from_thread.run_sync(lambda: self._changed.set())

    async def _sync_forever(self, threads: anyio.CapacityLimiter) -> None:
        while True:
            if self._failure or not self._indexer.contents.pending:
                await self._follow_meaning(threads)
                # The rescan finds what no watch reports, as on a network drive.
                with anyio.move_on_after(_RETRY_SECONDS if self._failure else RESCAN_SECONDS):
                    await self._changed.wait()
                self._changed.set()
            if self._changed.is_set():
                self._changed = anyio.Event()
                await self._step(self._indexer.scan, threads)
                await self._notify()
            if self._indexer.contents.pending:
                await self._step(self._indexer.index_some, threads)
                # Each notification has the whole list read again, so a backlog gets one, at its end.
                if not self._indexer.contents.pending:
                    await self._notify()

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
            if repr(error) != self._failure:
                logger.warning("The collection %s cannot be updated: %s", self._collection.name, error)
            self._failure = repr(error)
        else:
            if step == self._indexer.index_some or not self._indexer.contents.pending:
                self._failure = ""
        self._stepped.set()
        self._stepped = anyio.Event()

    async def _notify(self) -> None:
        old, new = self._notified, self._indexer.contents
        self._notified = new
        self._log_skipped(old, new)
        if old.titles != new.titles:
            await self._bus.publish(ResourcesListChanged())
        for uri in await to_thread.run_sync(self._changed_uris, old, new):
            await self._bus.publish(ResourceUpdated(uri))

    def _changed_uris(self, old: Contents, new: Contents) -> list[str]:
        entries = old.unlike(new) + new.unlike(old)
        return sorted({uri for entry in entries for uri in self._collection.uris(entry)})

    def _log_skipped(self, old: Contents, new: Contents) -> None:
        reported = set(old.skipped)
        for each in new.skipped:
            if each not in reported:
                logger.warning(
                    "The collection %s skipped %r: %s.", self._collection.name, each.path, each.reason
                )
