"""Refuses a name in double quotes that matches no column, which SQLite would read as text.

SQLite's switch for this would also break the views and triggers that rely on it. So a copy of the statement
is compiled with its names in backticks, which are never text, and the statement itself runs as written.
"""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from regleta_sql.adapters.sqlite.guard import Guard
from regleta_sql.adapters.sqlite.messages import NO_COLUMN
from regleta_sql.domain.errors import UnknownName
from regleta_sql.domain.schema import Dialect

_QUOTED = re.compile(
    r"""--[^\n]* | /\*.*?(?:\*/|\Z) | '[^']*+'? | `[^`]*+`? | \[[^\]]*+\]? | "(?P<name>(?:[^"]|"")*+)" """,
    re.DOTALL | re.VERBOSE,
)
_ADVICE = "Double quotes are for names; text takes single quotes."
_backticked = Dialect("sqlite", "SQLite", "`").quote


def unquoted(sql: str) -> str:
    """Without its comments, text and quoted names."""
    return _QUOTED.sub(" ", sql)


def check_quoted_names(
    connection: sqlite3.Connection, guard: Guard, sql: str, values: Mapping[str, object]
) -> None:
    """`guard` has seen `sql` compile already."""
    names: set[str] = set()

    def requoted(token: re.Match[str]) -> str:
        if token["name"] is None:
            return token[0]
        name = token["name"].replace('""', '"')
        names.add(name)
        return f" {_backticked(name)} "

    strict = _QUOTED.sub(requoted, sql) if '"' in sql else sql
    if not names:
        return
    try:
        with guard.protecting(connection):
            connection.execute(f"EXPLAIN {strict}", values).close()
        if _is_compiled_later(guard, sql):
            with _undone(connection):
                with guard.protecting(connection):
                    connection.execute(strict, values)
                for use in _uses(connection, guard):
                    connection.execute(f"EXPLAIN {use}").close()
    except sqlite3.OperationalError as error:
        if (missing := NO_COLUMN.search(str(error))) and missing[1] in names:
            raise UnknownName("column", missing[1], _ADVICE) from error
        # Other faults of the SQL are for the statement itself to report, or for a later use of it.
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise


def _is_compiled_later(guard: Guard, sql: str) -> bool:
    """A view, a trigger, and the check or formula of an added column are stored unread."""
    if guard.subjects(sqlite3.SQLITE_ALTER_TABLE):
        return re.search(r"\bADD\b", sql, re.IGNORECASE) is not None
    return bool(guard.subjects(sqlite3.SQLITE_CREATE_VIEW) or guard.subjects(sqlite3.SQLITE_CREATE_TRIGGER))


def _uses(connection: sqlite3.Connection, guard: Guard) -> Iterator[str]:
    """A statement that needs the new view or trigger."""
    for view in guard.subjects(sqlite3.SQLITE_CREATE_VIEW):
        yield f"SELECT * FROM {_backticked(view)}"
    for trigger in guard.subjects(sqlite3.SQLITE_CREATE_TRIGGER):
        stored = "SELECT tbl_name, sql FROM sqlite_master WHERE type = 'trigger' AND name = ? COLLATE NOCASE"
        name, definition = connection.execute(stored, [trigger]).fetchone()
        table, words = _backticked(name), re.findall(r"\w+", unquoted(definition).upper())
        event = next(word for word in words if word in ("INSERT", "UPDATE", "DELETE"))
        columns = connection.execute("SELECT name FROM pragma_table_info(?)", [name])
        changes = ", ".join(f"{_backticked(column)} = NULL" for (column,) in columns)
        yield {
            "INSERT": f"INSERT INTO {table} DEFAULT VALUES",
            "UPDATE": f"UPDATE {table} SET {changes}",
            "DELETE": f"DELETE FROM {table}",
        }[event]


@contextmanager
def _undone(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("SAVEPOINT trial")
    try:
        yield
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK TO trial")
