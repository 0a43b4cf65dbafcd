"""Transactions on a store that is migrated first, among any number of processes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection

from regleta_personnel.adapters.store.backend import BUSY, MIGRATION_WAIT, Backend
from regleta_personnel.adapters.store.people import People
from regleta_personnel.adapters.store.schema import REVISION
from regleta_personnel.domain.errors import PersonnelError

_IN_EVERY_REVISION = {"alembic_version", "employees", "imported_headers"}
# Alembic keeps a migration's connection in module globals, so two mounts would run on each other's.
_ALEMBIC = threading.Lock()


@dataclass(frozen=True)
class Database:
    backend: Backend

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(self.backend.begin_reading)

    def writing(self, wait: float) -> AbstractContextManager[Connection]:
        return self._transaction(lambda connection: self.backend.begin_writing(connection, wait))

    @contextmanager
    def _transaction(self, begin: Callable[[Connection], None]) -> Iterator[Connection]:
        with self.backend.explaining(), self.backend.engine.connect() as connection:
            # Asked each time: a backup may have been restored, or a newer release may share the store.
            self.backend.begin_reading(connection)
            current = self._revision(connection) == REVISION
            connection.rollback()
            if not current:
                self._migrate(connection)
            begin(connection)
            yield connection
            connection.commit()

    def _revision(self, connection: Connection) -> str | None:
        tables = self.backend.tables(connection)
        if not tables:
            return None
        if not tables >= _IN_EVERY_REVISION:
            raise PersonnelError("The staff store's place holds other tables. Give it a place of its own.")
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def _migrate(self, connection: Connection) -> None:
        with self.backend.migration_lock(connection):
            # Whoever held the lock may have migrated, and be importing by now.
            if (found := self._revision(connection)) != REVISION:
                self.backend.begin_migrating(connection)
                _upgrade(connection, found)
                # Here, because a migration that used today's rules of search would change with them.
                People(connection, self.backend).reindex()
            connection.commit()


def _upgrade(connection: Connection, found: str | None) -> None:
    if not _ALEMBIC.acquire(timeout=MIGRATION_WAIT):
        raise PersonnelError(BUSY)
    try:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", f"{__package__}:migrations")
        try:
            command.upgrade(config, REVISION)
        except CommandError as error:
            raise PersonnelError(
                f"The staff store is from a newer Regleta (revision {found}). Upgrade to use it."
            ) from error
    finally:
        _ALEMBIC.release()
