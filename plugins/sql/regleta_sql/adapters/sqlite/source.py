"""Where a SQLite database is, and the connection that each call opens to it.

A connection for each call is cheap, leaves nothing for the next call to find, holds no lock between calls,
and follows a file that another program has replaced.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from regleta_sql.adapters.sqlite import messages
from regleta_sql.adapters.sqlite.brake import Brake
from regleta_sql.domain.values import as_text

T = TypeVar("T")
Work = Callable[[sqlite3.Connection, Brake], T]

_LOCK_WAIT_SECONDS = 5


@dataclass(frozen=True)
class Source:
    uri: str = "file::memory:"
    script: str = ""
    """Builds a database in memory for each call, so it has to be small."""

    def run(self, work: Work[T], brake: Brake, *, writing: bool = False) -> T:
        with (
            messages.translated(),
            closing(self._connect(_LOCK_WAIT_SECONDS, writing=writing)) as connection,
            brake.fitted(connection),
        ):
            connection.text_factory = as_text
            return work(connection, brake)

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
