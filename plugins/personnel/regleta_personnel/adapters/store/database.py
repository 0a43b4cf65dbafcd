"""The SQLite file: transactions on it, and migrations, among any number of processes."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from regleta_personnel.adapters.store.schema import REVISION
from regleta_personnel.domain.errors import PersonnelError

_WAIT_SECONDS = 60


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            # The driver would begin transactions late, and leave schema changes out of them.
            connect_args={"isolation_level": None, "timeout": _WAIT_SECONDS},
            # With no connection kept, there is nothing to close and the file may be replaced at any time.
            poolclass=NullPool,
            hide_parameters=True,
        )

    def reading(self) -> AbstractContextManager[Connection]:
        """One snapshot, which an import neither blocks nor changes."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                if _revision(connection) != REVISION:
                    self._migrate(connection)
                connection.exec_driver_sql(begin)
                yield connection
                connection.commit()
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise PersonnelError(f"The staff store, {self._path.name}, cannot be used: {cause}.") from error

    def _migrate(self, connection: Connection) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", f"{__package__}:migrations")
        with _locked(self._path.with_suffix(".lock")):
            # Whoever held the lock may have migrated, and be importing by now.
            if (found := _revision(connection)) == REVISION:
                return
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            try:
                command.upgrade(config, REVISION)
            except CommandError as error:
                raise PersonnelError(
                    f"The staff store is from a newer Regleta (revision {found}). Upgrade to use it."
                ) from error
            connection.commit()


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A lock on every system. The store's own cannot serve: the change to WAL happens outside it."""
    with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        yield
