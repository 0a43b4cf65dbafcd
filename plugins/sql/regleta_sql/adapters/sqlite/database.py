"""The `Database` port on SQLite. Every call runs in a worker thread, with a connection to itself."""

import math
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import anyio

from regleta_sql.adapters.slots import Slots
from regleta_sql.adapters.sqlite.catalogue import read_tables
from regleta_sql.adapters.sqlite.connection import DIALECT, Cancellation, Source, translated
from regleta_sql.adapters.sqlite.guard import table_names
from regleta_sql.adapters.sqlite.hiding import HiddenColumns
from regleta_sql.adapters.sqlite.process import run_in_child
from regleta_sql.adapters.sqlite.readers import Readers
from regleta_sql.adapters.sqlite.statement import NeedsOwnProcess, Statement, trimmed
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Executed, Limits, Params, QueryResult
from regleta_sql.domain.schema import Hidden, Schema, Table

T = TypeVar("T")

_MAX_THREADS = 32
_MAX_PROCESSES = 8


class SqliteDatabase:
    dialect = DIALECT

    def __init__(self, source: Source, hidden: Hidden) -> None:
        self._source = source
        self._hidden = hidden
        self._readers = Readers(source)
        self._threads = Slots(_MAX_THREADS)
        self._processes = Slots(_MAX_PROCESSES)
        # Apart from the statements, so that nobody's slow queries hold up a reading that all callers share.
        self._catalogue = Slots(_MAX_THREADS)
        # The slots are the limit. With the shared limiter, slow queries would take other plugins' threads.
        self._unlimited = anyio.CapacityLimiter(math.inf)

    @classmethod
    def from_file(cls, path: Path, hidden: Hidden) -> Self:
        source = Source(path.absolute().as_uri())
        try:
            source.touch()
        except sqlite3.Error as error:
            raise SqlError(f"Cannot read {path} as a SQLite database: {error}.") from error
        return cls(source, hidden)

    async def close(self) -> None:
        self._readers.close()

    async def ping(self) -> None:
        # Not on this mount's threads: a database that is busy is not down.
        with translated():
            await anyio.to_thread.run_sync(self._source.touch, abandon_on_cancel=True)

    async def query(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        done = await self._run(Statement(sql, params, limits, self._hidden))
        if done.returned is None:
            raise SqlError("sql holds no statement that returns rows. Send one, such as a SELECT.")
        return done.returned

    async def explain(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        plan = await self.query(f"EXPLAIN QUERY PLAN {trimmed(sql)}", params, limits)
        steps = [[step, parent, detail] for step, parent, _unused, detail in plan.rows]
        return QueryResult(["id", "parent", "detail"], steps, plan.truncated)

    async def execute(self, sql: str, params: Params, limits: Limits) -> Executed:
        return await self._run(Statement(sql, params, limits, self._hidden, writes=True))

    async def schema(self) -> Schema:
        read = partial(self._source.run, lambda connection, _: self._read_tables(connection))
        return Schema(self.dialect, await self._in_thread(self._catalogue, read))

    async def table_names(self) -> list[tuple[str, str]]:
        read = partial(self._source.run, lambda connection, _: table_names(connection))
        return [("main", name) for name in await self._in_thread(self._catalogue, read)]

    async def column_names(self) -> list[tuple[str, str, str]]:
        read = partial(
            self._source.run, lambda connection, _: HiddenColumns(connection, self._hidden).names()
        )
        return await self._in_thread(self._catalogue, read)

    async def excess_privileges(self, *, writable: bool) -> list[str]:
        """SQLite has no roles."""
        return []

    def _read_tables(self, connection: sqlite3.Connection) -> tuple[Table, ...]:
        columns = HiddenColumns(connection, self._hidden) if self._hidden.columns else None
        tables = read_tables(connection, self._hidden)
        return columns.visible(tables) if columns else tables

    async def _run(self, statement: Statement) -> Executed:
        try:
            here = partial(self._readers.run, statement.run)
            # A pragma describes its connection too, and hidden columns leave views on theirs.
            if statement.writes or self._hidden.columns or "pragma" in statement.sql.lower():
                here = partial(self._source.run, statement.run, writing=statement.writes)
            return await self._in_thread(self._threads, here)
        except NeedsOwnProcess:
            return await self._in_thread(self._processes, partial(run_in_child, self._source, statement))

    async def _in_thread(self, slots: Slots, work: Callable[[Cancellation], T]) -> T:
        cancellation = Cancellation()
        try:
            return await slots.run_shielded(
                lambda: anyio.to_thread.run_sync(
                    work, cancellation, abandon_on_cancel=True, limiter=self._unlimited
                )
            )
        finally:
            cancellation.request()
