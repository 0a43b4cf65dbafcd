"""`Search` in SQL: who matches, how many they are, and one page of them in order."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, false, func, select

from regleta_personnel.adapters.store import vocabulary
from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.people import People
from regleta_personnel.adapters.store.schema import search_keys, search_terms
from regleta_personnel.adapters.store.storable import storable
from regleta_personnel.adapters.store.terms import Wanted, has, wanted_anywhere, wanted_in_name
from regleta_personnel.domain.search import Matches, Search, SortField, department_key

_keys = search_keys.c
_BY_NAME = _keys.name_words, _keys.id
_GLANCE = 20
"""How many people to glance at for each one that a page needs."""
_GLANCE_COST = 10
"""About how many matches can be sorted in the time that it takes to glance at one person."""


class Searching:
    """One search, within one snapshot."""

    def __init__(self, connection: Connection, backend: Backend, search: Search) -> None:
        self._connection, self._backend, self._search = connection, backend, search
        self._corrections = {
            typed: vocabulary.corrections(connection, typed) if search.forgiving else []
            for typed in map(str.strip, search.prefixes)
        }
        self._wanted = wanted_anywhere(search, self._corrections)
        self._filters = list(_filters(search))
        if search.hidden:
            self._filters.append(backend.is_none_of(_keys.id, search.hidden))

    def matches(self) -> Matches:
        search = self._search
        counting = self._having(self._wanted).with_only_columns(func.count(), maintain_column_froms=True)
        total: int = self._connection.execute(counting).scalar_one()
        end = min(search.offset + search.limit, total)
        if search.offset >= end:
            return Matches([], total)
        ids: dict[str, None] = {}
        for rank in self._ranks(end, total):
            ids |= dict.fromkeys(rank)
            if len(ids) >= end:
                break
        page = list(ids)[search.offset : end]
        people = People(self._connection, self._backend).some(page)
        return Matches([people[employee_id] for employee_id in page], total)

    def _ranks(self, end: int, total: int) -> Iterator[Iterable[str]]:
        """The first `end` ids of each group, the best group first. A group may repeat an earlier one's."""

        def first(found: Select[Any]) -> Iterable[str]:
            return self._connection.scalars(found.limit(end)).all()

        search, everyone = self._search, self._having(self._wanted)
        if search.sort:
            yield first(_with_known_value(everyone, search.sort, descending=search.descending))
        else:
            asked_for = _equals(_keys.id, search.query)
            if first(select(_keys.id).where(asked_for)):
                yield first(everyone.where(asked_for))
            if self._corrections:
                yield first(self._having(wanted_in_name(search, self._corrections)).order_by(*_BY_NAME))
        if self._wanted and total > end * _GLANCE * _GLANCE_COST:
            yield islice(self._among_the_first(end * _GLANCE), end)
        yield first(everyone.order_by(*_BY_NAME))

    def _among_the_first(self, people: int) -> Iterator[str]:
        """A common word fills its page from the start of the alphabet, with no need to sort every match."""
        terms = select(search_terms.c.terms).where(search_terms.c.rowid == _keys.number).scalar_subquery()
        first = select(_keys.id, terms).where(*self._filters).order_by(*_BY_NAME).limit(people)
        return (person for person, held in self._connection.execute(first).all() if has(held, self._wanted))

    def _having(self, wanted: Wanted) -> Select[Any]:
        found = select(_keys.id).where(*self._filters)
        if not wanted:
            return found
        # Adding nothing keeps SQLite from running the full-text query once for every row of a filter.
        return found.join(search_terms, _keys.number == search_terms.c.rowid + 0).where(
            self._backend.has_terms(wanted)
        )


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


def _with_known_value(found: Select[Any], sort: SortField, *, descending: bool) -> Select[Any]:
    column = _keys.name_words if sort == "name" else _keys[sort]
    known = ~_keys.nameless if sort == "name" else column.is_not(None)
    ties = [key for key in _BY_NAME if key is not column]
    return found.where(known).order_by(column.desc() if descending else column, *ties)
