"""`Search` in SQL: who matches, how many they are, and one page of them in order."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, false, func, select

from regleta_personnel.adapters.store import vocabulary
from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.people import People
from regleta_personnel.adapters.store.schema import search_keys, search_terms
from regleta_personnel.adapters.store.storable import storable
from regleta_personnel.adapters.store.terms import Wanted, wanted_anywhere, wanted_in_name
from regleta_personnel.domain.search import Matches, Search, department_key

_keys = search_keys.c
_BY_NAME = _keys.name_words, _keys.id


class Searching:
    """One search, within one snapshot."""

    def __init__(self, connection: Connection, backend: Backend, search: Search) -> None:
        self._connection, self._backend, self._search = connection, backend, search
        self._corrections = {
            typed: vocabulary.corrections(connection, typed) if search.forgiving else []
            for typed in map(str.strip, search.prefixes)
        }

    def matches(self) -> Matches:
        search = self._search
        total = self._count(self._having(wanted_anywhere(search, self._corrections)))
        end = min(search.offset + search.limit, total)
        if search.offset >= end:
            return Matches([], total)
        ids: list[str] = []
        for rank in self._ranks():
            ids += self._connection.scalars(rank.limit(end - len(ids)))
            if len(ids) == end:
                break
        page = ids[search.offset :]
        people = People(self._connection, self._backend).some(page)
        return Matches([people[employee_id] for employee_id in page], total)

    def _ranks(self) -> Iterator[Select[Any]]:
        search = self._search
        everyone = self._having(wanted_anywhere(search, self._corrections))
        if search.sort:
            yield everyone.order_by(*_sorted_by(search), *_BY_NAME)
            return
        asked_for = _equals(_keys.id, search.query)
        if self._connection.scalar(select(_keys.id).where(asked_for)) is not None:
            yield everyone.where(asked_for)
            everyone = everyone.where(~asked_for)
        if self._corrections:
            in_name = wanted_in_name(search, self._corrections)
            yield self._having(in_name).where(~asked_for).order_by(*_BY_NAME)
            everyone = everyone.where(_keys.number.not_in(self._numbers(in_name)))
        yield everyone.order_by(*_BY_NAME)

    def _having(self, wanted: Wanted) -> Select[Any]:
        found = select(_keys.id).where(*_filters(self._search))
        return found.where(_keys.number.in_(self._numbers(wanted))) if wanted else found

    def _numbers(self, wanted: Wanted) -> Select[Any]:
        return select(search_terms.c.rowid).where(self._backend.has_terms(wanted))

    def _count(self, found: Select[Any]) -> int:
        counting = found.with_only_columns(func.count(), maintain_column_froms=True)
        return self._connection.execute(counting).scalar_one()


def _filters(search: Search) -> Iterator[ColumnElement[bool]]:
    if search.status:
        active = _keys.active_until >= search.today
        yield active if search.status == "active" else ~active
    if search.department is not None:
        yield _equals(_keys.department_key, department_key(search.department))
    if search.manager_id is not None:
        yield _equals(_keys.manager_id, search.manager_id)
    if search.hired_from:
        yield _keys.hired_on >= search.hired_from
    if search.hired_to:
        yield _keys.hired_on <= search.hired_to


def _equals(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    return column == text if storable(text) else false()


def _sorted_by(search: Search) -> Sequence[ColumnElement[Any]]:
    assert search.sort
    if search.sort == "name":
        return [_keys.nameless, _keys.name_words.desc() if search.descending else _keys.name_words]
    column = _keys[search.sort]
    return [(column.desc() if search.descending else column.asc()).nulls_last()]
