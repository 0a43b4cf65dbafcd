"""Read-only connections that are kept between queries, because a new one parses the whole schema.

One is reused only while its file is untouched, and holds no lock meanwhile. An ordinary connection to a file
in WAL mode always holds one: writers could not remove their log, which would then corrupt a file put in its
place. So such a file is read without locks while its log is empty, and read again if it changed meanwhile.
"""

import os
import sqlite3
import sys
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote_to_bytes, urlsplit

from regleta_sql.adapters.sqlite.connection import LOCK_WAIT_SECONDS, Cancellation, Source, Work, serving
from regleta_sql.domain.errors import SqlError

T = TypeVar("T")
P = ParamSpec("P")

_MOST_KEPT = 8
# Two writes within one tick of the file system's clock leave the same time on a file.
_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2

_Stamp = tuple[int, ...]


class _Reader(sqlite3.Connection):
    stamp: _Stamp
    locks: bool
    version: int
    known: dict[Hashable, Any]


def per_schema(
    function: Callable[Concatenate[sqlite3.Connection, P], T],
) -> Callable[Concatenate[sqlite3.Connection, P], T]:
    """Caches on a kept connection what depends on the schema alone. Callers must not change the result."""

    @wraps(function)
    def cached(connection: sqlite3.Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        known = connection.known if isinstance(connection, _Reader) else {}
        key = (function, args, *kwargs.items())
        if key not in known:
            known[key] = function(connection, *args, **kwargs)
        result: T = known[key]
        return result

    return cached


class Readers:
    """Several threads may run work at once, each on a connection of its own."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._path = Path(os.fsdecode(unquote_to_bytes(urlsplit(source.uri).path)))
        # Windows lets nobody replace a file that is open.
        self._keeps = not source.script and sys.platform != "win32"
        self._idle: deque[_Reader] = deque()

    def run(self, work: Work[T], cancellation: Cancellation) -> T:
        """`work` may run twice."""
        if reader := self._take():
            with ExitStack() as unless_kept:
                unless_kept.callback(reader.close)
                longest = reader.getlimit(sqlite3.SQLITE_LIMIT_LENGTH)
                try:
                    with serving(reader, cancellation):
                        result = work(reader, cancellation) if _has_its_schema(reader) else None
                except SqlError:
                    if self._was_consistent(reader) or cancellation.requested:
                        raise
                else:
                    if result is not None and self._was_consistent(reader):
                        if self._keeps and len(self._idle) < _MOST_KEPT and not reader.in_transaction:
                            reader.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
                            unless_kept.pop_all()
                            self._idle.append(reader)
                        return result
        return self._source.run(work, cancellation)

    def close(self) -> None:
        self._keeps = False
        self._take()

    def _take(self) -> _Reader | None:
        """None leaves the work, and the report of any error, to an ordinary connection."""
        stamp = self._stamp()
        with suppress(IndexError):
            while (reader := self._idle.pop()).stamp != stamp:
                reader.close()
            return reader
        with suppress(sqlite3.Error):
            return self._open(stamp) if stamp else None
        return None

    def _open(self, stamp: _Stamp, *, locks: bool = True) -> _Reader:
        reader = sqlite3.connect(
            f"{self._source.uri}?mode=ro&immutable={not locks}",
            0,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            factory=_Reader,
            # Nothing of one caller's statement stays for the next.
            cached_statements=0,
        )
        with ExitStack() as unless_kept:
            unless_kept.callback(reader.close)
            reader.stamp, reader.locks, reader.known = stamp, locks, {}
            reader.version = _schema_version(reader)
            if locks and reader.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                return self._open(stamp, locks=False)
            reader.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}").close()
            unless_kept.pop_all()
        return reader

    def _was_consistent(self, reader: _Reader) -> bool:
        return reader.locks or reader.stamp == self._stamp()

    def _stamp(self) -> _Stamp | None:
        """It differs after any change. None if there could be a change that it would not show."""
        if not self._keeps:
            return None
        try:
            # The log first: a checkpoint empties it only after changing the file.
            with suppress(FileNotFoundError):
                if Path(f"{self._path.resolve()}-wal").stat().st_size:
                    return None
            file = self._path.stat()
        except OSError:
            return None
        tick = _TICK_SECONDS if file.st_ctime % 1 else _COARSE_TICK_SECONDS
        if abs(time.time() - file.st_ctime) < tick:
            return None
        return file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns


def _has_its_schema(reader: _Reader) -> bool:
    """A writer may commit while this waits for its lock."""
    return _schema_version(reader) == reader.version


def _schema_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA schema_version").fetchone()[0])
