"""Employees' rows within one transaction, with the history and the search index that are kept in step."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, func, select

from regleta_personnel.adapters.store import index
from regleta_personnel.adapters.store.backend import Backend, Row
from regleta_personnel.adapters.store.index import terms_of
from regleta_personnel.adapters.store.schema import (
    changes,
    check_storable,
    employees,
    known_words,
    sanitised,
    search_keys,
    search_terms,
    storable,
)
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import SearchKeys

T = TypeVar("T")

_BATCH = 5_000
_OPTIMISE_FROM = 1_000
_FIELDS = tuple(Employee.__dataclass_fields__)

_NUMBERED = re.compile(r"(?P<prefix>[^0-9]*)(?P<digits>[0-9]{1,200})")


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
            key_rows, terms = [], []
            for person in batch:
                number += 1
                keys = SearchKeys.of(person)
                key_rows.append(_keys_row(number, person, keys))
                terms.append(terms_of(person, keys))
                public_words.update(keys.public_words.split())
            self.backend.insert(self.connection, search_keys, key_rows)
            self.backend.insert_terms(self.connection, key_rows, terms)
        index.add_known_words(self.connection, public_words)
        if len(people) >= _OPTIMISE_FROM:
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
        "currency": person.currency or "",
        "pay_period": person.pay_period or "",
        "manager_id": person.manager_id,
        "department": person.department,
        "department_key": keys.department_key,
        "nameless": person.name is None,
        "name_words": keys.name_words,
    }


def change_row(change: Change) -> Row:
    author = change.author
    return {
        "employee_id": sanitised(change.employee_id),
        "action": change.action,
        "agent": sanitised(author.agent),
        "made_at": author.at.isoformat(),
        "file": author.file and sanitised(author.file),
        "fields": dict(change.fields),
    }


def latest_changes(connection: Connection, employee_id: str | None, limit: int) -> list[Change]:
    latest = select(changes).order_by(changes.c.number.desc()).limit(limit)
    if employee_id is not None:
        latest = latest.where(changes.c.employee_id == sanitised(employee_id))
    return [
        Change(
            row.employee_id,
            row.action,
            Author(row.agent, datetime.fromisoformat(row.made_at), row.file),
            {name: (old, new) for name, (old, new) in row.fields.items()},
        )
        for row in connection.execute(latest)
    ]


def next_id(ids: Iterable[str], managers: Container[str | None]) -> str:
    """After 0099 comes 0100. Where no id is a number, after E-07 comes E-08; failing that, 1.

    The id of a manager who is yet to be imported is passed over, or a newcomer would get their reports.
    """
    prefix, last = _last(ids)
    following = (prefix + str(number).zfill(len(last)) for number in count(int(last) + 1))
    return next(each for each in following if each not in managers)


def _last(ids: Iterable[str]) -> tuple[str, str]:
    numbered = list(filter(None, map(_NUMBERED.fullmatch, ids)))
    prefixes = Counter(match["prefix"] for match in numbered)
    if not prefixes:
        return "", "0"
    prefix = "" if "" in prefixes else max(sorted(prefixes), key=prefixes.__getitem__)
    last = max(
        (match["digits"] for match in numbered if match["prefix"] == prefix),
        key=lambda digits: (int(digits), len(digits)),
    )
    return prefix, last
