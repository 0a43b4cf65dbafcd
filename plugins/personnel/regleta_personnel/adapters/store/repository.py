"""The application's ports, in SQL that is not particular to SQLite."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from anyio import to_thread
from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, func, or_, select

from regleta_personnel.adapters.store.database import Database
from regleta_personnel.adapters.store.schema import employees, imported_headers, search_keys
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Matches, Search, SearchKeys, department_key

_BATCH = 5_000


@dataclass(frozen=True)
class StoredStaff:
    database: Database
    notice: None = None

    async def get(self, employee_id: str) -> Employee | None:
        return await to_thread.run_sync(self._get, employee_id)

    async def search(self, search: Search) -> Matches:
        return await to_thread.run_sync(self._search, search)

    async def departments(self) -> Sequence[str]:
        return await to_thread.run_sync(self._departments)

    def is_empty(self) -> bool:
        with self.database.reading() as connection:
            return connection.scalar(select(employees.c.id).limit(1)) is None

    @contextmanager
    def importing(self) -> Iterator["StoreImport"]:
        with self.database.writing() as connection:
            yield StoreImport(connection)

    def _get(self, employee_id: str) -> Employee | None:
        with self.database.reading() as connection:
            return _load(connection, employees.c.id == employee_id).get(employee_id)

    def _search(self, search: Search) -> Matches:
        conditions = list(_conditions(search))
        page = select(search_keys.c.id).where(*conditions).order_by(*_ranking(search))
        with self.database.reading() as connection:
            ids = connection.scalars(page.offset(search.offset).limit(search.limit)).all()
            people = _load(connection, employees.c.id.in_(ids))
            total = search.offset + len(ids)
            # A last page gives the total away, which spares most searches a second scan.
            if len(ids) == search.limit or (search.offset and not ids):
                count = select(func.count()).select_from(search_keys).where(*conditions)
                total = connection.execute(count).scalar_one()
        return Matches([people[employee_id] for employee_id in ids], total)

    def _departments(self) -> list[str]:
        with self.database.reading() as connection:
            return sorted(filter(None, connection.scalars(select(employees.c.department).distinct())))


@dataclass(frozen=True)
class StoreImport:
    connection: Connection

    def employees(self) -> dict[str, Employee]:
        return _load(self.connection)

    def headers(self) -> dict[str, str]:
        return {row.field: row.header for row in self.connection.execute(select(imported_headers))}

    def save(
        self, changed: Sequence[tuple[Employee | None, Employee]], headers: Mapping[str, str], author: object
    ) -> None:
        added = [new for old, new in changed if old is None]
        updated = [new for old, new in changed if old is not None]
        for people, exist in (added, False), (updated, True):
            for start in range(0, len(people), _BATCH):
                batch = people[start : start + _BATCH]
                self._write(employees, [_row(person) for person in batch], exist)
                self._write(search_keys, [_keys_row(person) for person in batch], exist)
        self.connection.execute(imported_headers.delete().where(imported_headers.c.field.in_(headers)))
        rows = [{"field": field, "header": header} for field, header in headers.items()]
        self.connection.execute(imported_headers.insert(), rows)

    def _write(self, table: Table, rows: list[dict[str, Any]], exist: bool) -> None:
        if exist:
            update = table.update().where(table.c.id == bindparam("whose"))
            self.connection.execute(update, [row | {"whose": row["id"]} for row in rows])
        else:
            self.connection.execute(table.insert(), rows)


def _conditions(search: Search) -> Iterator[ColumnElement[bool]]:
    """`Search.matches` in SQL. Words are letters and digits, so none of them is a LIKE wildcard."""
    keys = search_keys.c
    if search.department is not None:
        yield keys.department_key == department_key(search.department)
    texts = [keys.public_words, keys.sensitive_words] if search.sensitive else [keys.public_words]
    for prefix in search.prefixes:
        yield or_(*(text.like(f"%{prefix}%") for text in texts))
    if search.status:
        active = keys.active_until >= search.today
        yield active if search.status == "active" else ~active


def _ranking(search: Search) -> Iterator[ColumnElement[Any]]:
    """`Search.rank` in SQL."""
    keys = search_keys.c
    if search.prefixes:
        yield keys.id != search.query
        yield ~and_(*(keys.name_words.like(f"%{prefix}%") for prefix in search.prefixes))
    yield from (keys.name_words, keys.id)


def _load(connection: Connection, *conditions: ColumnElement[bool]) -> dict[str, Employee]:
    rows = connection.execute(select(employees).where(*conditions)).mappings()
    return {row["id"]: Employee(**row) for row in rows}


def _row(person: Employee) -> dict[str, Any]:
    return {column.name: getattr(person, column.name) for column in employees.columns}


def _keys_row(person: Employee) -> dict[str, Any]:
    return {"id": person.id, "active_until": person.active_until, **SearchKeys.of(person)._asdict()}
