"""What differs between SQLite and PostgreSQL. The rest of the store is the same SQL on both."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sqlalchemy import ColumnElement, Connection, Engine, Table

from regleta_personnel.adapters.store.terms import Wanted

BUSY = "The staff store is busy, probably with an import. Nothing was changed; try again in a minute."
MIGRATION_WAIT = 120
"""Seconds to wait for another process's migration."""

Row = Mapping[str, Any]


class Backend(Protocol):
    engine: Engine
    place: str
    """For people to read, so it has no password."""

    def explaining(self) -> AbstractContextManager[None]:
        """Turns the driver's errors into a `PersonnelError` that holds no password and no stored value."""

    def begin_reading(self, connection: Connection) -> None:
        """One snapshot, which a writer neither blocks nor changes."""

    def begin_writing(self, connection: Connection, wait: float) -> None:
        """Waits that many seconds to be the only writer, among all processes."""

    def migration_lock(self, connection: Connection) -> AbstractContextManager[None]:
        """Not the writers' lock, or whoever finds the migration done could be left waiting for an import."""

    def begin_migrating(self, connection: Connection) -> None: ...

    def tables(self, connection: Connection) -> set[str]: ...

    def insert(self, connection: Connection, table: Table, rows: Sequence[Row]) -> None: ...

    def optimise(self, connection: Connection) -> None:
        """Called when many rows have been written."""

    def has_terms(self, wanted: Wanted) -> ColumnElement[bool]:
        """A condition on `search_terms` that its full-text index answers."""

    def is_none_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        """With one parameter, as there may be more values than a statement can take."""
