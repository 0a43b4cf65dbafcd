"""A connection to a SQLite database that serves one call, its cancellation and its errors."""

import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from regleta_sql.domain.errors import SqlError, UnknownName, echoed
from regleta_sql.domain.results import as_text
from regleta_sql.domain.schema import Dialect

MAX_VALUE_BYTES = 64_000_000
DIALECT = Dialect(f"SQLite {sqlite3.sqlite_version}")

# Each check takes the GIL, so frequent ones would slow both the query and the event loop.
_STEPS_BETWEEN_CHECKS = 100_000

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

T = TypeVar("T")

LOCK_WAIT_SECONDS = 5


class Cancellation:
    """Stops, from the event loop, a statement that runs in a worker thread."""

    def __init__(self) -> None:
        self.requested = False
        self._stop: Callable[[], None] | None = None
        # Interrupting a connection while it closes would touch freed memory.
        self._lock = threading.Lock()

    def interrupting(self, connection: sqlite3.Connection) -> AbstractContextManager[None]:
        """`interrupt` acts at once but is lost before the statement starts; a progress handler is not."""
        connection.set_progress_handler(lambda: self.requested, _STEPS_BETWEEN_CHECKS)
        return self.calling(connection.interrupt)

    @contextmanager
    def calling(self, stop: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._stop = stop
            if self.requested:
                stop()
        try:
            yield
        finally:
            with self._lock:
                self._stop = None

    def request(self) -> None:
        with self._lock:
            self.requested = True
            if self._stop:
                self._stop()


Work = Callable[[sqlite3.Connection, Cancellation], T]


@dataclass(frozen=True)
class Source:
    uri: str = "file::memory:"
    script: str = ""
    """Builds a database in memory for each call, so it has to be small."""

    def run(self, work: Work[T], cancellation: Cancellation, *, writing: bool = False) -> T:
        with (
            translated(),
            closing(self._connect(LOCK_WAIT_SECONDS, writing=writing)) as connection,
            serving(connection, cancellation),
        ):
            return work(connection, cancellation)

    def touch(self) -> None:
        try:
            with closing(self._connect(0, writing=False)) as connection:
                connection.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            # A writer's lock passes, and must not leave the mount failed.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise

    def _connect(self, lock_wait: float, *, writing: bool) -> sqlite3.Connection:
        uri = f"{self.uri}?mode={'rw' if writing or self.script else 'ro'}"
        connection = sqlite3.connect(uri, lock_wait, uri=True, isolation_level=None)
        if self.script:
            connection.executescript(self.script)
        return connection


@contextmanager
def serving(connection: sqlite3.Connection, cancellation: Cancellation) -> Iterator[None]:
    connection.text_factory = as_text
    with translated(), cancellation.interrupting(connection):
        yield


@contextmanager
def translated() -> Iterator[None]:
    """Words the driver's errors so that a model can correct its query."""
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
