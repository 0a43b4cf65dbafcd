"""What keeps a statement inside its database. SQLite itself judges each one, so no SQL is parsed here."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from regleta_sql.adapters.sqlite.hiding import Screen
from regleta_sql.domain.errors import SqlError, UnknownName

_READ_ONLY = (
    "Refused: this database is read-only to this tool. Send a SELECT, WITH or VALUES statement, or a PRAGMA "
    "that describes the database. Writes, transactions, settings, extensions and other files are not allowed."
)
_NOT_A_CHANGE = (
    "Refused: send one statement that changes rows, tables, indexes, views or triggers. Transactions, "
    "settings, temporary objects, extensions and other files are not allowed."
)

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


class Guard:
    """Denies whatever is not known to be safe, on a connection that serves one call.

    Opening the file with `mode=ro` is not enough: ATTACH and VACUUM INTO would still create other files.
    """

    def __init__(self, screen: Screen, *, writable: bool) -> None:
        self.screen = screen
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
            if refusal := self._refusal or self.screen.apparent_refusal(error):
                raise refusal from error
            raise
        finally:
            connection.set_authorizer(None)

    def _authorize(
        self, action: int, first: str | None, second: str | None, _: object, view: str | None
    ) -> int:
        subject, detail = (first or "").lower(), second and second.lower()
        if (
            action == sqlite3.SQLITE_PRAGMA
            and subject in _DESCRIBING_PRAGMAS
            and self.screen.conceals(detail)
        ):
            # The answer is then empty, as for a table that does not exist.
            return sqlite3.SQLITE_IGNORE
        refusal = _hiding_refusal(self.screen, action, subject, detail, view)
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


def _hiding_refusal(
    screen: Screen, action: int, subject: str, detail: str | None, view: str | None
) -> SqlError | None:
    if action == sqlite3.SQLITE_PRAGMA:
        return screen.pragma_refusal(subject, detail)
    if action in _ON_A_TABLE and detail in screen.hidden:
        return UnknownName("table", detail)
    # A new view or trigger is compiled only when it is used, so here a mention is enough.
    if action in _DEFINITIONS and screen.named:
        return screen.refusal(min(screen.named))
    used = screen.named & {subject, (view or "").lower()}
    return screen.refusal(min(used)) if used else None
