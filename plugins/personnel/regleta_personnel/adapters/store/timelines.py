"""The staff's records, kept in memory between calls and brought up to date from the history.

SQL would have to undo the history row by row to count a past day, and SQLite has no median.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from anyio import from_thread
from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Row,
    Select,
    exists,
    func,
    null,
    or_,
    select,
    true,
    union_all,
)

from regleta_personnel.adapters.store.history import touching, touching_column
from regleta_personnel.adapters.store.schema import change_keys, changes, code_names, employees
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.timeline import DETAILS, TRACKED, Edit, Record, Unedited, View, records_of

_DATES = ("hired_on", "left_on", "stated_status")
_BATCH = 100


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
    """Whether `_changed_since` finds everyone whose records differ."""
    made_at = connection.scalar(select(changes.c.made_at).where(changes.c.number == old.number))
    erasure = exists().where(changes.c.number > old.number, changes.c.action == "erased")
    same = (old.made_at, old.code_names) == (made_at, new.code_names)
    return same and old.today <= new.today and not connection.scalar(select(erasure))


def _changed_since(old: _Version, new: _Version) -> CompoundSelect[Any]:
    """Those who were edited and, on a new day, those with a date that has come or is nearer."""
    edited = select(changes.c.employee_id).correlate(None)
    found = [edited.where(changes.c.number > old.number)]
    if old.today != new.today:
        ahead = or_(employees.c.left_on >= old.today, employees.c.hired_on > old.today)
        found.append(select(employees.c.id).correlate(None).where(ahead))
        found.append(edited.where(changes.c.made_at >= str(old.today), changes.c.action != "created"))
    return union_all(*found)


def _read(
    connection: Connection,
    version: _Version,
    column: str | None,
    known: _Snapshot | None = None,
) -> _Snapshot:
    """Everyone, or only those who have changed since `known`."""
    by_id, concealed = (dict(known.by_id), dict(known.concealed)) if known else ({}, {})
    of_people: ColumnElement[bool] = true()
    of_changes: ColumnElement[bool] = true()
    if known:
        changed = _changed_since(known.version, version)
        of_people, of_changes = employees.c.id.in_(changed), changes.c.employee_id.in_(changed)
    created, edits = _history(connection, of_changes, column)
    whole, public = View(version.today, True, column), View(version.today, False, column)
    unedited = Unedited(version.today)
    for employee_id, extra, dates, details in _people(connection, of_people, column):
        created_on, (hired_on, left_on, stated_status) = created.get(employee_id, date.max), dates
        concealed.pop(employee_id, None)
        if employee_id not in edits and not (left_on and left_on > version.today):
            by_id[employee_id] = [unedited.record(employee_id, created_on, dates, details, extra)]
            continue
        values: dict[str, Any] = dict(
            zip(DETAILS, details, strict=True), extra={} if extra is None else {column: extra}
        )
        person = Employee(
            employee_id, hired_on=hired_on, left_on=left_on, stated_status=stated_status, **values
        )
        history = created_on, edits.get(employee_id, ())
        by_id[employee_id] = records = records_of(person, whole, *history)
        if any(record.left_on and record.left_on > version.today for record in records):
            concealed[employee_id] = records_of(person, public, *history)
    everyone = list(chain.from_iterable(by_id.values()))
    shown = list(chain.from_iterable((by_id | concealed).values())) if concealed else everyone
    return _Snapshot(version, column, by_id, concealed, {True: everyone, False: shown})


def _people(
    connection: Connection, which: ColumnElement[bool], column: str | None
) -> Iterator[tuple[str, str | None, tuple[Any, ...], tuple[Any, ...]]]:
    """Each one's id, value in `column`, dates and details. A value that many people share is kept once."""
    shared: dict[Any, Any] = {}
    found = select(employees.c.id, employees.c.extra if column else null(), *employees.c[_DATES + DETAILS])
    for employee_id, extra, *rest in _rows(connection, found.where(which)):
        values = tuple(map(shared.setdefault, rest, rest))
        yield employee_id, extra.get(column) if extra else None, values[: len(_DATES)], values[len(_DATES) :]


def _rows(connection: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Row[*tuple[Any, ...]]]:
    for batch in connection.execute(query).partitions(_BATCH):
        # Python would not exit before this thread has ended.
        from_thread.check_cancelled()
        yield from batch
        # Gives up the GIL. Otherwise another call waits 5 ms for it after each of its many system calls.
        time.sleep(0)


def _history(
    connection: Connection, which: ColumnElement[bool], column: str | None
) -> tuple[dict[str, date], dict[str, list[Edit]]]:
    """The day on which each person was created, and their edits since."""
    day = cache(date.fromisoformat)
    entries = select(changes.c.employee_id, func.substr(changes.c.made_at, 1, 10)).where(which)
    creation = changes.c.action == "created"
    created = {person: day(made_on) for person, made_on in _rows(connection, entries.where(creation))}
    edits = defaultdict(list)
    telling = touching(TRACKED) if column is None else touching(TRACKED) | touching_column(column)
    numbers = select(change_keys.c.number).where(telling)
    later = (
        entries.add_columns(changes.c.fields).where(changes.c.number.in_(numbers)).order_by(changes.c.number)
    )
    for person, made_on, fields in _rows(connection, later):
        edits[person].append(Edit(day(made_on), fields))
    return created, edits
