"""Refuses a statement that would lose other tables' rows without asking for any DELETE.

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
_REPLACES = re.compile(r"\b(?:REPLACE\s+INTO|OR\s+REPLACE)\b(?!\s*\()", re.IGNORECASE)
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
    if not (guard.changes_rows and _REPLACES.search(unquoted(sql))):
        yield
        return
    parent = guard.target
    before = _referring_rows(connection, parent)
    yield
    for (child, key), count in _referring_rows(connection, parent).items():
        # In the table itself, the new row may rightly refer to nothing.
        if count < before[child, key] and child != parent:
            raise ReplaceCascades(parent, _shown(child, guard), "ON CONFLICT DO UPDATE")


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
