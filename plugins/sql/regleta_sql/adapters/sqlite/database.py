"""The `Database` port on SQLite.

Every call opens a connection of its own in a worker thread. That is cheap, leaves nothing for the next
call to find, holds no lock between calls, and follows a file that another program has replaced.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Literal, Self, TypeVar

import anyio

from regleta_sql.adapters.sqlite import messages
from regleta_sql.adapters.sqlite.brake import Brake
from regleta_sql.adapters.sqlite.catalogue import read_tables
from regleta_sql.adapters.sqlite.statement import Statement
from regleta_sql.application.port import Params
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.hiding import Hidden
from regleta_sql.domain.results import Executed, Limits, QueryResult
from regleta_sql.domain.schema import Dialect, Schema
from regleta_sql.domain.values import as_text

T = TypeVar("T")
Mode = Literal["ro", "rw"]

CALLS_AT_ONCE = 16
_LOCK_WAIT_SECONDS = 5


class SqliteDatabase:
    dialect = Dialect("sqlite", f"SQLite {sqlite3.sqlite_version}")

    def __init__(self, connect: Callable[[Mode, float], sqlite3.Connection], hidden: Hidden) -> None:
        """`connect` takes the mode, and the seconds to wait for a lock."""
        self._connect = connect
        self._hidden = hidden
        # With the shared limiter, slow queries could take the threads that other plugins need.
        self._threads = anyio.CapacityLimiter(CALLS_AT_ONCE)

    @classmethod
    def from_file(cls, path: Path, hidden: Hidden) -> Self:
        def connect(mode: Mode, wait: float) -> sqlite3.Connection:
            uri = f"{path.absolute().as_uri()}?mode={mode}"
            return sqlite3.connect(uri, wait, uri=True, isolation_level=None)

        database = cls(connect, hidden)
        try:
            database._touch()
        except sqlite3.Error as error:
            raise SqlError(f"Cannot read {path} as a SQLite database: {error}.") from error
        return database

    @classmethod
    def from_script(cls, script: str, hidden: Hidden) -> Self:
        """A database that `script` builds in memory for each call, so it has to be small."""

        def connect(_mode: Mode, _wait: float) -> sqlite3.Connection:
            connection = sqlite3.connect(":memory:", isolation_level=None)
            connection.executescript(script)
            return connection

        return cls(connect, hidden)

    async def open(self) -> None:
        """No connection outlives a call, so there is nothing to open or close."""

    async def close(self) -> None:
        pass

    async def ping(self) -> None:
        # Not on this mount's threads: a database that is busy is not down.
        with messages.translated():
            await anyio.to_thread.run_sync(self._touch, abandon_on_cancel=True)

    async def query(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        statement = Statement(sql, params, limits, self._hidden)
        return await self._in_thread("ro", lambda connection, _: statement.read(connection))

    async def explain(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        statement = Statement(sql, params, limits, self._hidden)
        return await self._in_thread("ro", lambda connection, _: statement.plan(connection))

    async def execute(self, sql: str, params: Params, limits: Limits) -> Executed:
        return await self._in_thread("rw", Statement(sql, params, limits, self._hidden).write)

    async def schema(self) -> Schema:
        tables = await self._in_thread("ro", lambda connection, _: read_tables(connection, self._hidden))
        return Schema(self.dialect, tables)

    async def excess_privileges(self, *, writable: bool) -> list[str]:
        """SQLite has no roles."""
        return []

    def _touch(self) -> None:
        try:
            with closing(self._connect("ro", 0)) as connection:
                connection.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            # A writer's lock passes, and must not leave the mount failed.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise

    async def _in_thread(self, mode: Mode, work: Callable[[sqlite3.Connection, Brake], T]) -> T:
        brake = Brake()

        def run() -> T:
            with closing(self._connect(mode, _LOCK_WAIT_SECONDS)) as connection, brake.fitted(connection):
                connection.text_factory = as_text
                return work(connection, brake)

        try:
            with messages.translated():
                return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=self._threads)
        finally:
            brake.pull()
