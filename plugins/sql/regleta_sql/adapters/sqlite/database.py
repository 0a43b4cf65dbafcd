"""The `Database` port on SQLite.

Every call opens a connection of its own in a worker thread. That is cheap, leaves nothing for the next
call to find, holds no lock between calls, and follows a file that another program has replaced.
"""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import anyio

from regleta_sql.adapters.sqlite import messages
from regleta_sql.adapters.sqlite.brake import Brake
from regleta_sql.adapters.sqlite.catalogue import read_tables
from regleta_sql.adapters.sqlite.guard import Guard
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits, QueryResult, collect
from regleta_sql.domain.schema import Dialect, Schema

T = TypeVar("T")

CALLS_AT_ONCE = 16
_LOCK_WAIT_SECONDS = 5


class SqliteDatabase:
    dialect = Dialect("sqlite", f"SQLite {sqlite3.sqlite_version}")

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        # With the shared limiter, slow queries could take the threads that other plugins need.
        self._threads = anyio.CapacityLimiter(CALLS_AT_ONCE)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        connect = partial(
            sqlite3.connect, f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None
        )
        try:
            with closing(connect(timeout=0)) as connection:
                connection.execute("SELECT 1 FROM sqlite_master LIMIT 1")
        except sqlite3.Error as error:
            # A writer's lock passes, and must not leave the mount failed.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise SqlError(f"Cannot read {path} as a SQLite database: {error}.") from error
        return cls(partial(connect, timeout=_LOCK_WAIT_SECONDS))

    @classmethod
    def from_script(cls, script: str) -> Self:
        """A database that `script` builds in memory for each call, so it has to be small."""

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(":memory:", isolation_level=None)
            connection.executescript(script)
            return connection

        return cls(connect)

    async def query(self, sql: str, params: Mapping[str, object], limits: Limits) -> QueryResult:
        return await self._in_thread(partial(_query, sql, params, limits))

    async def schema(self) -> Schema:
        return Schema(self.dialect, await self._in_thread(read_tables))

    async def _in_thread(self, work: Callable[[sqlite3.Connection], T]) -> T:
        brake = Brake()
        try:
            return await anyio.to_thread.run_sync(
                self._guarded, work, brake, abandon_on_cancel=True, limiter=self._threads
            )
        finally:
            brake.pull()

    def _guarded(self, work: Callable[[sqlite3.Connection], T], brake: Brake) -> T:
        guard = Guard()
        try:
            with closing(self._connect()) as connection, brake.fitted(connection):
                # SQLite stores any bytes as text. Escapes keep those that are not UTF-8 visible.
                connection.text_factory = partial(str, encoding="utf-8", errors="backslashreplace")
                guard.protect(connection)
                return work(connection)
        except sqlite3.Error as error:
            raise SqlError(messages.READ_ONLY if guard.refused else messages.explain(error)) from error
        except UnicodeError as error:
            raise SqlError("The statement, a parameter or a column's name is not valid Unicode.") from error


def _query(
    sql: str, params: Mapping[str, object], limits: Limits, connection: sqlite3.Connection
) -> QueryResult:
    values = {name: _bindable(name, value) for name, value in params.items()}
    # An unfinished cursor would keep its read lock, even after the connection is closed.
    with closing(connection.execute(sql, values)) as cursor:
        if cursor.description is None:
            raise SqlError("sql holds no statement that returns rows. Send one, such as a SELECT.")
        return collect([name for name, *_ in cursor.description], cursor, limits)


def _bindable(name: str, value: object) -> object:
    if isinstance(value, list | dict):
        raise SqlError(
            f"Parameter {name[:100]!r} must be a string, number, boolean or null. "
            "Send a list as JSON text, and read it with IN (SELECT value FROM json_each(:name))."
        )
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise SqlError(f"Parameter {name[:100]!r} is past SQLite's 64-bit integers. Send it as a string.")
    return value
