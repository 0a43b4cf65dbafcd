"""Runs one of an agent's statements, guarded, on a connection that serves nothing else."""

import re
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from regleta_sql.adapters.sqlite.brake import Brake
from regleta_sql.adapters.sqlite.guard import Guard
from regleta_sql.adapters.sqlite.hiding import Screen
from regleta_sql.application.port import Params
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.hiding import Hidden
from regleta_sql.domain.results import Executed, Limits, QueryResult, collect

_BLANKS = re.compile(r"(?:[\s;]|--[^\n]*|/\*.*?(?:\*/|\Z))*+", re.DOTALL)


@dataclass(frozen=True)
class Statement:
    sql: str
    params: Params
    limits: Limits
    hidden: Hidden

    def read(self, connection: sqlite3.Connection, prefix: str = "") -> QueryResult:
        connection.execute("PRAGMA query_only = ON")
        with self._running(connection, Guard(writable=False), prefix) as cursor:
            if cursor.description is None:
                raise SqlError("sql holds no statement that returns rows. Send one, such as a SELECT.")
            return self._rows(cursor)

    def plan(self, connection: sqlite3.Connection) -> QueryResult:
        plan = self.read(connection, "EXPLAIN QUERY PLAN ")
        steps = [[step, parent, detail] for step, parent, _unused, detail in plan.rows]
        return QueryResult(["id", "parent", "detail"], steps, plan.truncated)

    def write(self, connection: sqlite3.Connection, brake: Brake) -> Executed:
        """On any failure the connection closes with its transaction open, which rolls it back."""
        # The driver would report success for text that is only comments.
        if _BLANKS.fullmatch(self.sql):
            raise SqlError("sql holds no statement. Send one, such as an INSERT.")
        connection.execute("PRAGMA foreign_keys = ON")
        # All waiting for locks happens here, so that a commit cannot come long after its caller has left.
        connection.execute("BEGIN EXCLUSIVE")
        guard = Guard(writable=True)
        with self._running(connection, guard) as cursor:
            returned = self._rows(cursor) if cursor.description else None
            deque(cursor, maxlen=0)
        (changes,) = connection.execute("SELECT changes()").fetchone()
        if not brake.pulled:
            connection.execute("COMMIT")
        return Executed(changes if guard.changes_rows else None, returned)

    @contextmanager
    def _running(
        self, connection: sqlite3.Connection, guard: Guard, prefix: str = ""
    ) -> Iterator[sqlite3.Cursor]:
        values = {name: _bindable(name, value) for name, value in (self.params or {}).items()}
        # Spare semicolons would count as further statements.
        sql = _BLANKS.sub("", self.sql, count=1).rstrip("; \t\r\n")
        screen = Screen(connection, self.hidden, sql)
        with guard.protecting(connection, screen):
            screen.check_program(values)
            # An unfinished cursor would keep its read lock, even after the connection is closed.
            with closing(connection.execute(prefix + sql, values)) as cursor:
                yield cursor

    def _rows(self, cursor: sqlite3.Cursor) -> QueryResult:
        return collect([name for name, *_ in cursor.description], cursor, self.limits)


def _bindable(name: str, value: object) -> object:
    if isinstance(value, list | dict):
        raise SqlError(
            f"Parameter {name[:100]!r} must be a string, number, boolean or null. "
            "Send a list as JSON text, and read it with IN (SELECT value FROM json_each(:name))."
        )
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise SqlError(f"Parameter {name[:100]!r} is past SQLite's 64-bit integers. Send it as a string.")
    return value
