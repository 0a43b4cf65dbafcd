"""The driver's errors, worded so that a model can correct its query."""

import sqlite3

from regleta_sql.adapters.sqlite.guard import MAX_SQL_BYTES, MAX_VALUE_BYTES

READ_ONLY = (
    "Refused: this database is read-only. Send a SELECT, WITH, VALUES or EXPLAIN statement, or a PRAGMA "
    "that describes the database. Writes, transactions, settings, extensions and other files are not allowed."
)

_LONGEST_ECHO = 300
_COLUMNS = "SELECT name FROM pragma_table_info('the_table') lists a table's columns."
_PLACEHOLDERS = (
    "Write each placeholder as :name, and give its value in params under that name, with no colon."
)
_ADVICE = {
    "no such table": "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') lists the tables.",
    "no such column": _COLUMNS,
    "You did not supply a value": _PLACEHOLDERS,
    "Binding ": _PLACEHOLDERS,
    "query string is too large": f"The limit is {MAX_SQL_BYTES:,} bytes.",
    "string or blob too big": f"The limit for one value is {MAX_VALUE_BYTES:,} bytes.",
    "database is locked": "Another program is writing to it: try again.",
    "unable to open database file": "The file is gone, or the gateway may not read it.",
}


def explain(error: sqlite3.Error) -> str:
    cause = str(error).removesuffix(".")
    advice = next((advice for start, advice in _ADVICE.items() if cause.startswith(start)), "")
    # SQLite quotes the token that it stumbled on, which may be the whole statement.
    if len(cause) > _LONGEST_ECHO:
        cause = cause[:_LONGEST_ECHO] + "…"
    return f"{cause}. {advice}".rstrip()
