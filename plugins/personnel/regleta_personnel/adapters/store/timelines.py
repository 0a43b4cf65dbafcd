"""The staff's records, kept in memory between calls and brought up to date from the history.

SQL would have to undo the history row by row to count a past day, and SQLite has no median.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, select, true

from regleta_personnel.adapters.store.schema import changes, code_names, employees
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.timeline import Edit, Record, View, records_of

_SHARED = (
    "title", "department", "manager_id", "location", "hired_on", "left_on",
    "stated_status", "currency", "pay_period", "birth_date",
)  # fmt: skip
"""Fields whose values many people have, and which are kept once."""


class _Version(NamedTuple):
    today: date
    number: int
    made_at: str | None
    """Of the latest change, since a restored store gives out the same numbers again."""
    code_names: frozenset[object]
    """Naming a code rewrites the history."""


class _Snapshot(NamedTuple):
    version: _Version
    column: str | None
    by_id: Mapping[str, Sequence[Record]]
    concealed: Mapping[str, Sequence[Record]]
    """Of those who look different to a caller without the sensitive scope."""
    records: Mapping[bool, Sequence[Record]]
    """Everyone's, by whether the caller has that scope."""


class Timelines:
    """Each answer is of the transaction that asks, so it is never stale."""

    def __init__(self) -> None:
        self._snapshot: _Snapshot | None = None

    def records(self, connection: Connection, view: View) -> Sequence[Record]:
        version, known = _version(connection, view.today), self._snapshot
        if known is None or view.column not in (None, known.column):
            known = _read(connection, version, view.column)
        elif known.version != version:
            only_added_to = _only_added_to(connection, known.version, version)
            known = _read(connection, version, known.column, known if only_added_to else None)
        self._snapshot = known
        return known.records[view.sensitive]


def _version(connection: Connection, today: date) -> _Version:
    latest = select(changes.c.number, changes.c.made_at).order_by(changes.c.number.desc()).limit(1)
    number, made_at = connection.execute(latest).first() or (0, None)
    return _Version(today, number, made_at, frozenset(connection.execute(select(code_names))))


def _only_added_to(connection: Connection, old: _Version, new: _Version) -> bool:
    """Whether the history's newer entries name everyone whose records differ."""
    made_at = connection.scalar(select(changes.c.made_at).where(changes.c.number == old.number))
    erasure = exists().where(changes.c.number > old.number, changes.c.action == "erased")
    same = (old.today, old.made_at, old.code_names) == (new.today, made_at, new.code_names)
    return same and not connection.scalar(select(erasure))


def _read(
    connection: Connection, version: _Version, column: str | None, known: _Snapshot | None = None
) -> _Snapshot:
    """Everyone, or only those who have changed since `known`."""
    by_id, concealed = (dict(known.by_id), dict(known.concealed)) if known else ({}, {})
    of_people: ColumnElement[bool] = true()
    of_changes: ColumnElement[bool] = true()
    if known:
        changed = select(changes.c.employee_id).where(changes.c.number > known.version.number).correlate(None)
        of_people, of_changes = employees.c.id.in_(changed), changes.c.employee_id.in_(changed)
    created, edits = _history(connection, of_changes)
    whole, public = View(version.today, True, column), View(version.today, False, column)
    for person in _people(connection, of_people, column):
        history = created.get(person.id, date.max), edits.get(person.id, ())
        by_id[person.id] = records = records_of(person, whole, *history)
        concealed.pop(person.id, None)
        if any(record.left_on and record.left_on > version.today for record in records):
            concealed[person.id] = records_of(person, public, *history)
    everyone = list(chain.from_iterable(by_id.values()))
    shown = list(chain.from_iterable((by_id | concealed).values())) if concealed else everyone
    return _Snapshot(version, column, by_id, concealed, {True: everyone, False: shown})


def _people(connection: Connection, which: ColumnElement[bool], column: str | None) -> Iterator[Employee]:
    """With only the fields that a record has."""
    shared = cache(lambda value: value)
    extra = [] if column is None else [employees.c.extra]
    rows = connection.execute(select(*employees.c[("id", "salary", *_SHARED)], *extra).where(which))
    for employee_id, salary, *rest in rows:
        values: dict[str, Any] = {"extra": rest.pop()} if extra else {}
        values.update(zip(_SHARED, map(shared, rest), strict=True))
        yield Employee(employee_id, salary=salary, **values)


def _history(
    connection: Connection, which: ColumnElement[bool]
) -> tuple[dict[str, date], dict[str, list[Edit]]]:
    """The day on which each person was created, and their edits since."""
    day = cache(date.fromisoformat)
    entries = select(changes.c.employee_id, func.substr(changes.c.made_at, 1, 10)).where(which)
    creation = changes.c.action == "created"
    created = {person: day(made_on) for person, made_on in connection.execute(entries.where(creation))}
    edits = defaultdict(list)
    later = entries.add_columns(changes.c.fields).where(~creation).order_by(changes.c.number)
    for person, made_on, fields in connection.execute(later):
        edits[person].append(Edit(day(made_on), fields))
    return created, edits
