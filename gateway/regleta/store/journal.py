"""The audit's write-ahead journal: what a process has begun and ended, on its own disk.

A process appends to `<writer>.<segment>.jsonl` and holds the lock on `<writer>.lock`. The system frees that
lock when the process dies, and whoever takes it next moves the missing rows to the store.
"""

import logging
import os
import secrets
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from regleta.store import audit
from regleta.store.audit import Entry
from regleta.store.database import Store

SEGMENT_BYTES = 2**20
SEGMENT_SECONDS = 60
"""A segment is replaced at that size or age, so that the journal stays small and keeps no old arguments."""

Record = tuple[int | None, int | None, Entry | None]
"""A call's number, its row's number, and the row. A call that has only begun has no row number, and a row
that had no beginning has no call number. A call's number alone withdraws its beginning.
A segment opens with the number of the last row before it."""

logger = logging.getLogger(__name__)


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
        segment = Segment(path, _open_private(path, "xb"))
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


def _write(file: FileIO, record: Record) -> int:
    # The line break comes first, so that a record that was cut short does not spoil the next.
    line = b"\n" + to_json(record)
    if file.write(line) != len(line):
        raise OSError("No space left on device")
    return len(line)


def _open_private(path: Path, mode: str) -> FileIO:
    return FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def try_lock(path: Path, mode: str) -> FileIO | None:
    """The open file, which holds the lock; or None if another holds it, or has deleted it meanwhile."""
    file = _open_private(path, mode)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    except (BlockingIOError, PermissionError, FileNotFoundError):
        pass
    except OSError:
        file.close()
        raise
    file.close()
    return None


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
