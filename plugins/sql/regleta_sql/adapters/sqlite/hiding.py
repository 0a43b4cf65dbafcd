"""The `hide` setting on SQLite.

A hidden table is refused when a statement both names and uses it. One that uses it without naming it can
only do so through a view, trigger or key that the database's owner made. The authorizer's own word on
which view is reading will not do, because a WITH clause can take a view's name.
"""

import re
import sqlite3
from collections.abc import Mapping

from regleta_sql.domain.errors import UnknownName
from regleta_sql.domain.hiding import Hidden

# These show other tables' keys, sizes or raw pages.
_REVEALING = ("sqlite_stat1", "sqlite_stat3", "sqlite_stat4", "sqlite_sequence", "sqlite_dbpage", "dbstat")
_OPENS_A_TREE = frozenset({"OpenRead", "OpenWrite", "ReopenIdx"})


def hidden_names(connection: sqlite3.Connection, hidden: Hidden) -> set[str]:
    """In lower case, with the tables that store a hidden virtual one."""
    if not hidden:
        return set()
    listed = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    names = {name.lower() for (name,) in listed if hidden.covers("main", name)}
    return names | {
        name.lower() for name in shadow_tables(connection) if name.rpartition("_")[0].lower() in names
    }


def shadow_tables(connection: sqlite3.Connection) -> set[str]:
    """The storage of virtual tables. Before SQLite 3.37 this pragma gives no rows."""
    return {name for _, name, kind, *_ in connection.execute("PRAGMA table_list") if kind == "shadow"}


class Screen:
    """The hidden tables, as they bear on one statement."""

    def __init__(self, connection: sqlite3.Connection, hidden: Hidden, sql: str) -> None:
        self._connection = connection
        self._sql = sql
        self.hidden = hidden_names(connection, hidden)
        if self.hidden:
            self.hidden.update(_REVEALING)
        lowered = sql.lower()
        self.named = {name for name in self.hidden if _occurs(name, lowered)}
        objects = "SELECT tbl_name, rootpage FROM sqlite_master WHERE type IN ('table', 'index')"
        # A virtual table's root page is 0.
        self._pages = {
            page: name
            for name, page in (connection.execute(objects) if self.named else ())
            if name.lower() in self.named
        }

    def check_program(self, values: Mapping[str, object]) -> None:
        """The authorizer is not told of a table that only USING or NATURAL reads, or that is copied whole."""
        # An EXPLAIN reads no rows, and cannot itself be explained.
        if not self._pages or self._sql.lower().startswith("explain"):
            return
        for _, opcode, _, page, *_ in self._connection.execute(f"EXPLAIN {self._sql}", values).fetchall():
            opened = 0 if opcode == "VOpen" else page if opcode in _OPENS_A_TREE else None
            if opened in self._pages:
                raise UnknownName("table", self._pages[opened].lower())


def _occurs(name: str, sql: str) -> bool:
    # Inside quotes, a name's own quote marks are doubled.
    spelled = "".join(f"{mark}{{1,2}}" if mark in "\"'`" else re.escape(mark) for mark in name)
    return re.search(rf"(?<!\w){spelled}(?!\w)", sql, re.ASCII) is not None
