"""What the store asks of a database, and the default one: SQLite."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Literal, Protocol

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from regleta.errors import RegletaError

LOCK_WAIT = 5

Access = Literal["read", "append", "write"]
"""A read sees one moment. A write has no other write beside it, in any process; an append may have."""


class StoreError(RegletaError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"The gateway's store cannot be used: {cause}.")


class Backend(Protocol):
    name: str
    """For a message, so it holds no secret."""

    def transaction(self, access: Access) -> AbstractContextManager[Connection]:
        """Commits unless there is an exception. The database's own failures raise `StoreError`."""

    def close(self) -> None: ...


class Sqlite:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        try:
            path.touch(0o600)
            self._inode = path.stat().st_ino
        except OSError as error:
            raise RegletaError(f"Cannot open {path}. {error}") from error
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            # The driver would begin transactions late, and leave schema changes out of them.
            connect_args={"isolation_level": None, "timeout": LOCK_WAIT},
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _prepare)

    @contextmanager
    def transaction(self, access: Access) -> Iterator[Connection]:
        try:
            # An open connection would go on writing to a deleted file, which nobody can read.
            if self._path.stat().st_ino != self._inode:
                raise StoreError(f"{self._path.name} has been replaced, so restart the gateway")
            with self._engine.connect() as connection:
                connection.exec_driver_sql("BEGIN" if access == "read" else "BEGIN IMMEDIATE")
                yield connection
                connection.commit()
        except DBAPIError as error:
            raise StoreError(error.orig) from error
        except OSError as error:
            raise StoreError(error.strerror) from error

    def close(self) -> None:
        self._engine.dispose()


def is_in_use(path: Path) -> bool:
    """In WAL mode every open connection holds a shared lock, even while it is idle."""
    with closing(sqlite3.connect(path, timeout=1, isolation_level=None)) as connection:
        try:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.Error as error:
            return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


def _prepare(connection: sqlite3.Connection, _: Any) -> None:
    # The arguments of a finished approval should not linger in free pages.
    connection.execute("PRAGMA secure_delete = FAST")
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this lock, which processes that start together compete for.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
