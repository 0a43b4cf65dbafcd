"""What keeps a connection to reading. SQLite itself judges each statement, so no SQL is parsed here."""

import sqlite3

MAX_SQL_BYTES = 1_000_000
MAX_VALUE_BYTES = 64_000_000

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
    """Denies whatever is not known to be a read, on a connection that serves one call.

    Opening the file with `mode=ro` is not enough: ATTACH and VACUUM INTO would still create other files.
    """

    def __init__(self) -> None:
        self.refused = False
        self._reading = False

    def protect(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA query_only = ON")
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, MAX_SQL_BYTES)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_authorizer(self._authorize)

    def _authorize(self, action: int, first: str | None, second: str | None, *_origin: str | None) -> int:
        if self._allows(action, (first or "").lower(), second):
            self._reading |= action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_PRAGMA)
            return sqlite3.SQLITE_OK
        self.refused = True
        return sqlite3.SQLITE_DENY

    def _allows(self, action: int, first: str, second: str | None) -> bool:
        match action:
            case sqlite3.SQLITE_SELECT | sqlite3.SQLITE_READ | sqlite3.SQLITE_RECURSIVE:
                return True
            case sqlite3.SQLITE_FUNCTION:
                return second not in _UNSAFE_FUNCTIONS
            case sqlite3.SQLITE_PRAGMA:
                return first in _DESCRIBING_PRAGMAS or (first in _REPORTING_PRAGMAS and second is None)
            case _:
                # To be read, a virtual table (json_each, FTS, R*Tree) compiles writes that it never runs.
                # If one did run, query_only would stop it.
                return self._reading and action in _WRITES
