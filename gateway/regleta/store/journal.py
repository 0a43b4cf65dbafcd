"""The audit's write-ahead journal: what a process has begun and ended, on its own disk.

A process appends to `<writer>.<segment>.jsonl` and holds the lock on `<writer>.lock`. The system frees that
lock when the process dies, and whoever takes it next moves the missing rows to the store.
"""

import asyncio
import logging
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from regleta.errors import CallFailed
from regleta.store import Store, StoreError, audit
from regleta.store.audit import ROWS_PER_TRANSACTION, Entry
from regleta.system import open_private, try_lock

SEGMENT_BYTES = 2**20
SEGMENT_SECONDS = 60
"""A segment is replaced at that size or age, so that the journal stays small and keeps no old arguments."""

Record = tuple[int | None, int | None, Entry | None]
"""A call's number, its row's number, and the row. A call that has only begun has no row number, and a row
that had no beginning has no call number. A call's number alone withdraws its beginning.
A segment opens with the number of the last row before it."""

Answer = TypeVar("Answer")

MOST_BYTES = 64 * 2**20
RECOVER_EVERY = 1

_BYTES_PER_ROW = 300

logger = logging.getLogger(__name__)


class CannotAudit(CallFailed):
    def __init__(self) -> None:
        super().__init__("The gateway runs nothing while it cannot write its audit. Tell its admin.")


class AuditLog:
    """Takes rows on the event loop: each goes to the journal at once, and to the store in a later batch."""

    def __init__(self, store: Store) -> None:
        self.problem: str | None = None
        """Why the journal cannot be written. Calls are refused meanwhile."""
        self._store = store
        self._journal = Journal(store.journal_folder)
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
            await self._on_disk(partial(recover, self._store, folder, skip=self._not_to_recover))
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

    def _append(self, record: Record) -> bool:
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
    return _BYTES_PER_ROW + len(entry.name) + len(entry.arguments or "") + len(entry.reason or "")


@dataclass
class Segment:
    path: Path
    file: FileIO
    last_row: int = 0


class Journal:
    """This process's journal. `append` and `switch_to` run on the event loop, and the rest in one thread."""

    def __init__(self, folder: Path) -> None:
        self.writer = secrets.token_hex(8)
        self.folder = folder
        self._lock: FileIO | None = None
        self._current: Segment | None = None
        self._finished: list[Segment] = []
        self._created = 0
        self._room = 0
        self._replace_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._current is not None

    @property
    def needs_segment(self) -> bool:
        return self._room <= 0 or time.monotonic() > self._replace_at

    def append(self, record: Record) -> None:
        """One write to the page cache, which outlives the process. Raises `OSError`."""
        if self._current is None:
            raise OSError("it is not open")
        self._room -= _write(self._current.file, record)

    def new_segment(self) -> Segment:
        lock_file = self.folder / f"{self.writer}.lock"
        while not (self._lock and lock_file.exists()):
            self.folder.mkdir(0o700, exist_ok=True)
            # Until it is locked, another process may take it for a dead one's and delete it.
            self._lock = try_lock(lock_file, "ab")
        self._created += 1
        path = self.folder / f"{self.writer}.{self._created:010}.jsonl"
        segment = Segment(path, open_private(path, "xb"))
        with _removed_on_failure(segment):
            if sys.platform == "linux":
                # Reserved, so that the calls in flight can still end here when the disk fills.
                os.posix_fallocate(segment.file.fileno(), 0, SEGMENT_BYTES)
        return segment

    def switch_to(self, segment: Segment, last_row: int, running: Iterable[tuple[int, Entry]]) -> None:
        """The running calls are repeated in it, so that no long call keeps an old segment alive."""
        with _removed_on_failure(segment):
            _write(segment.file, (None, last_row, None))
            for call, entry in running:
                _write(segment.file, (call, None, entry))
        if self._current:
            self._current.last_row = last_row
            self._finished.append(self._current)
        self._current, self._room = segment, SEGMENT_BYTES
        self._replace_at = time.monotonic() + SEGMENT_SECONDS

    def has_spent_segment(self, stored: int) -> bool:
        return bool(self._finished) and self._finished[0].last_row <= stored

    def drop_spent_segments(self, stored: int) -> None:
        """Oldest first, or a call's beginning could outlast its end."""
        while self.has_spent_segment(stored):
            _remove(self._finished[0])
            del self._finished[0]

    def sync(self) -> None:
        """For rows that have to wait here, so that a power cut does not take them."""
        for segment in self._segments():
            with suppress(OSError):
                os.fsync(segment.file.fileno())

    def close(self, *, keep: bool) -> None:
        if keep:
            self.sync()
        segments, self._finished, self._current = self._segments(), [], None
        try:
            for segment in () if keep else segments:
                _remove(segment)
        finally:
            for segment in segments:
                segment.file.close()
            if self._lock:
                self._lock.close()
        if not keep:
            (self.folder / f"{self.writer}.lock").unlink(missing_ok=True)

    def _segments(self) -> list[Segment]:
        return [*self._finished, *filter(None, [self._current])]


def _write(file: FileIO, record: Record) -> int:
    call, row, entry = record
    # The line break comes first, so that a record that was cut short does not spoil the next.
    # The slice is a plain tuple, which is written twice as fast.
    line = b"\n" + to_json((call, row, entry and entry[:]))
    if file.write(line) != len(line):
        raise OSError("No space left on device")
    return len(line)


def _remove(segment: Segment) -> None:
    segment.file.close()
    segment.path.unlink(missing_ok=True)


@contextmanager
def _removed_on_failure(segment: Segment) -> Iterator[None]:
    try:
        yield
    except OSError:
        _remove(segment)
        raise


def recover(store: Store, folder: Path, *, skip: set[str]) -> None:
    """Move dead processes' rows to the store. Blocks. A journal that cannot be read joins `skip`."""
    for lock_file in sorted(folder.glob("*.lock")):
        if lock_file.stem in skip:
            continue
        try:
            if lock := try_lock(lock_file, "r+b"):
                with lock:
                    _recover_one(store, folder, lock_file.stem)
                    if sys.platform == "win32":
                        lock.close()  # An open file cannot be deleted there.
                    lock_file.unlink(missing_ok=True)
        except FileNotFoundError:
            pass  # Another process has just finished with it.
        except OSError as error:
            skip.add(lock_file.stem)
            logger.error("Cannot recover the audit's rows from %s: %s.", error.filename, error.strerror)


def _recover_one(store: Store, folder: Path, writer: str) -> None:
    paths = sorted(folder.glob(f"{writer}.*.jsonl"))
    left = audit.Leftovers(writer)
    for call, row, entry in _records(paths):
        if entry is None and call:
            left.running.pop(call, None)
        elif entry is None:
            left.after = row if left.after is None else left.after
        elif row is not None:
            left.ended[row] = entry
            left.running.pop(call, None)
        else:
            left.running[call] = entry
    while (left.ended or left.running) and store.append_now(audit.add_leftovers, left):
        pass
    if left.running:
        logger.warning("A gateway process ended with calls running: %d. See the audit.", len(left.running))
    for path in paths:
        path.unlink()


def _records(paths: list[Path]) -> Iterator[Record]:
    reader: TypeAdapter[Record] = TypeAdapter(Record)
    for path in paths:
        with path.open("rb") as file:
            for line in file:
                if text := line.strip(b"\0\n"):
                    try:
                        yield reader.validate_json(text)
                    except ValidationError:
                        logger.warning("A record in %s was cut short, and is left out.", path)
