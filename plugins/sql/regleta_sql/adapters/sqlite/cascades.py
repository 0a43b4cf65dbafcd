"""Refuses a statement that would lose other rows without asking for any DELETE.

DROP TABLE and REPLACE delete rows on their way, and foreign keys act on that as on any deletion.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from regleta_sql.adapters.sqlite.guard import Guard
from regleta_sql.adapters.sqlite.quoting import unquoted
from regleta_sql.domain.errors import ReplaceCascades, SqlError
from regleta_sql.domain.schema import Dialect

_ACTING_KEYS = """
    SELECT child.name, link.id, link."from"
    FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table' AND link."table" = :parent COLLATE NOCASE
      AND link.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
"""
_DEFINITION = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
_REPLACES = re.compile(r"\b(?:REPLACE\s+INTO|(?:OR|ON\s+CONFLICT)\s+REPLACE)\b(?!\s*\()", re.IGNORECASE)
_quote = Dialect("sqlite", "SQLite").quote


@contextmanager
def keeping_children(connection: sqlite3.Connection, guard: Guard, sql: str) -> Iterator[None]:
    """Around a statement that `guard` has seen compile. The caller rolls back on a refusal."""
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
        conditions.setdefault((child, key), []).append(f"{_quote(column)} IS NOT NULL")
    return {
        (child, key): connection.execute(
            f"SELECT count(*) FROM {_quote(child)} WHERE {' AND '.join(filled)}"
        ).fetchone()[0]
        for (child, key), filled in conditions.items()
    }


def _shown(child: str, guard: Guard) -> str:
    return "another table" if child.lower() in guard.screen.hidden else child
