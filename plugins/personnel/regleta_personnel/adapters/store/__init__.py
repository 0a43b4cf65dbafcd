"""The application's ports on SQLite or PostgreSQL, which any number of processes may share.

This package loads SQLAlchemy, so nothing imports it while the sample serves.
"""

import gc
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread
from sqlalchemy import Connection, select

from regleta.postgres import is_postgres_url
from regleta_personnel.adapters.store import queries
from regleta_personnel.adapters.store.backend import BUSY, MIGRATION_WAIT, Backend, Sqlite
from regleta_personnel.adapters.store.people import People, change_row, latest_changes, next_id
from regleta_personnel.adapters.store.queries import SearchQuery
from regleta_personnel.adapters.store.schema import (
    REVISION,
    changes,
    employees,
    imported_headers,
    sanitised,
    search_keys,
)
from regleta_personnel.domain import editing
from regleta_personnel.domain.editing import Author, Change, Lookup, Values
from regleta_personnel.domain.employee import Employee, PersonnelError
from regleta_personnel.domain.organisation import Branch, Count, Headcount, Line
from regleta_personnel.domain.search import Matches, Search

_IN_EVERY_REVISION = {"alembic_version", "employees", "imported_headers"}
# Alembic keeps a migration's connection in module globals, so two mounts would run on each other's.
_ALEMBIC = threading.Lock()

T = TypeVar("T")

_IMPORT_WAIT = 120
_READERS = 4
_OBJECTS_PER_COLLECTION = 200_000


def open_store(url: str | None, mount: str, base_dir: Path, default_file: Path) -> "StoredStaff":
    return StoredStaff(Database(_backend_at(url, mount, base_dir) if url else Sqlite(default_file)))


def _backend_at(url: str, mount: str, base_dir: Path) -> Backend:
    if is_postgres_url(url):
        try:
            from regleta_personnel.adapters.store.postgres import Postgres
        except ImportError as error:
            raise PersonnelError(
                f"PostgreSQL needs a driver ({error}). Install regleta's `postgres` extra: regleta[postgres]."
            ) from error
        return Postgres(url, mount)
    scheme, _, path = url.strip().partition(":///")
    if scheme.lower() == "sqlite" and path not in ("", ":memory:") and "?" not in path:
        return Sqlite(base_dir / Path(path).expanduser())
    # Nothing of it is repeated, since any part of a mistyped URL may be the password.
    raise PersonnelError(
        "database_url must be postgresql://user:password@host:5432/database, or "
        "sqlite:///path/to/file with no options. Other databases are not supported."
    )


@dataclass(frozen=True)
class StoredStaff:
    """Methods that are not async block, and serve the commands."""

    database: "Database"
    notice: str | None = None
    write_wait: float = 10
    """Seconds that a tool's change waits for its turn."""
    _readers: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(_READERS))
    _writer: anyio.Lock = field(default_factory=anyio.Lock)
    _ids: dict[object, frozenset[str]] = field(default_factory=dict)
    """One entry: everyone's ids, by the latest change when they were read."""

    async def is_empty(self) -> bool:
        return not await self._read(_has_people)

    def has_people(self) -> bool:
        with self.database.reading() as connection:
            return _has_people(connection)

    async def ids(self) -> frozenset[str]:
        def read(connection: Connection) -> frozenset[str]:
            # With its time, since a restored store gives out the same numbers again.
            latest = select(changes.c.number, changes.c.made_at).order_by(changes.c.number.desc()).limit(1)
            version = connection.execute(latest).first()
            if (ids := self._ids.get(version)) is None:
                ids = frozenset(connection.scalars(select(employees.c.id)))
                self._ids.clear()
                self._ids[version] = ids
            return ids

        return await self._read(read)

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        return await self._read(lambda connection: self._people(connection).some(ids))

    async def search(self, search: Search) -> Matches:
        backend = self.database.backend
        return await self._read(lambda connection: SearchQuery(connection, backend, search).matches())

    async def count(self, headcount: Headcount) -> Count:
        return await self._read(
            lambda connection: queries.count(connection, self.database.backend, headcount)
        )

    async def reporting_lines(self, today: date, branch: Branch | None = None) -> Mapping[str, Line]:
        return await self._read(lambda connection: queries.reporting_lines(connection, today, branch))

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        def add(people: People) -> Employee:
            chosen = employee_id or _free_id(people.connection)
            person = editing.created(chosen, values, author.today, people.one)
            people.save([(None, person)], author)
            return person

        return await self._write(add)

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee:
        return await self._edit(
            employee_id, author, lambda person, lookup: editing.updated(person, values, author.today, lookup)
        )

    async def deactivate(self, employee_id: str, left_on: date | None, author: Author) -> Employee:
        return await self._edit(
            employee_id, author, lambda person, _: editing.deactivated(person, left_on, author.today)
        )

    async def record(self, change: Change) -> None:
        """Adds to the history a change that was made somewhere else."""
        await self._write(lambda people: people.connection.execute(changes.insert(), change_row(change)))

    @contextmanager
    def importing(self) -> Iterator["StoreImport"]:
        """An exception inside undoes everything."""
        with _less_frequent_gc(), self.database.writing(_IMPORT_WAIT) as connection:
            yield StoreImport(self._people(connection))

    def everyone(self) -> list[Employee]:
        """By id."""
        with self.database.reading() as connection:
            return sorted(self._people(connection).all().values(), key=lambda person: person.id)

    def history(self, employee_id: str | None, limit: int) -> list[Change]:
        """The newest first."""
        with self.database.reading() as connection:
            return latest_changes(connection, employee_id, limit)

    def _people(self, connection: Connection) -> People:
        return People(connection, self.database.backend)

    async def _edit(
        self, employee_id: str, author: Author, rule: Callable[[Employee, Lookup], Employee]
    ) -> Employee:
        def edit(people: People) -> Employee:
            old = editing.existing(employee_id, people.one)
            new = rule(old, people.one)
            people.save([(old, new)], author)
            return new

        return await self._write(edit)

    async def _read(self, work: Callable[[Connection], T]) -> T:
        def read() -> T:
            with self.database.reading() as connection:
                return work(connection)

        return await to_thread.run_sync(read, limiter=self._readers, abandon_on_cancel=True)

    async def _write(self, work: Callable[[People], T]) -> T:
        """Writers queue here, so that however many wait for an import, they hold one thread."""

        def write(wait: float) -> T:
            with self.database.writing(wait) as connection:
                return work(self._people(connection))

        with anyio.move_on_after(self.write_wait) as queueing:
            await self._writer.acquire()
        if queueing.cancelled_caught:
            raise PersonnelError(BUSY)
        try:
            # To PostgreSQL, a wait of nothing is a wait without end.
            return await to_thread.run_sync(write, max(queueing.deadline - anyio.current_time(), 0.01))
        finally:
            self._writer.release()


@dataclass(frozen=True)
class StoreImport:
    people: People

    def employees(self) -> dict[str, Employee]:
        return self.people.all()

    def headers(self) -> dict[str, str]:
        return {row.field: row.header for row in self.people.connection.execute(select(imported_headers))}

    def save(
        self, changed: Sequence[tuple[Employee | None, Employee]], headers: Mapping[str, str], author: Author
    ) -> None:
        self.people.save(changed, author)
        connection = self.people.connection
        connection.execute(imported_headers.delete().where(imported_headers.c.field.in_(headers)))
        for name, header in headers.items():
            connection.execute(imported_headers.insert().values(field=name, header=sanitised(header)))


@contextmanager
def _less_frequent_gc() -> Iterator[None]:
    """An import keeps nearly all that it makes, and would spend a sixth of its time looking for garbage."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _has_people(connection: Connection) -> bool:
    return connection.scalar(select(employees.c.id).limit(1)) is not None


def _free_id(connection: Connection) -> str:
    managers = set(connection.scalars(select(search_keys.c.manager_id).distinct()))
    return next_id(connection.scalars(select(employees.c.id)).all(), managers)


@dataclass(frozen=True)
class Database:
    """Transactions on a store that is migrated first."""

    backend: Backend

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(self.backend.begin_reading)

    def writing(self, wait: float) -> AbstractContextManager[Connection]:
        return self._transaction(lambda connection: self.backend.begin_writing(connection, wait))

    @contextmanager
    def _transaction(self, begin: Callable[[Connection], None]) -> Iterator[Connection]:
        with self.backend.translating_errors(), self.backend.engine.connect() as connection:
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
            raise PersonnelError("The staff store holds other tables. Give it its own file or schema.")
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
