"""The application's ports on SQLite or PostgreSQL, which any number of processes may share.

This package loads SQLAlchemy, so nothing imports it while the sample serves.
"""

import gc
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread
from sqlalchemy import JSON, Connection, func, select

from regleta.postgres import is_postgres_url
from regleta_personnel.adapters.loss import LossGuard
from regleta_personnel.adapters.store import chart, erasure, history, queries
from regleta_personnel.adapters.store.backend import BUSY, MIGRATION_WAIT, Backend, Sqlite
from regleta_personnel.adapters.store.chart import ChartQuery
from regleta_personnel.adapters.store.erasure import Erased, ErasedIds
from regleta_personnel.adapters.store.importing import StoreImport
from regleta_personnel.adapters.store.people import People, change_row, latest_changes, next_id
from regleta_personnel.adapters.store.queries import SearchQuery
from regleta_personnel.adapters.store.schema import (
    REVISION,
    change_keys,
    changes,
    employees,
    search_keys,
)
from regleta_personnel.adapters.store.timelines import Timelines
from regleta_personnel.domain import editing
from regleta_personnel.domain.counting import Roll
from regleta_personnel.domain.editing import Author, Change, Lookup, Values
from regleta_personnel.domain.employee import FIELDS, Employee, PersonnelError, quoted
from regleta_personnel.domain.history import HistoryPage, HistoryQuery
from regleta_personnel.domain.organisation import Branch, Line
from regleta_personnel.domain.search import Filters, Matches, Search
from regleta_personnel.domain.timeline import Record, View

_IN_EVERY_REVISION = {"alembic_version", "employees", "imported_headers"}
# Alembic keeps a migration's connection in module globals, so two mounts would run on each other's.
_ALEMBIC = threading.Lock()

T = TypeVar("T")

_IMPORT_WAIT = 120
_READERS = 4
_VACUUM_FROM = 1_000
_OBJECTS_PER_COLLECTION = 200_000


def open_store(
    url: str | None, mount: str, base_dir: Path, default_file: Path, guard: LossGuard
) -> "StoredStaff":
    return StoredStaff(Database(_backend_at(url, mount, base_dir) if url else Sqlite(default_file), guard))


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

    fields = FIELDS

    database: "Database"
    notice: str | None = None
    write_wait: float = 10
    """Seconds that a tool's change waits for its turn."""
    _readers: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(_READERS))
    _writer: anyio.Lock = field(default_factory=anyio.Lock)
    _timelines: Timelines = field(default_factory=Timelines)
    _counting: anyio.Lock = field(default_factory=anyio.Lock)
    _ids: dict[object, frozenset[str]] = field(default_factory=dict)
    """One entry: everyone's ids, by the latest change when they were read."""

    async def is_empty(self) -> bool:
        """Whether it is yet to be filled. Raises if it has been emptied."""
        return not await self._read(self.database.is_filled)

    def is_filled(self) -> bool:
        with self.database.reading() as connection:
            return self.database.is_filled(connection)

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

    async def records(self, view: View) -> Sequence[Record]:
        # One at a time, so that calls which come together after an import read it once.
        async with self._counting:
            return await self._read(lambda connection: self._timelines.records(connection, view))

    async def roll(self, today: date, hidden: Collection[str] = ()) -> Roll:
        backend = self.database.backend
        return await self._read(lambda connection: queries.roll(connection, backend, today, hidden))

    async def matching(self, filters: Filters) -> Collection[str]:
        def read(connection: Connection) -> set[str]:
            passing = queries.conditions(connection, self.database.backend, filters)
            # In one cell, as a common word's rows take longer to fetch than to find.
            gather = func.json_group_array if connection.dialect.name == "sqlite" else func.json_agg
            return set(connection.scalar(select(gather(search_keys.c.id, type_=JSON)).where(*passing)) or ())

        return await self._read(read)

    async def reporting_lines(self, today: date, branch: Branch) -> Mapping[str, Line]:
        backend = self.database.backend
        return await self._read(lambda connection: ChartQuery(connection, backend, today, branch).lines())

    async def changes(self, query: HistoryQuery) -> HistoryPage:
        backend = self.database.backend
        return await self._read(lambda connection: history.history_page(connection, backend, query))

    async def changed_ids(self) -> frozenset[str]:
        ids = select(change_keys.c.employee_id).distinct()
        return await self._read(lambda connection: frozenset(connection.scalars(ids)))

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        def add(people: People) -> Employee:
            if employee_id and employee_id in ErasedIds(people.connection):
                raise PersonnelError(f"The id {quoted(employee_id)} cannot be used again. Give another.")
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
    def importing(self) -> Iterator[StoreImport]:
        """An exception inside undoes everything."""
        with _less_frequent_gc(), self.database.writing(_IMPORT_WAIT, may_start_again=True) as connection:
            yield StoreImport(self._people(connection))

    def name_of(self, employee_id: str) -> str | None:
        with self.database.reading() as connection:
            person = self._people(connection).one(employee_id)
        return person.name if person else None

    def erase(self, employee_id: str, author: Author) -> Erased | None:
        """None if they have been erased already. Their bytes may remain until `compact`."""
        with _less_frequent_gc(), self.database.writing(_IMPORT_WAIT) as connection:
            return erasure.erase(self._people(connection), employee_id, author)

    def compact(self) -> None:
        erasure.compact(self.database.backend)

    def everyone(self) -> list[Employee]:
        """By id."""
        with self.database.reading() as connection:
            self.database.is_filled(connection)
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
            new = editing.edited(old, author, lambda known: rule(known, people.one))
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
    """Erasing the last of them does not count as emptying the store."""
    if connection.scalar(select(employees.c.id).limit(1)) is not None:
        return True
    latest = select(changes.c.action).order_by(changes.c.number.desc()).limit(1)
    return bool(connection.scalar(latest) == "erased")


def _latest_change(connection: Connection) -> int:
    return connection.scalar(select(func.max(changes.c.number))) or 0


def _free_id(connection: Connection) -> str:
    managers = set(connection.scalars(select(search_keys.c.manager_id).distinct()))
    ids, erased = connection.scalars(select(employees.c.id)).all(), ErasedIds(connection)
    while (free := next_id(ids, managers)) in erased:
        managers.add(free)
    return free


@dataclass(frozen=True)
class Database:
    """Transactions on a store that is migrated first."""

    backend: Backend
    guard: LossGuard

    def is_filled(self, connection: Connection) -> bool:
        """Raises if it was, and is no longer."""
        if filled := _has_people(connection):
            self.guard.note_staff()
        else:
            self._refuse_if_lost()
        return filled

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(None)

    @contextmanager
    def writing(self, wait: float, *, may_start_again: bool = False) -> Iterator[Connection]:
        begin = partial(self.backend.begin_writing, wait=wait)
        with self._transaction(begin, may_start_again=may_start_again) as connection:
            before = _latest_change(connection)
            yield connection
            history.index_new_changes(connection, self.backend)
            if chart.lines_changed(connection, since=before):
                chart.find_breaks(connection, self.backend)
            filled, written = _has_people(connection), _latest_change(connection) - before
            connection.commit()
            if written >= _VACUUM_FROM:
                self.backend.vacuum(connection)
        if filled:
            self.guard.note_staff()

    @property
    def _file(self) -> Path | None:
        return Path(self.backend.location) if isinstance(self.backend, Sqlite) else None

    def _refuse_if_lost(self) -> None:
        self.guard.refuse_if_lost(self.backend.location, self._file)

    @contextmanager
    def _transaction(
        self, begin_writing: Callable[[Connection], None] | None, *, may_start_again: bool = False
    ) -> Iterator[Connection]:
        # A lost store is not made afresh, as that would be in the way of restoring it.
        if not may_start_again and (file := self._file) and not file.exists():
            self._refuse_if_lost()
        with self.backend.translating_errors(), self.backend.engine.connect() as connection:
            # Asked each time: a backup may have been restored, or a newer release may share the store.
            self.backend.begin_reading(connection)
            revision = self._revision(connection)
            if begin_writing or revision != REVISION:
                connection.rollback()
                if revision is None and not may_start_again:
                    self._refuse_if_lost()
                if revision != REVISION:
                    self._migrate(connection)
                (begin_writing or self.backend.begin_reading)(connection)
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
                history.reindex_changes(connection, self.backend)
                chart.find_breaks(connection, self.backend)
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
