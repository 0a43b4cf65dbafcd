"""What differs between databases, and SQLite's side of it. The rest of the store is the same SQL on both."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, Literal, Protocol

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    FromClause,
    NullPool,
    Table,
    column,
    create_engine,
    func,
    select,
)
from sqlalchemy.exc import DBAPIError

from regleta_personnel.adapters.store.index import TermQuery
from regleta_personnel.adapters.store.schema import search_terms
from regleta_personnel.domain.employee import PersonnelError

BUSY = "The staff store is busy, probably with an import. Nothing was changed; try again in a minute."
MIGRATION_WAIT = 120
"""Seconds to wait for another process's migration."""

Row = Mapping[str, Any]
Plan = Literal["seqscan", "hashjoin", "mergejoin"]

_OWNER_ONLY = 0o600
_READ_WAIT = 10
_WRITE_CACHE_KIB = 64_000


class Backend(Protocol):
    engine: Engine
    keys_with_terms: FromClause | None
    """`search_terms`, if it has the columns of `search_keys` too, which spares a search the join."""
    terms_text: ColumnElement[str]
    """A row of `search_terms` as it was written, though perhaps in another order."""
    location: str
    """For people to read, so it has no password."""

    def translating_errors(self) -> AbstractContextManager[None]:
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

    def insert_terms(self, connection: Connection, keys: Sequence[Row], terms: Sequence[str]) -> None:
        """For each of those rows of `search_keys`."""

    def optimise(self, connection: Connection) -> None:
        """Called when many rows have been written."""

    def vacuum(self, connection: Connection) -> None:
        """Called when they have been committed."""

    def avoid(self, connection: Connection, *plans: Plan) -> None:
        """Until the transaction ends, for a query whose costs the planner is known to misjudge."""

    def has_terms(self, wanted: TermQuery) -> ColumnElement[bool]:
        """A condition on `search_terms` that its full-text index answers."""

    def in_month(self, day: ColumnElement[date], month: int) -> ColumnElement[bool]:
        """In any year. EXTRACT takes twice as long on both databases."""

    def is_one_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        """With one parameter, as there may be more values than a statement can take."""

    def is_none_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        """Likewise."""


class Sqlite:
    keys_with_terms: FromClause | None = None
    terms_text: ColumnElement[str] = search_terms.c.terms

    def __init__(self, path: Path) -> None:
        self._path = path
        self.location = str(path)
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            # The driver would begin transactions late, and leave schema changes out of them.
            connect_args={"isolation_level": None, "timeout": _READ_WAIT},
            # With no connection kept, there is nothing to close and the file may be replaced at any time.
            poolclass=NullPool,
            hide_parameters=True,
        )

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise PersonnelError(BUSY) from None
            raise PersonnelError(f"The staff store, {self._path.name}, cannot be used: {cause}.") from None

    def begin_reading(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_writing(self, connection: Connection, wait: float) -> None:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {round(wait * 1000)}").close()
        connection.exec_driver_sql(f"PRAGMA cache_size = -{_WRITE_CACHE_KIB}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def migration_lock(self, connection: Connection) -> Iterator[None]:
        """A second file serves as a lock on every system, and covers the change to WAL too."""
        path = self._path.with_name(f"{self._path.name}-lock")
        with closing(sqlite3.connect(path, timeout=MIGRATION_WAIT, isolation_level=None)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield

    def begin_migrating(self, connection: Connection) -> None:
        if not self.tables(connection):
            # It will hold salaries. SQLite gives the same mode to the files that it adds beside it.
            with suppress(PermissionError):
                self._path.chmod(_OWNER_ONLY)
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
        self.begin_writing(connection, MIGRATION_WAIT)

    def tables(self, connection: Connection) -> set[str]:
        return set(
            connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'table'").scalars()
        )

    def insert(self, connection: Connection, table: Table, rows: Sequence[Row]) -> None:
        statement = (
            f"INSERT INTO {table.name} ({', '.join(rows[0])}) VALUES ({', '.join('?' * len(rows[0]))})"
        )
        connection.exec_driver_sql(statement, [_as_stored(row) for row in rows])

    def insert_terms(self, connection: Connection, keys: Sequence[Row], terms: Sequence[str]) -> None:
        rows = [{"rowid": row["number"], "terms": held} for row, held in zip(keys, terms, strict=True)]
        self.insert(connection, search_terms, rows)

    def optimise(self, connection: Connection) -> None:
        connection.exec_driver_sql("INSERT INTO search_terms (search_terms) VALUES ('optimize')")

    def vacuum(self, connection: Connection) -> None:
        """SQLite keeps no old versions of rows."""

    def avoid(self, connection: Connection, *plans: Plan) -> None:
        """SQLite takes an index wherever there is one."""

    def has_terms(self, wanted: TermQuery) -> ColumnElement[bool]:
        choices = (
            " OR ".join(f'"{term.text}"{"" if term.whole else "*"}' for term in any_) for any_ in wanted
        )
        return column(search_terms.name).match(" AND ".join(f"({choice})" for choice in choices))

    def in_month(self, day: ColumnElement[date], month: int) -> ColumnElement[bool]:
        return func.substr(day, 6, 2) == f"{month:02}"

    def is_none_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        return ~self.is_one_of(text, values)

    def is_one_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        return text.in_(select(func.json_each(json.dumps(list(values))).table_valued("value")))


def _as_stored(row: Row) -> tuple[object, ...]:
    """As SQLAlchemy's types would store it, which takes them seconds longer in a large import."""
    return tuple(
        [
            str(cell) if type(cell) is date else json.dumps(cell) if type(cell) is dict else cell
            for cell in row.values()
        ]
    )
