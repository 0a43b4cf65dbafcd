"""Employees' rows within one transaction, and the index that is kept in step with them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, func, select

from regleta_personnel.adapters.store import vocabulary
from regleta_personnel.adapters.store.backend import Backend, Row
from regleta_personnel.adapters.store.history import change_row
from regleta_personnel.adapters.store.schema import changes, employees, known_words, search_keys, search_terms
from regleta_personnel.adapters.store.storable import check_storable, storable
from regleta_personnel.adapters.store.terms import terms_of
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import SearchKeys

T = TypeVar("T")

_BATCH = 5_000
_MANY = 1_000
_FIELDS = tuple(Employee.__dataclass_fields__)


@dataclass(frozen=True)
class People:
    connection: Connection
    backend: Backend

    def all(self) -> dict[str, Employee]:
        return self._load()

    def some(self, ids: Collection[str]) -> dict[str, Employee]:
        found: dict[str, Employee] = {}
        for batch in _batches(list(filter(storable, ids))):
            found |= self._load(employees.c.id.in_(batch))
        return found

    def one(self, employee_id: str) -> Employee | None:
        return self.some([employee_id]).get(employee_id)

    def save(self, changed: Sequence[tuple[Employee | None, Employee]], author: Author) -> None:
        """Each person comes as they were, or None, and as they are now. The history gets each change."""
        changed = [(old, new) for old, new in changed if old != new]
        for batch in _batches(changed):
            for old, new in batch:
                check_storable(old, new)
            # Replacing rows takes one statement for a batch, where updating them takes one for each.
            self._remove([old.id for old, _ in batch if old])
            self.backend.insert(self.connection, employees, [_employee_row(new) for _, new in batch])
            history = [change_row(Change.between(old, new, author)) for old, new in batch]
            self.backend.insert(self.connection, changes, history)
        self._index([new for _, new in changed])

    def reindex(self) -> None:
        for table in search_keys, search_terms, known_words:
            self.connection.execute(table.delete())
        self._index(list(self.all().values()))

    def _load(self, *conditions: ColumnElement[bool]) -> dict[str, Employee]:
        rows = self.connection.execute(select(*employees.c[_FIELDS]).where(*conditions))
        return {person.id: person for person in (Employee(*row) for row in rows)}

    def _remove(self, ids: Sequence[str]) -> None:
        if ids:
            numbers = select(search_keys.c.number).where(search_keys.c.id.in_(ids))
            self.connection.execute(search_terms.delete().where(search_terms.c.rowid.in_(numbers)))
            for table in search_keys, employees:
                self.connection.execute(table.delete().where(table.c.id.in_(ids)))

    def _index(self, people: Sequence[Employee]) -> None:
        number = self.connection.scalar(select(func.max(search_keys.c.number))) or 0
        public_words: set[str] = set()
        for batch in _batches(people):
            key_rows, term_rows = [], []
            for person in batch:
                number += 1
                keys = SearchKeys.of(person)
                key_rows.append(_keys_row(number, person, keys))
                term_rows.append({"rowid": number, "terms": terms_of(person, keys)})
                public_words.update(keys.public_words.split())
            self.backend.insert(self.connection, search_keys, key_rows)
            self.backend.insert(self.connection, search_terms, term_rows)
        vocabulary.learn(self.connection, public_words)
        if len(people) >= _MANY:
            self.backend.optimise(self.connection)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def _employee_row(person: Employee) -> dict[str, Any]:
    return {name: getattr(person, name) for name in _FIELDS} | {"extra": dict(person.extra)}


def _keys_row(number: int, person: Employee, keys: SearchKeys) -> Row:
    return {
        "number": number,
        "id": person.id,
        "active_until": person.active_until,
        "hired_on": person.hired_on,
        "left_on": person.left_on,
        "birth_date": person.birth_date,
        "salary": person.salary,
        "manager_id": person.manager_id,
        "department_key": keys.department_key,
        "nameless": person.name is None,
        "name_words": keys.name_words,
    }
