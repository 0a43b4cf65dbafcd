"""What a statement may do and which tables it may use. SQLite's authorizer judges, so no SQL is parsed."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from regleta_sql.adapters.sqlite.hiding import HiddenColumns
from regleta_sql.adapters.sqlite.readers import per_schema
from regleta_sql.domain.errors import CatalogueClosed, SqlError, UnknownName
from regleta_sql.domain.schema import Hidden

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
_IS_A_VIEW = re.compile("cannot modify (.*) because it is a view", re.DOTALL)
_OPENS_A_TREE = frozenset({"OpenRead", "OpenWrite", "ReopenIdx"})

_READ_ONLY = (
    "Refused: this database is read-only to this tool. Send a SELECT, WITH or VALUES statement, or a PRAGMA "
    "that describes the database. Writes, transactions, settings, extensions and other files are not allowed."
)
_NOT_A_CHANGE = (
    "Refused: send one statement that changes rows, tables, indexes, views or triggers. Transactions, "
    "settings, temporary objects, extensions and other files are not allowed."
)
_ROWS_ONLY = "Refused: this database has hidden columns, so only its rows may be changed."

_DEFINITIONS = frozenset(
    {sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_ALTER_TABLE, sqlite3.SQLITE_DROP_TABLE}
    | {sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_DROP_INDEX, sqlite3.SQLITE_REINDEX, sqlite3.SQLITE_ANALYZE}
    | {sqlite3.SQLITE_CREATE_VIEW, sqlite3.SQLITE_DROP_VIEW}
    | {sqlite3.SQLITE_CREATE_TRIGGER, sqlite3.SQLITE_DROP_TRIGGER}
    | {sqlite3.SQLITE_CREATE_VTABLE, sqlite3.SQLITE_DROP_VTABLE}
)
# Other modules, where a build has them, read files or raw pages.
_SAFE_MODULES = frozenset({"fts3", "fts4", "fts5", "fts5vocab", "rtree", "rtree_i32"})
_ON_A_TABLE = frozenset({sqlite3.SQLITE_DROP_INDEX, sqlite3.SQLITE_DROP_TRIGGER})
_WRITES = frozenset({sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE})
# One loads a library, and the other takes and gives memory addresses.
_UNSAFE_FUNCTIONS = frozenset({"load_extension", "fts3_tokenizer"})
# An argument tells these what to describe.
_DESCRIBING_PRAGMAS = frozenset(
    {"table_list", "table_info", "table_xinfo", "index_list", "index_info", "index_xinfo"}
    | {"foreign_key_list", "foreign_key_check", "integrity_check", "quick_check"}
)
# An argument would set these.
_REPORTING_PRAGMAS = frozenset(
    {"application_id", "data_version", "schema_version", "user_version", "encoding", "journal_mode"}
    | {"page_count", "page_size", "freelist_count", "foreign_keys"}
    | {"collation_list", "compile_options", "function_list", "module_list"}
)

Program = Sequence[Sequence[Any]]
"""The rows of EXPLAIN: address, opcode, and the operands P1 to P5."""


def table_names(connection: sqlite3.Connection) -> list[str]:
    listed = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    return [name for (name,) in listed]


@per_schema
def hidden_names(connection: sqlite3.Connection, hidden: Hidden) -> frozenset[str]:
    """In lower case, with the tables that store a hidden virtual one."""
    if not hidden:
        return frozenset()
    names = frozenset(name.lower() for name in table_names(connection) if hidden.covers("main", name))
    return names | {
        name.lower() for name in shadow_tables(connection) if name.rpartition("_")[0].lower() in names
    }


def shadow_tables(connection: sqlite3.Connection) -> set[str]:
    """The storage of virtual tables. Before SQLite 3.37 this pragma gives no rows."""
    return {name for _, name, kind, *_ in connection.execute("PRAGMA table_list") if kind == "shadow"}


class HiddenTables:
    """The hidden tables and the catalogue, as they bear on one statement.

    A hidden table is refused when a statement both names and uses it. One that uses it without naming it can
    only do so through a view, trigger or key that the database's owner made. The authorizer's own word on
    which view is reading will not do, because a WITH clause can take a view's name.
    """

    def __init__(
        self, connection: sqlite3.Connection, hidden: Hidden, sql: str, *, may_see_schema: bool
    ) -> None:
        self._may_see_schema = may_see_schema
        self._sql = sql.lower()
        self.hidden = set(hidden_names(connection, hidden))
        self.columns = HiddenColumns(connection, hidden) if hidden.columns else None
        self.unwritable: set[str] = set()
        if self.columns:
            # Before the stand-ins exist, which would take the tables' names.
            if not connection.execute("PRAGMA query_only").fetchone()[0]:
                self.unwritable = self.columns.unwritable()
            self.hidden |= self.columns.cover(sql) | _REVEALING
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
        if self.columns:
            # Even the file's size depends on hidden values.
            return CatalogueClosed()
        shows_key = pragma == "foreign_key_list" and argument in self._referring
        describes = not self._may_see_schema and argument is not None
        return CatalogueClosed() if pragma in _SURVEYING_PRAGMAS or shows_key or describes else None

    def apparent_refusal(self, error: sqlite3.Error) -> SqlError | None:
        """For a statement that did not compile: "no such column" would show that its table exists."""
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_ERROR:
            return None
        if self.columns and (view := _IS_A_VIEW.fullmatch(str(error))) and view[1].lower() in self.unwritable:
            return _unwritable(view[1])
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


class Guard:
    """Denies whatever is not known to be safe, on a connection that serves one call.

    Opening the file with `mode=ro` is not enough: ATTACH and VACUUM INTO would still create other files.
    """

    def __init__(self, hiding: HiddenTables, *, writable: bool) -> None:
        self.hiding = hiding
        self.target = ""
        """The table that the statement itself writes to."""
        self.deletes = False
        """Whether that write is a DELETE."""
        self._writable = writable
        self._allowed: defaultdict[int, set[str]] = defaultdict(set)
        self._refusal: SqlError | None = None

    @property
    def changes_rows(self) -> bool:
        return bool(self._allowed.keys() & _WRITES) and not self._allowed.keys() & _DEFINITIONS

    def subjects(self, action: int) -> frozenset[str]:
        """What the statement does that to."""
        return frozenset(self._allowed.get(action, ()))

    @contextmanager
    def protecting(self, connection: sqlite3.Connection) -> Iterator[None]:
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.set_authorizer(self._authorize)
        try:
            yield
        except sqlite3.Error as error:
            if refusal := self._refusal or self.hiding.apparent_refusal(error):
                raise refusal from error
            # A write to a virtual table can pass as one of the table's own, and then query_only stops it.
            stopped = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY
            if stopped and self.target and not self._writable:
                raise SqlError(_READ_ONLY) from error
            raise
        finally:
            connection.set_authorizer(None)

    def _authorize(
        self, action: int, first: str | None, second: str | None, schema: str | None, view: str | None
    ) -> int:
        # A view has no row ids, and some builds would give NULL for them.
        if action == sqlite3.SQLITE_READ and schema == "temp" and second == "ROWID":
            self._refusal = UnknownName("column", "rowid")
            return sqlite3.SQLITE_DENY
        subject, detail = (first or "").lower(), second and second.lower()
        if (
            action == sqlite3.SQLITE_PRAGMA
            and subject in _DESCRIBING_PRAGMAS
            and self.hiding.conceals(detail)
        ):
            # The answer is then empty, as for a table that does not exist.
            return sqlite3.SQLITE_IGNORE
        refusal = _hiding_refusal(self.hiding, action, subject, detail, view)
        if not refusal and self._allows(action, subject, detail):
            self._allowed[action].add(first or "")
            if action in _WRITES and not self.target and subject != "sqlite_master":
                self.target, self.deletes = first or "", action == sqlite3.SQLITE_DELETE
            return sqlite3.SQLITE_OK
        self._refusal = refusal or SqlError(_NOT_A_CHANGE if self._writable else _READ_ONLY)
        return sqlite3.SQLITE_DENY

    def _allows(self, action: int, subject: str, detail: str | None) -> bool:
        match action:
            case sqlite3.SQLITE_SELECT | sqlite3.SQLITE_READ | sqlite3.SQLITE_RECURSIVE:
                return True
            case sqlite3.SQLITE_FUNCTION:
                return detail not in _UNSAFE_FUNCTIONS
            case sqlite3.SQLITE_PRAGMA:
                return subject in _DESCRIBING_PRAGMAS or (subject in _REPORTING_PRAGMAS and detail is None)
            case sqlite3.SQLITE_CREATE_VTABLE:
                return self._writable and detail in _SAFE_MODULES
            case _ if self._writable:
                return action in _WRITES or action in _DEFINITIONS
            case _:
                # To be read, a virtual table (json_each, FTS, R*Tree) compiles writes that it never runs.
                # If one did run, query_only would stop it.
                reading = self._allowed.keys() & {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_PRAGMA}
                return bool(reading) and action in _WRITES


def _unwritable(table: str) -> SqlError:
    return SqlError(f"Refused: {table} is read-only, because a change to it could reveal a hidden column.")


def _hiding_refusal(
    hiding: HiddenTables, action: int, subject: str, detail: str | None, view: str | None
) -> SqlError | None:
    if action == sqlite3.SQLITE_PRAGMA:
        return hiding.pragma_refusal(subject, detail)
    if hiding.columns and action in _DEFINITIONS:
        return SqlError(_ROWS_ONLY)
    if action in _WRITES and subject in hiding.unwritable and subject not in hiding.named:
        return _unwritable(subject)
    if action in _ON_A_TABLE and detail in hiding.hidden:
        return UnknownName("table", detail)
    # A new view or trigger is compiled only when it is used, so here a mention is enough.
    if action in _DEFINITIONS and hiding.named:
        return hiding.refusal(min(hiding.named))
    used = hiding.named & {subject, (view or "").lower()}
    return hiding.refusal(min(used)) if used else None
