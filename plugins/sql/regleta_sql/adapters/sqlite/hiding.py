"""The `hide` setting on SQLite.

A hidden table is refused when a statement both names and uses it. One that uses it without naming it can
only do so through a view, trigger or key that the database's owner made. The authorizer's own word on
which view is reading will not do, because a WITH clause can take a view's name.
"""

import re
import sqlite3

from regleta_sql.adapters.sqlite.memory import Program
from regleta_sql.domain.errors import CatalogueClosed, SqlError, UnknownName
from regleta_sql.domain.hiding import Hidden

_CATALOGUE = frozenset({"sqlite_master", "sqlite_schema"})
_CATALOGUE_PAGE = 1
# These show other tables' keys, sizes or raw pages.
_REVEALING = frozenset(
    {"sqlite_stat1", "sqlite_stat2", "sqlite_stat3", "sqlite_stat4", "sqlite_sequence", "sqlite_dbpage"}
    | {"dbstat", "sqlite_dbdata", "sqlite_dbptr", "sqlite_stmt", "bytecode", "tables_used"}
)
# These name any table of the database, in their rows or their complaints.
_SURVEYING_PRAGMAS = frozenset({"table_list", "foreign_key_check", "integrity_check", "quick_check"})
_KEYS = """
    SELECT child.name, link."table" FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table'
"""
_OPENS_A_TREE = frozenset({"OpenRead", "OpenWrite", "ReopenIdx"})


def table_names(connection: sqlite3.Connection) -> list[str]:
    listed = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    return [name for (name,) in listed]


def hidden_names(connection: sqlite3.Connection, hidden: Hidden) -> set[str]:
    """In lower case, with the tables that store a hidden virtual one."""
    if not hidden:
        return set()
    names = {name.lower() for name in table_names(connection) if hidden.covers("main", name)}
    return names | {
        name.lower() for name in shadow_tables(connection) if name.rpartition("_")[0].lower() in names
    }


def shadow_tables(connection: sqlite3.Connection) -> set[str]:
    """The storage of virtual tables. Before SQLite 3.37 this pragma gives no rows."""
    return {name for _, name, kind, *_ in connection.execute("PRAGMA table_list") if kind == "shadow"}


class Screen:
    """The hidden tables and the catalogue, as they bear on one statement."""

    def __init__(
        self, connection: sqlite3.Connection, hidden: Hidden, sql: str, *, may_see_schema: bool
    ) -> None:
        self._may_see_schema = may_see_schema
        self._sql = sql.lower()
        self.hidden = hidden_names(connection, hidden)
        self.named: set[str] = set()
        self._indexes: set[str] = set()
        self._referring: set[str] = set()
        self._pages: dict[int, str] = {}
        if may_see_schema and not self.hidden:
            return
        self.hidden |= _REVEALING
        self.named = {name for name in self.hidden | _CATALOGUE if _occurs(name, self._sql)}
        # A virtual table's root page is 0, and those that are built in are not listed.
        if built_in := self.named & _REVEALING:
            self._pages[0] = min(built_in)
        if self.named & _CATALOGUE:
            self.named |= _CATALOGUE
            self._pages[_CATALOGUE_PAGE] = min(_CATALOGUE)
        if self.named or "pragma" in self._sql:
            self._read_objects(connection)

    def _read_objects(self, connection: sqlite3.Connection) -> None:
        objects = "SELECT name, tbl_name, rootpage FROM sqlite_master WHERE type IN ('table', 'index')"
        for name, table, page in connection.execute(objects):
            if table.lower() in self.hidden:
                self._indexes.add(name.lower())
            if table.lower() in self.named:
                self._pages[page] = table.lower()
        if "foreign_key_list" in self._sql:
            keys = connection.execute(_KEYS)
            self._referring = {child.lower() for child, parent in keys if parent.lower() in self.hidden}

    def conceals(self, name: str | None) -> bool:
        """Whether it is a hidden table, or an index of one."""
        return name in self.hidden or name in self._indexes

    def refusal(self, name: str) -> SqlError:
        return CatalogueClosed() if name in _CATALOGUE else UnknownName("table", name)

    def pragma_refusal(self, pragma: str, argument: str | None) -> SqlError | None:
        # SQLite runs some pragmas itself, as when it adds a column with a check.
        if not self.hidden or pragma not in self._sql:
            return None
        shows_key = pragma == "foreign_key_list" and argument in self._referring
        describes = not self._may_see_schema and argument is not None
        return CatalogueClosed() if pragma in _SURVEYING_PRAGMAS or shows_key or describes else None

    def apparent_refusal(self, error: sqlite3.Error) -> SqlError | None:
        """For a statement that did not compile: "no such column" would show that its table exists."""
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_ERROR:
            return None
        before = r"\b(?:from|join|into|update|table)\W+(?:main\W+)?"
        apparent = [name for name in self.named if _occurs(name, self._sql, before)]
        return self.refusal(min(apparent)) if apparent else None

    def check_program(self, program: Program) -> None:
        """The authorizer is not told of a table that only USING or NATURAL reads, or that is copied whole."""
        for _, opcode, _, page, *_ in program if self._pages else ():
            opened = 0 if opcode == "VOpen" else page if opcode in _OPENS_A_TREE else None
            if opened in self._pages:
                raise self.refusal(self._pages[opened])


def _occurs(name: str, sql: str, before: str = "") -> bool:
    # Inside quotes, a name's own quote marks are doubled.
    spelled = "".join(f"{mark}{{1,2}}" if mark in "\"'`" else re.escape(mark) for mark in name)
    return re.search(rf"{before}(?<!\w){spelled}(?!\w)", sql, re.ASCII) is not None
