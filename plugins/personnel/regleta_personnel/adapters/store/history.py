"""Pages of the history. `change_keys` holds a bit for each field that a change touched, to count them by."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Text, case, cast, false, func, literal, select

from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.schema import change_keys, changes, employees, storable
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import EXTRA_PREFIX, SENSITIVE_FIELDS
from regleta_personnel.domain.history import (
    PUBLIC_CHANGES,
    HistoryPage,
    HistoryQuery,
    field_of,
    public_fields,
)

# These are stored, so a change to them needs a migration, after which the keys are rebuilt.
_ANY, _ANY_PUBLIC, _PUBLIC_LEAVING = 1, 2, 4
_BITS = {name: 8 << place for place, name in enumerate((*PUBLIC_CHANGES, *SENSITIVE_FIELDS))}

_BATCH = 5_000
_DAY = len("2024-12-31")

_keys = change_keys.c


def change_of(row: Row[Any]) -> Change:
    author = Author(row.agent, datetime.fromisoformat(row.made_at), row.file)
    return Change(
        row.employee_id, row.action, author, {name: tuple(pair) for name, pair in row.fields.items()}
    )


def edits(connection: Connection, after: int = 0) -> Iterator[Sequence[Row[Any]]]:
    """The rows of every change but the creations, in batches, the oldest first."""
    oldest = select(changes).where(changes.c.action != "created").order_by(changes.c.number).limit(_BATCH)
    while rows := connection.execute(oldest.where(changes.c.number > after)).all():
        yield rows
        after = rows[-1].number


def index_new_changes(connection: Connection, backend: Backend) -> None:
    indexed = connection.scalar(select(func.max(_keys.number))) or 0
    day = func.date(func.substr(changes.c.made_at, 1, _DAY))
    creations = select(changes.c.number, changes.c.employee_id, day, literal(_ANY | _ANY_PUBLIC)).where(
        changes.c.number > indexed, changes.c.action == "created"
    )
    connection.execute(change_keys.insert().from_select(list(_keys)[:-1], creations))
    # An import changes the same fields of many people, and only a leaving date's values matter.
    known: dict[object, dict[str, object]] = {}
    for batch in edits(connection, indexed):
        rows = []
        for row in batch:
            number, employee_id, made_at, fields = row.number, row.employee_id, row.made_at, row.fields
            shape = made_at[:_DAY], *fields, *fields.get("left_on", ())
            if shape not in known:
                touched = _touched(change_of(row))
                example = number if touched & _BITS["extra"] else None
                known[shape] = {"made_on": shape[0], "touched": touched, "example": example}
            rows.append({"number": number, "employee_id": employee_id} | known[shape])
        backend.insert(connection, change_keys, rows)


def reindex_changes(connection: Connection, backend: Backend) -> None:
    connection.execute(change_keys.delete())
    index_new_changes(connection, backend)


def _touched(change: Change) -> int:
    public = public_fields(change)
    bits = sum({_BITS.get(field_of(name), 0) for name in change.fields})
    return (
        bits
        | _ANY * bool(change.fields)
        | _ANY_PUBLIC * bool(public)
        | _PUBLIC_LEAVING * ("left_on" in public)
    )


def history_page(connection: Connection, backend: Backend, query: HistoryQuery) -> HistoryPage:
    conditions = list(_conditions(backend, query))
    total = connection.execute(select(func.count()).select_from(change_keys).where(*conditions)).scalar_one()
    if query.offset >= total:
        return HistoryPage([], total, {})
    newest = select(_keys.number).where(*conditions).order_by(_keys.number.desc())
    numbers = connection.scalars(newest.offset(query.offset).limit(min(query.limit, total - query.offset)))
    rows = connection.execute(
        select(changes, employees.c.name, employees.c.left_on)
        .outerjoin(employees, employees.c.id == changes.c.employee_id)
        .where(changes.c.number.in_(numbers.all()))
        .order_by(changes.c.number.desc())
    ).all()
    page = [query.narrowed(change_of(row), row.left_on) for row in rows]
    return HistoryPage(page, total, {row.employee_id: row.name for row in rows})


def _conditions(backend: Backend, query: HistoryQuery) -> Iterator[ColumnElement[bool]]:
    asked = _has(_bit_for(query))
    may_be_a_plan = not query.sensitive and query.field in (None, "left_on")
    yield asked | _is_a_plan_that_stood(query.today) if may_be_a_plan else asked
    if query.since:
        yield _keys.made_on >= query.since
    if query.hidden:
        yield backend.is_none_of(_keys.employee_id, query.hidden)
    if query.employee_id is not None:
        theirs = select(changes.c.number).where(changes.c.employee_id == query.employee_id)
        yield _keys.number.in_(theirs) if storable(query.employee_id) else false()
    if query.field and query.field.startswith(EXTRA_PREFIX):
        yield touching_column(query.field.removeprefix(EXTRA_PREFIX))


def touching_column(header: str) -> ColumnElement[bool]:
    """A condition on `change_keys`."""
    # SQLite's JSON paths cannot name every header, and its LIKE ignores case.
    text, key = cast(changes.c.fields, Text), f"{json.dumps(EXTRA_PREFIX + header)}: ["
    examples = change_keys.alias().c
    has_column = select(func.replace(text, key, "") != text).where(changes.c.number == examples.number)
    # CASE, so that no other change is read.
    is_an_example = case((examples.example == examples.number, has_column.scalar_subquery()))
    return _keys.example.in_(select(examples.number).where(is_an_example))


def touching(fields: Iterable[str]) -> ColumnElement[bool]:
    """A condition on `change_keys`."""
    return _has(sum(_BITS[name] for name in fields))


def _has(bit: int) -> ColumnElement[bool]:
    return _keys.touched.bitwise_and(bit) != 0


def _is_a_plan_that_stood(today: date) -> ColumnElement[bool]:
    """No stored bit can say so, as it depends on the day."""
    new_date = func.date(changes.c.fields["left_on", 1].as_string())
    stood = select(new_date == employees.c.left_on).where(
        changes.c.number == _keys.number,
        employees.c.id == changes.c.employee_id,
        employees.c.left_on <= today,
    )
    return _has(_BITS["left_on"]) & stood.scalar_subquery()


def _bit_for(query: HistoryQuery) -> int:
    if query.field is None:
        return _ANY if query.sensitive else _ANY_PUBLIC
    if query.field == "left_on" and not query.sensitive:
        return _PUBLIC_LEAVING
    return _BITS[field_of(query.field)]
