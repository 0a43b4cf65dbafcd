"""The `Index` port on SQLite: its file, its connections, and starting afresh when the file is damaged."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from regleta_docs.adapters.index import tables
from regleta_docs.adapters.index.matching import PhrasePages
from regleta_docs.adapters.index.search import Search, near_spellings
from regleta_docs.adapters.index.tables import Tokenizer
from regleta_docs.application.ports import Outcome
from regleta_docs.domain.meaning import Nearness
from regleta_docs.domain.pages import Page, Skipped
from regleta_docs.domain.queries import Query, Ranking

Result = TypeVar("Result")

_WAIT_SECONDS = 30
_CACHE_KIB = 16_000
_AMONG = "WHERE path IN (SELECT value FROM json_each(?))"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteIndex:
    """A cache that threads and processes may share. With no file it is kept in memory."""

    def __init__(self, file: Path | None) -> None:
        self._database = Database(file)
        self._tokenizer = Tokenizer()
        self._listed = PhrasePages()

    def stored(self, paths: Collection[str] | None = None) -> Mapping[str, tuple[str, Outcome]]:
        where, among = ("", ()) if paths is None else (_AMONG, (json.dumps(list(paths)),))

        def load(connection: sqlite3.Connection) -> dict[str, tuple[str, Outcome]]:
            pages = connection.execute(f"SELECT path, stamp, title FROM pages {where}", among)
            found: dict[str, tuple[str, Outcome]] = {path: (stamp, title) for path, stamp, title in pages}
            left_out = connection.execute(f"SELECT path, stamp, reason FROM left_out {where}", among)
            return found | {path: (stamp, why and Skipped(path, why)) for path, stamp, why in left_out}

        return self._database.read(load)

    def update(
        self,
        pages: Sequence[tuple[Page, str]],
        removed: Sequence[str],
        left_out: Sequence[tuple[str, str, str | None]] = (),
    ) -> None:
        latest = {page.path: (page, stamp) for page, stamp in pages}

        def replace(connection: sqlite3.Connection) -> None:
            paths = [*removed, *latest, *(path for path, _, _ in left_out)]
            connection.execute(f"DELETE FROM left_out {_AMONG}", (json.dumps(paths),))
            connection.executemany("INSERT INTO left_out VALUES (?, ?, ?)", left_out)
            stale = {tables.find(connection, path) for path in paths}
            # FTS5 writes out its buffer whenever ids go backwards.
            for page_id in sorted(filter(None, stale)):
                tables.delete(connection, self._tokenizer, page_id)
            for page, stamp in latest.values():
                tables.insert(connection, self._tokenizer, page, stamp)

        self._database.write(replace)

    def page(self, path: str) -> Page | None:
        def load(connection: sqlite3.Connection) -> Page | None:
            page_id = tables.find(connection, path)
            return None if page_id is None else tables.load(connection, page_id)

        return self._database.read(load)

    def rank(
        self, query: Query, limit: int, hidden: Collection[str] = (), near: Nearness | None = None
    ) -> Ranking:
        phrases = self._tokenizer.phrases([*query.terms, *zip(query.doubtful)], query.languages)
        return self._database.read(
            lambda connection: Search(
                connection, query, phrases, hidden, near or Nearness(), self._listed
            ).ranking(limit)
        )

    def near_spellings(self, query: Query, paths: Container[str] | None = None) -> list[str]:
        return self._database.read(lambda connection: near_spellings(connection, query, paths))

    def release(self) -> None:
        self._database.release()

    def close(self) -> None:
        self._database.close()


class Database:
    """One connection writes while another reads, each opened on demand. In memory, the two are one."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._writing = threading.RLock()
        self._reading = threading.RLock() if file else self._writing
        self._connections: dict[bool, sqlite3.Connection] = {}
        """By whether it is the one that writes."""
        self._closed = False

    def read(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        return self._recovering(work, writes=False)

    def write(self, work: Callable[[sqlite3.Connection], None]) -> None:
        self._recovering(work, writes=True)

    def release(self) -> None:
        """Give back the file's five descriptors until it is next used."""
        if self._file:
            self._disconnect()

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        with self._writing, self._reading:
            while self._connections:
                self._connections.popitem()[1].close()

    def _recovering(self, work: Callable[[sqlite3.Connection], Result], *, writes: bool) -> Result:
        try:
            return self._transact(work, writes=writes)
        except sqlite3.DatabaseError as error:
            self._replace_if_damaged(error)
        return self._transact(work, writes=writes)

    def _transact(self, work: Callable[[sqlite3.Connection], Result], *, writes: bool) -> Result:
        with self._writing if writes else self._reading:
            is_writer = writes or not self._file
            if is_writer not in self._connections:
                self._connections[is_writer] = self._open()
            return _in_transaction(self._connections[is_writer], work, writes=writes)

    def _open(self) -> sqlite3.Connection:
        if self._closed:
            raise sqlite3.ProgrammingError("The index is closed.")
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._file or ":memory:", _WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _use_wal(connection)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if not _in_transaction(connection, tables.is_current, writes=False):
                _in_transaction(connection, tables.create, writes=True)
        except BaseException:
            connection.close()
            raise
        return connection

    def _replace_if_damaged(self, error: sqlite3.DatabaseError) -> None:
        if not self._file or _code(error) not in _DAMAGED:
            raise error
        with self._writing, self._reading:
            self._disconnect()
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._file}{suffix}").unlink(missing_ok=True)


def _in_transaction(
    connection: sqlite3.Connection, work: Callable[[sqlite3.Connection], Result], *, writes: bool
) -> Result:
    with connection:
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        return work(connection)


def _code(error: sqlite3.DatabaseError) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _use_wal(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, which processes that start together compete for.
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
