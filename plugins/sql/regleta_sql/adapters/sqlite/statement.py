"""Runs one of an agent's statements, guarded and in bounded memory, on a connection of its own.

SQLite's heap limit holds for a whole process, the gateway's own store included. So a statement runs in the
gateway only with a limit on each value that is low enough to bound their sum. One that needs more runs
again in a process of its own, which has the heap limit.
"""

import math
import re
import sqlite3
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass

from regleta_sql.adapters.sqlite.connection import MAX_VALUE_BYTES, Cancellation
from regleta_sql.adapters.sqlite.data_loss import check_quoted_names, refusing_cascades
from regleta_sql.adapters.sqlite.guard import Guard, HiddenTables, Program
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Executed, Limits, Params, collect
from regleta_sql.domain.schema import Hidden

_IN_PROCESS_BYTES = 32_000_000
# The limit also applies to names and messages, which SQLite would cut.
_LEAST_VALUE_BYTES = 16_000
# These grow without looking at the limit.
_UNCHECKED = ("json_group_", "jsonb_group_")
# Past the limit these give NULL with no error, which a format of numbers alone never reaches.
_FORMATTING = ("printf(", "format(")
_FORMATS_NUMBERS = re.compile(
    r"\b(?:printf|format)\s*\(\s*'(?>[^%']|%%|%[-+ ,0]*+\d?\d?(?:\.\d\d?)?[defgix]){0,200}+'\s*,",
    re.IGNORECASE,
)

_BLANK = r"(?>\s|--[^\n]*|/\*.*?(?:\*/|\Z))"
_BEFORE_A_STATEMENT = re.compile(rf"(?>;|{_BLANK})*+", re.DOTALL)
_EXPLAIN = re.compile(rf"(?:explain\b{_BLANK}*+(?:query{_BLANK}++plan\b)?)?", re.DOTALL | re.IGNORECASE)


class NeedsOwnProcess(Exception):
    """The statement has changed nothing, and may need more memory than it can have in the gateway."""


@dataclass(frozen=True)
class Statement:
    sql: str
    params: Params
    limits: Limits
    hidden: Hidden
    writes: bool = False
    own_process: bool = False

    def run(self, connection: sqlite3.Connection, cancellation: Cancellation) -> Executed:
        """On any failure the connection closes with its transaction open, which rolls it back."""
        sql = trimmed(self.sql)
        # The driver would report success for text that is only comments.
        if not sql:
            raise SqlError(
                f"sql holds no statement. Send one, such as {'an INSERT' if self.writes else 'a SELECT'}."
            )
        if self.writes:
            connection.execute("PRAGMA foreign_keys = ON")
            # All waiting for locks happens here, so that a commit cannot come long after its caller has left.
            connection.execute("BEGIN EXCLUSIVE")
        else:
            connection.execute("PRAGMA query_only = ON")
        values = {name: _bindable(name, value) for name, value in (self.params or {}).items()}
        hiding = HiddenTables(connection, self.hidden, sql, may_see_schema=self.limits.may_see_schema)
        guard = Guard(hiding, writable=self.writes)
        try:
            self._check(connection, guard, sql, values)
            with refusing_cascades(connection, guard, sql):
                done = self._execute(connection, guard, sql, values)
        except sqlite3.DataError as error:
            # The driver's name for SQLITE_TOOBIG.
            if self.own_process:
                raise
            raise NeedsOwnProcess from error
        if self.writes and not cancellation.requested:
            connection.execute("COMMIT")
        return done

    def _check(
        self, connection: sqlite3.Connection, guard: Guard, sql: str, values: Mapping[str, object]
    ) -> None:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        # An EXPLAIN cannot itself be explained.
        explained = _EXPLAIN.sub("", sql, count=1)
        with guard.protecting(connection):
            listing = connection.execute(f"EXPLAIN {explained}", values)
            if listing.description[1][0] != "opcode":
                raise SqlError("QUERY PLAN belongs after EXPLAIN.")
            program = listing.fetchall()
        if guard.hiding.columns and guard.hiding.columns.revise(program):
            self._check(connection, guard, sql, values)
            return
        guard.hiding.check_program(program)
        check_quoted_names(connection, guard, explained, values)
        if not self.own_process and explained == sql:
            _limit_values(connection, sql, program)

    def _execute(
        self, connection: sqlite3.Connection, guard: Guard, sql: str, values: Mapping[str, object]
    ) -> Executed:
        changes_rows, returned = self.writes and guard.changes_rows, None
        # An unfinished cursor would keep its read lock, even after the connection is closed.
        with guard.protecting(connection), closing(connection.execute(sql, values)) as cursor:
            if cursor.description:
                returned = collect([name for name, *_ in cursor.description], cursor, self.limits)
            if self.writes:
                deque(cursor, maxlen=0)
        changes = connection.execute("SELECT changes()").fetchone()[0] if changes_rows else None
        return Executed(changes, returned)


def trimmed(sql: str) -> str:
    """Spare semicolons would count as further statements."""
    return _BEFORE_A_STATEMENT.sub("", sql, count=1).rstrip("; \t\r\n")


def _limit_values(connection: sqlite3.Connection, sql: str, program: Program) -> None:
    """Each instruction leaves at most one value behind, so they share the memory equally."""
    share = _IN_PROCESS_BYTES // max(len(program), 1)
    called = [str(step[5]) for step in program if step[1].startswith(("Function", "PureFunc", "AggStep"))]
    formats = sum(name.startswith(_FORMATTING) for name in called)
    if (
        share < _LEAST_VALUE_BYTES
        or any(name.startswith(_UNCHECKED) for name in called)
        or (formats and formats > len(_FORMATS_NUMBERS.findall(sql)))
    ):
        raise NeedsOwnProcess
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, share)


def _bindable(name: str, value: object) -> object:
    if isinstance(value, list | dict):
        raise SqlError(
            f"Parameter {name[:100]!r} must be a string, number, boolean or null. "
            "Send a list as JSON text, and read it with IN (SELECT value FROM json_each(:name))."
        )
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise SqlError(f"Parameter {name[:100]!r} is past SQLite's 64-bit integers. Send it as a string.")
    if isinstance(value, float) and math.isnan(value):
        raise SqlError(f"Parameter {name[:100]!r} is NaN, which SQLite would take for NULL.")
    return value
