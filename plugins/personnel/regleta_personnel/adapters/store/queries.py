"""The domain's search in SQL."""

from collections.abc import Collection, Iterable, Iterator
from datetime import date
from typing import Any, cast

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    false,
    func,
    or_,
    select,
)
from sqlalchemy.sql.visitors import replacement_traverse

from regleta_personnel.adapters.store import index
from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.employment import Employment
from regleta_personnel.adapters.store.index import TermQuery, query_anywhere, query_in_name, terms_match
from regleta_personnel.adapters.store.people import People
from regleta_personnel.adapters.store.schema import search_keys, search_terms, storable
from regleta_personnel.domain.counting import Roll
from regleta_personnel.domain.search import Filters, Matches, Search, SortField, department_key

_keys = search_keys.c


_BY_NAME = _keys.name_words, _keys.id
_JOINED = _keys.number == search_terms.c.rowid + 0
"""Adding nothing makes SQLite find the terms by their full-text index, and not row by row."""
_SCAN_FACTOR = 20
"""How many people's terms to scan in name order for each one that a page needs."""
_NAME_SCAN_FACTOR = 200
"""The same for names alone, which the index by name holds."""
_SCAN_COST = 10
"""About how many matches can be sorted in the time that it takes to scan one person."""


class SearchQuery:
    """One search, within one snapshot."""

    def __init__(self, connection: Connection, backend: Backend, search: Search) -> None:
        self._connection, self._backend, self._search = connection, backend, search
        self._corrections = _corrections(connection, search)
        self._wanted = query_anywhere(search, self._corrections)
        self._filters = list(_key_conditions(backend, search))
        self._unjoined = backend.keys_with_terms if self._wanted else None

    def matches(self) -> Matches:
        search = self._search
        if self._wanted:
            # Matching every row's terms takes twice as long as the index, even where all of them match.
            self._backend.avoid(self._connection, "seqscan")
        counting = self._having(self._wanted).with_only_columns(func.count(), maintain_column_froms=True)
        total: int = self._connection.execute(self._adapted(counting)).scalar_one()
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
            return self._connection.scalars(self._adapted(found).limit(end)).all()

        search, everyone = self._search, self._having(self._wanted)
        # Behind another filter, a word may be common although few people match.
        narrowed = len(self._filters) > bool(search.status) and total > end
        common = self._wanted and (narrowed or total > end * _SCAN_FACTOR * _SCAN_COST)
        if search.sort:
            yield first(_with_known_value(everyone, search.sort, search))
        else:
            asked_for = _equals(_keys.id, search.query)
            if self._connection.scalar(select(_keys.id).where(asked_for)) is not None:
                yield first(everyone.where(asked_for))
            if self._corrections:
                in_name = query_in_name(search, self._corrections)
                if common and (search.title or search.location):
                    yield self._scanned(in_name, end)
                elif common:
                    yield self._scanned_names(end)
                yield first(self._having(in_name).order_by(*_BY_NAME))
        if common:
            yield self._scanned(self._wanted, end)
        yield first(everyone.order_by(*_BY_NAME))

    def _scanned(self, wanted: TermQuery, end: int) -> Iterable[str]:
        """A common word fills its page from the start of the alphabet, with no need to sort every match."""
        terms = select(self._backend.terms_text).where(search_terms.c.rowid == _keys.number).scalar_subquery()
        first = select(_keys.id, terms).where(*self._filters).order_by(*_BY_NAME)
        # Where most people match, the shorter scan is enough.
        for people in 2 * end, _SCAN_FACTOR * end:
            rows = self._connection.execute(first.limit(people)).all()
            if len(found := [person for person, held in rows if terms_match(held, wanted)]) >= end:
                break
        return found[:end]

    def _scanned_names(self, end: int) -> Iterable[str]:
        names = select(*_BY_NAME).where(*self._filters).order_by(*_BY_NAME)
        first = names.limit(end * _NAME_SCAN_FACTOR).subquery().c
        spaced = first.name_words + " "
        has_words = (
            or_(spaced.contains(f" {typed}"), *(spaced.contains(f" {word} ") for word in meant))
            for typed, meant in self._corrections.items()
        )
        return self._connection.scalars(select(first.id).where(*has_words).order_by(*first).limit(end)).all()

    def _having(self, wanted: TermQuery) -> Select[Any]:
        found = select(_keys.id).where(*self._filters)
        if not wanted:
            return found
        if self._unjoined is None:
            found = found.join(search_terms, _JOINED)
        return found.where(self._backend.has_terms(wanted))

    def _adapted(self, found: Select[Any]) -> Select[Any]:
        """Reads the keys from beside the terms, where the database keeps them there."""
        if self._unjoined is None:
            return found
        copies: dict[Any, Any] = {_keys[copy.name]: copy for copy in self._unjoined.c}
        copies[search_keys] = self._unjoined
        return cast(Select[Any], replacement_traverse(found, {}, lambda element, **_: copies.get(element)))


def conditions(connection: Connection, backend: Backend, filters: Filters) -> list[ColumnElement[bool]]:
    """`Filters.matches` in SQL, as conditions on `search_keys` alone."""
    found = list(_key_conditions(backend, filters))
    if wanted := query_anywhere(filters, _corrections(connection, filters)):
        found.append(_keys.number.in_(select(search_terms.c.rowid).where(backend.has_terms(wanted))))
    return found


def roll(connection: Connection, backend: Backend, today: date, hidden: Collection[str]) -> Roll:
    employment = Employment(today)
    counts = (func.count().filter(each) for each in (employment.is_active, employment.is_yet_to_start))
    found = select(_keys.department, *counts).group_by(_keys.department)
    rows = connection.execute(found.where(backend.is_none_of(_keys.id, hidden)) if hidden else found).all()
    return Roll({name: active for name, active, _ in rows if active}, sum(row[2] for row in rows))


def _corrections(connection: Connection, filters: Filters) -> index.Corrections:
    return {
        typed: index.corrections(connection, typed) if filters.fuzzy else []
        for typed in map(str.strip, filters.prefixes)
    }


def _key_conditions(backend: Backend, search: Filters) -> Iterator[ColumnElement[bool]]:
    if search.wordless:
        yield false()
    if search.hidden:
        yield backend.is_none_of(_keys.id, search.hidden)
    employment = Employment(search.today, search.sensitive)
    if search.status:
        active = employment.is_active
        yield active if search.status == "active" else ~active
    if search.department is not None:
        # Adding nothing makes SQLite take the index by manager, who has far fewer people.
        department = _keys.department_key if search.manager_id is None else _keys.department_key + ""
        yield _equals(department, department_key(search.department))
    if search.manager_id is not None:
        yield _equals(_keys.manager_id, search.manager_id)
    if search.hired_from:
        yield _keys.hired_on >= search.hired_from
    if search.hired_to:
        yield _keys.hired_on <= search.hired_to
    if search.hired_month:
        yield backend.in_month(_keys.hired_on, search.hired_month)
    if search.left_from:
        yield _keys.left_on >= search.left_from
    if search.left_to:
        yield _keys.left_on <= search.left_to
    if search.left_from or search.left_to:
        yield employment.left_on.is_not(None)


def _equals(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    return column == text if storable(text) else false()


def _with_known_value(found: Select[Any], sort: SortField, search: Search) -> Select[Any]:
    column = _keys.name_words if sort == "name" else _keys[sort]
    known = ~_keys.nameless if sort == "name" else column.is_not(None)
    if sort == "left_on":
        known = and_(known, Employment(search.today, search.sensitive).left_on.is_not(None))
    order = [_keys.currency, _keys.pay_period, column] if sort == "salary" else [column]
    ties = [key for key in _BY_NAME if key is not column]
    return found.where(known).order_by(*(key.desc() if search.descending else key for key in order), *ties)
