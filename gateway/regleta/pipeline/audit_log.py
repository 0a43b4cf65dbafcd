"""The audit's rows on their way to the store: journalled at once, and stored in batches."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from regleta.errors import CallFailed
from regleta.store import Store, StoreError, audit, journal
from regleta.store.audit import ROWS_PER_TRANSACTION, Entry

Answer = TypeVar("Answer")

MOST_BYTES = 64 * 2**20
RECOVER_EVERY = 1

_BYTES_PER_ROW = 300

logger = logging.getLogger(__name__)


class CannotAudit(CallFailed):
    def __init__(self) -> None:
        super().__init__("The gateway runs nothing while it cannot write its audit. Tell its admin.")


class AuditLog:
    def __init__(self, store: Store) -> None:
        self.problem: str | None = None
        """Why the journal cannot be written. Calls are refused meanwhile."""
        self._store = store
        self._journal = journal.Journal(store.journal_folder)
        self._disk = ThreadPoolExecutor(1, "audit journal")
        self._running: dict[int, Entry] = {}
        self._entries: list[Entry] = []
        self._batch: list[Entry] = []
        self._calls = self._rows = self._bytes = 0
        self._waiting_since = self._recover_at = 0.0
        self._not_to_recover = {self._journal.writer}
        self._started = self._closed = False

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_full(self) -> bool:
        return self._bytes > MOST_BYTES

    @property
    def delay(self) -> float:
        """For how many seconds rows have waited with none being written."""
        return time.monotonic() - self._waiting_since if self._entries else 0

    def begin(self, entry: Entry) -> int:
        """Note a call before it runs, and give its number. `entry` is its row if this process dies."""
        self._calls += 1
        if not self._append((self._calls, None, entry)):
            raise CannotAudit
        self._running[self._calls] = entry
        return self._calls

    def withdraw(self, call: int) -> None:
        """For a call that gets its row under another number."""
        del self._running[call]
        self._append((call, None, None))

    def add(self, entry: Entry, call: int | None = None) -> None:
        """A finished row. `call` is the number that `begin` gave it, if any."""
        if not self._entries:
            self._waiting_since = time.monotonic()
        self._entries.append(entry)
        self._bytes += _size(entry)
        self._rows += 1
        if call:
            del self._running[call]
        self._append((call, self._rows, entry))

    async def save(self) -> None:
        """Write the rows that wait now, and those of dead processes. One caller at a time."""
        self._start()
        try:
            await self._write_waiting_rows()
        except StoreError:
            await self._on_disk(self._journal.sync)
            raise
        await self._tidy_journal()
        if time.monotonic() >= self._recover_at:
            folder = self._journal.folder
            await self._on_disk(partial(journal.recover, self._store, folder, skip=self._not_to_recover))
            self._recover_at = time.monotonic() + RECOVER_EVERY

    def close(self) -> None:
        """Leave what the store lacks in the journal, for the next process on this data folder."""
        self._closed = True
        self._disk.shutdown(wait=False, cancel_futures=True)
        left = len(self._entries) + len(self._running)
        with suppress(OSError):
            self._journal.close(keep=bool(left))
        if left and self.problem:
            logger.error("Up to %d rows of the audit are lost. %s", left, self.problem)
        elif left:
            folder = self._journal.folder
            logger.warning("Rows of the audit wait in %s for the next start: %d.", folder, left)

    def _start(self) -> None:
        """Not in `__init__`, as many commands make a gateway and never start it."""
        if not self._started and not self._closed:
            self._started = True
            try:
                self._journal.switch_to(self._journal.new_segment(), 0, ())
            except OSError as error:
                self._failed(error)

    def _append(self, record: journal.Record) -> bool:
        if not self._started:
            self._start()
        try:
            self._journal.append(record)
        except OSError as error:
            self._failed(error)
            return False
        return True

    def _failed(self, error: OSError) -> None:
        if not (self.problem or self._closed):
            cause = error.strerror or error
            self.problem = f"The audit's journal in {self._journal.folder} cannot be written: {cause}."
            logger.error("Calls are refused. %s", self.problem)

    async def _write_waiting_rows(self) -> None:
        due = len(self._entries)
        while due > 0:
            # A batch that failed may have been committed, so it is repeated as it was, under its number.
            batch = self._batch = self._batch or self._entries[:ROWS_PER_TRANSACTION]
            last = self._rows - len(self._entries) + len(batch)
            await self._store.append(audit.add_once, self._journal.writer, last, batch)
            self._batch = []
            del self._entries[: len(batch)]
            due -= len(batch)
            self._bytes -= sum(map(_size, batch))
            self._waiting_since = time.monotonic()

    async def _tidy_journal(self) -> None:
        # A failure here refuses no call: the present segment serves for as long as it can be written.
        with suppress(OSError):
            if self.problem or self._journal.needs_segment:
                segment = await self._on_disk(self._journal.new_segment)
                if segment and not self._closed:
                    self._journal.switch_to(segment, self._rows, self._running.items())
                    if self.problem:
                        logger.info("The audit's journal can be written again.")
                    self.problem = None
            if self._journal.has_spent_segment(stored := self._rows - len(self._entries)):
                await self._on_disk(partial(self._journal.drop_spent_segments, stored))

    async def _on_disk(self, work: Callable[[], Answer]) -> Answer | None:
        return None if self._closed else await asyncio.get_running_loop().run_in_executor(self._disk, work)


def _size(entry: Entry) -> int:
    return _BYTES_PER_ROW + len(entry.name) + len(entry.arguments or "")
