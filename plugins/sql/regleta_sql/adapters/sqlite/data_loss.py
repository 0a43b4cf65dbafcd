"""Refuses valid SQL that would lose data in silence: a name read as text, and a deletion that cascades."""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from regleta_sql.adapters.sqlite.connection import DIALECT, NO_COLUMN
from regleta_sql.adapters.sqlite.guard import Guard
from regleta_sql.domain.errors import ReplaceCascades, SqlError, UnknownName
from regleta_sql.domain.schema import Dialect

_QUOTED = re.compile(
    r"""--[^\n]* | /\*.*?(?:\*/|\Z) | '[^']*+'? | `[^`]*+`? | \[[^\]]*+\]? | "(?P<name>(?>[^"]|"")*+)" """,
    re.DOTALL | re.VERBOSE,
)
_ADVICE = "Double quotes are for names; text takes single quotes."
_backticked = Dialect("SQLite", "`").quote

_ACTING_KEYS = """
    SELECT child.name, link.id, link."from"
    FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table' AND link."table" = :parent COLLATE NOCASE
      AND link.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
"""
_DEFINITION = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
_REPLACES = re.compile(r"\b(?:REPLACE\s+INTO|(?:OR|ON\s+CONFLICT)\s+REPLACE)\b(?!\s*\()", re.IGNORECASE)


def unquoted(sql: str) -> str:
    """Without its comments, text and quoted names."""
    return _QUOTED.sub(" ", sql)


def check_quoted_names(
    connection: sqlite3.Connection, guard: Guard, sql: str, values: Mapping[str, object]
) -> None:
    """Refuses a name in double quotes that matches no column, which SQLite would read as text.

    SQLite's switch for this would also break the views and triggers that rely on it. So a copy of `sql`,
    which `guard` has seen compile, is compiled with its names in backticks, which are never text.
    """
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
            with _rolled_back(connection):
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
def _rolled_back(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("SAVEPOINT dry_run")
    try:
        yield
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK TO dry_run")


@contextmanager
def refusing_cascades(connection: sqlite3.Connection, guard: Guard, sql: str) -> Iterator[None]:
    """DROP TABLE and REPLACE delete rows on their way, and foreign keys act on that as on any deletion.

    Use it around a statement that `guard` has seen compile. The caller rolls back on a refusal.
    """
    for parent in guard.subjects(sqlite3.SQLITE_DROP_TABLE):
        for (child, _), count in _referring_rows(connection, parent).items():
            if count and child != parent:
                raise SqlError(
                    f"Refused: dropping {parent} would delete or change the rows of {_shown(child, guard)} "
                    "that refer to it, through their ON DELETE action. Change the table with ALTER TABLE. "
                    "To rebuild it, first copy those rows aside and delete them."
                )
    if not _may_replace(connection, guard, sql):
        yield
        return
    parent = guard.target
    before, changed_before = _referring_rows(connection, parent), connection.total_changes
    yield
    # The total has what foreign keys did. With none of that, a new row simply refers to less than the old.
    if connection.total_changes - changed_before == connection.execute("SELECT changes()").fetchone()[0]:
        return
    for (child, key), count in _referring_rows(connection, parent).items():
        if count < before[child, key]:
            raise ReplaceCascades(parent, _shown(child, guard), "ON CONFLICT DO UPDATE")


def _may_replace(connection: sqlite3.Connection, guard: Guard, sql: str) -> bool:
    """The statement may ask for that, or its table's definition may."""
    if not guard.changes_rows or guard.deletes:
        return False
    definition = connection.execute(_DEFINITION, [guard.target]).fetchone() or ()
    return any(_REPLACES.search(unquoted(text)) for text in (sql, *definition))


def _referring_rows(connection: sqlite3.Connection, parent: str) -> dict[tuple[str, int], int]:
    """By table and key, for the keys that act on a deletion."""
    conditions: dict[tuple[str, int], list[str]] = {}
    for child, key, column in connection.execute(_ACTING_KEYS, {"parent": parent}).fetchall():
        conditions.setdefault((child, key), []).append(f"{DIALECT.quote(column)} IS NOT NULL")
    return {
        (child, key): connection.execute(
            f"SELECT count(*) FROM {DIALECT.quote(child)} WHERE {' AND '.join(filled)}"
        ).fetchone()[0]
        for (child, key), filled in conditions.items()
    }


def _shown(child: str, guard: Guard) -> str:
    return "another table" if child.lower() in guard.hiding.hidden else child
