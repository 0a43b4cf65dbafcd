"""The driver's errors, worded so that a model can correct its query."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from regleta_sql.adapters.sqlite.memory import MAX_VALUE_BYTES
from regleta_sql.domain.errors import SqlError, UnknownName, echoed

_NO_TABLE = re.compile(r"no such (?:table|view): (?:main\.)?(.*)", re.DOTALL)
NO_COLUMN = re.compile(
    r'(?:no such column:|table .* has no column named) "?(.*?)(?:"(?: - .*)?)?\Z', re.DOTALL
)
_PLACEHOLDERS = (
    "Write each placeholder as :name, and give its value in params under that name, with no colon."
)
_ADVICE = {
    "You did not supply a value": _PLACEHOLDERS,
    "Binding ": _PLACEHOLDERS,
    "string or blob too big": f"The limit for one value is {MAX_VALUE_BYTES:,} bytes.",
    "database is locked": "Another program or call is using it: try again.",
    "attempt to write a readonly": "The file or its folder is read-only to the gateway, or to this tool.",
    "unable to open database file": "The file is gone, or the gateway may not read it.",
}


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if missing := _NO_TABLE.fullmatch(str(error)):
            raise UnknownName("table", missing[1]) from error
        if missing := NO_COLUMN.match(str(error)):
            raise UnknownName("column", missing[1]) from error
        raise SqlError(_with_advice(error)) from error
    except UnicodeError as error:
        raise SqlError("The statement, a parameter or a column's name is not valid Unicode.") from error


def _with_advice(error: sqlite3.Error) -> str:
    cause = str(error).removesuffix(".")
    advice = next((advice for start, advice in _ADVICE.items() if cause.startswith(start)), "")
    # SQLite quotes the token that it stumbled on, which may be the whole statement.
    return f"{echoed(cause)}. {advice}".rstrip()
