"""The index's file: its tables, its connections, and starting afresh when it is of no use."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from regleta_docs.adapters.index import tokens

Result = TypeVar("Result")

# Raise the number with any change to the tables or to how text becomes tokens.
FORMAT = f"1, {tokens.VERSION}"
SECTION_BITS = 24
"""A section's id is its page's id, followed by this many bits for its position."""

_WAIT_SECONDS = 30
_CACHE_KIB = 16_000
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_STEMS = "content='', tokenize=\"ascii tokenchars '+#'\""
_IDS_ONLY = "content='', detail=none, columnsize=0"
_TABLES = {
    "format": "TABLE format(version)",
    "pages": "TABLE pages(id INTEGER PRIMARY KEY, path TEXT UNIQUE, title, stamp)",
    "sections": "TABLE sections(id INTEGER PRIMARY KEY, heading, text)",
    "texts": "TABLE texts(id INTEGER PRIMARY KEY, folded, plain)",
    "page_stems": f"VIRTUAL TABLE page_stems USING fts5(title, heading, body, {_STEMS})",
    "section_stems": f"VIRTUAL TABLE section_stems USING fts5(heading, body, {_STEMS})",
    "trigram_list": "VIRTUAL TABLE trigram_list USING fts5vocab(trigrams, row)",
    "trigrams": f"VIRTUAL TABLE trigrams USING fts5(body, {_IDS_ONLY}, tokenize='trigram case_sensitive 1')",
    "spelling_list": "VIRTUAL TABLE spelling_list USING fts5vocab(spellings, row)",
    "spellings": f"VIRTUAL TABLE spellings USING fts5(body, {_IDS_ONLY}, tokenize=ascii)",
}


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
            if not _in_transaction(connection, _is_current, writes=False):
                _in_transaction(connection, _create, writes=True)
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


def _is_current(connection: sqlite3.Connection) -> bool:
    with suppress(sqlite3.OperationalError):
        return connection.execute("SELECT version FROM format").fetchall() == [(FORMAT,)]
    return False


def _create(connection: sqlite3.Connection) -> None:
    # Another process may have done it while this one waited for the lock.
    if _is_current(connection):
        return
    for name, definition in _TABLES.items():
        connection.execute(f"DROP TABLE IF EXISTS {name}")
        connection.execute(f"CREATE {definition}")
    connection.execute("INSERT INTO format VALUES (?)", (FORMAT,))
