"""What held of a person on each day, worked out from their latest data and their recorded changes.

A change to a department, a title or a salary holds from the day on which it was recorded. Hire and leaving
dates speak for themselves, so a change to them is a correction, unless it brings the person back.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from regleta_personnel.domain.employee import EXTRA_PREFIX, Employee, Status

_DAY = timedelta(days=1)
_PLACE = ("department", "title", "location", "manager_id")
_PAY = ("salary", "currency", "pay_period")
DETAILS = (*_PLACE, *_PAY, "birth_date")
"""What a record copies from an employee, in the order of its own fields."""
_READERS: Mapping[str, Callable[[str], Any]] = {
    **dict.fromkeys((*_PLACE, *_PAY), str),
    "salary": float,
    "hired_on": date.fromisoformat,
    "left_on": date.fromisoformat,
}
"""The history keeps every value as text."""
TRACKED = (*_READERS, "status")
"""An edit of none of these fields, nor of the view's column, tells nothing of a record."""
_VERSIONED = attrgetter(*_PLACE, *_PAY, "extra")
_LEFT, _CAME_BACK = ("active", "inactive"), ("inactive", "active")

Unit = tuple[str | None, str | None]
"""Of a salary: its currency and its pay period."""


class View(NamedTuple):
    """What, besides the data, decides a staff's records."""

    today: date
    sensitive: bool = False
    """Without it, a leaving date that is still to come does not exist."""
    column: str | None = None
    """The one extra column that is needed."""


class Edit(NamedTuple):
    """An entry of one person's history."""

    day: date
    fields: Mapping[str, Sequence[str | None]]


@dataclass(slots=True)
class Record:
    """A person from `since` to `until`. On every day, exactly one of a person's records holds.

    Records are shared between calls and never changed. Freezing them would triple the time to build them.
    """

    id: str
    since: date
    until: date
    start: date
    """With `end`, the spell of employment. `date.min` is a date that is unknown, `date.max` none."""
    end: date
    hired_on: date | None
    left_on: date | None
    recorded_from: date
    """When the history begins. Before that, the record has the earliest values that are known."""
    department: str | None
    title: str | None
    location: str | None
    manager_id: str | None
    salary: float | None
    currency: str | None
    pay_period: str | None
    birth_date: date | None
    extra: str | None


class _Spell(NamedTuple):
    start: date
    end: date
    hired_on: date | None
    left_on: date | None
    back_on: date | None = None
    """The day on which they were brought back after it, if that came with no new hire date."""


class _Step(NamedTuple):
    day: date
    status: tuple[str | None, ...]
    old: Employee
    new: Employee


class Unedited:
    """`records_of` for those with no edit and no planned leaving. Most are, and this builds no `Employee`."""

    def __init__(self, today: date) -> None:
        @cache
        def spell(hired_on: date | None, left_on: date | None, status: Status | None) -> tuple[Any, ...]:
            return _latest_spell(
                Employee("", hired_on=hired_on, left_on=left_on, stated_status=status), today
            )[:4]

        self._spell = spell

    def record(
        self,
        employee_id: str,
        created_on: date,
        dates: Sequence[Any],
        details: Sequence[Any],
        extra: str | None,
    ) -> Record:
        fields: tuple[Any, ...] = (*self._spell(*dates), created_on, *details, extra)
        return Record(employee_id, date.min, date.max, *fields)


def records_without_history(people: Iterable[Employee], view: View) -> list[Record]:
    return [record for person in people for record in records_of(person, view)]


def records_of(
    person: Employee, view: View, created_on: date = date.max, edits: Sequence[Edit] = ()
) -> list[Record]:
    """`edits` come oldest first."""
    if not view.sensitive:
        person = person.without_planned_leaving(view.today)
    if not edits:
        spell = _latest_spell(person, view.today)
        return [_record(person, spell, date.min, date.max, created_on, view.column)]
    steps = _steps(person, edits, view)
    ended = _ended_spells(steps, view)
    spells = [*ended, _latest_spell(person, view.today, ended, steps)]
    # From today on the latest data decides, as it does in every other tool.
    spell_days = _spans([date.min, *(min(spell.end + _DAY, view.today) for spell in ended)])
    versions = _versions(steps, created_on, view.column)
    version_days = _spans([day for day, _ in versions])
    records: list[Record] = []
    for spell, (first, last) in zip(spells, spell_days, strict=True):
        for (_, version), (since, until) in zip(versions, version_days, strict=True):
            if (since := max(first, since)) <= (until := min(last, until)):
                records.append(_record(version, spell, since, until, created_on, view.column))
    return records


def _record(
    person: Employee, spell: _Spell, since: date, until: date, recorded_from: date, column: str | None
) -> Record:
    return Record(
        person.id,
        since,
        until,
        spell.start,
        spell.end,
        spell.hired_on,
        spell.left_on,
        recorded_from,
        person.department,
        person.title,
        person.location,
        person.manager_id,
        person.salary,
        person.currency,
        person.pay_period,
        person.birth_date,
        None if column is None else person.extra.get(column),
    )


def _spans(starts: Sequence[date]) -> list[tuple[date, date]]:
    """Each lasts until the next begins, which may leave it no day."""
    return list(zip(starts, [*(start - _DAY for start in starts[1:]), date.max], strict=True))


def _steps(person: Employee, edits: Sequence[Edit], view: View) -> list[_Step]:
    """Undoes the edits one by one. Authors' time zones differ, so no day may be after a later edit's."""
    steps, day = [], view.today
    column = None if view.column is None else EXTRA_PREFIX + view.column
    for edit in reversed(edits):
        undone: dict[str, Any] = {}
        for name, (old, _) in edit.fields.items():
            if name in _READERS:
                undone[name] = None if old is None else _READERS[name](old)
            elif name == column:
                undone["extra"] = {view.column: old}
        if (planned := undone.get("left_on")) and planned > edit.day:
            # Replaced before its day, it never happened, unless a rehire after it took its place.
            rehired = "hired_on" in undone and person.hired_on and person.hired_on > planned
            undone["left_on"] = planned if rehired else None
        day, before = min(day, edit.day), replace(person, **undone)
        steps.append(_Step(day, tuple(edit.fields.get("status", ())), before, person))
        person = before
    return steps[::-1]


def _versions(steps: Sequence[_Step], created_on: date, column: str | None) -> list[tuple[date, Employee]]:
    """Each with its first day. The first stands for the time before the history."""
    held = [steps[0].old, *(step.new for step in steps)]
    filled: dict[str, Any] = {}
    oldest = held[0]
    empty = [name for name in _PLACE if getattr(oldest, name) is None]
    # A field that a later file filled in is unknown before the history, not known to have been empty.
    for person in reversed(held):
        filled |= {name: value for name in empty if (value := getattr(person, name)) is not None}
        if oldest.salary is None and person.salary is not None:
            filled |= {name: getattr(person, name) for name in _PAY}
        if column is not None and person.extra.get(column):
            filled["extra"] = person.extra
    versions = [(date.min, replace(oldest, **filled) if filled else oldest)]
    days = [min(created_on, steps[0].day), *(step.day for step in steps)]
    for day, person in zip(days, held, strict=True):
        if _VERSIONED(person) != _VERSIONED(versions[-1][1]):
            versions.append((day, person))
    return versions


def _ended_spells(steps: Iterable[_Step], view: View) -> list[_Spell]:
    """Those before the latest, oldest first."""
    ended: list[_Spell] = []
    leaver = told_on = None
    for step in steps:
        if step.old.left_on and not (ended and step.old.left_on <= ended[-1].end):
            leaver = step.old
        if leaver and (spell := _spell_ended_by(step, leaver, told_on, ended)):
            leaver = None
            if view.sensitive or spell.end <= view.today:
                ended.append(spell)
        else:
            while ended and _takes_back(step, ended[-1]):
                ended.pop()
        if step.new.left_on and step.new.left_on != step.old.left_on:
            told_on = step.day
    return ended


def _spell_ended_by(
    step: _Step, leaver: Employee, told_on: date | None, ended: Sequence[_Spell]
) -> _Spell | None:
    """`leaver` is the person as they last were with a leaving date, which was recorded on `told_on`."""
    hired_on, left_on, new = leaver.hired_on, leaver.left_on or date.max, step.new
    if hired_on and hired_on > left_on:
        # One row told of a rehire, with no start for the spell before. The leaving outlives that row.
        replaced = new.left_on is None or new.left_on >= hired_on
        return _Spell(date.max, left_on, None, left_on) if replaced else None
    spell = _Spell(_start(hired_on, ended), left_on, hired_on, left_on)
    if new.hired_on and new.hired_on > left_on:
        return spell
    came_back = step.status == _CAME_BACK and step.old.left_on == left_on and new.left_on in (None, left_on)
    # A leaving that is undone on the day that it was recorded, or before a day was missed, was a mistake.
    if came_back and told_on != step.day and left_on < step.day - _DAY:
        return spell._replace(back_on=step.day)
    return None


def _takes_back(step: _Step, spell: _Spell) -> bool:
    """Whether it says that the return after `spell` never happened."""
    new = step.new
    if new.hired_on and new.hired_on > spell.end:
        return False
    left_again = step.status == _LEFT or new.left_on != step.old.left_on
    return spell.back_on is None or (left_again and new.left_on is not None and new.left_on < spell.back_on)


def _start(hired_on: date | None, ended: Sequence[_Spell]) -> date:
    if ended and ended[-1].back_on and not (hired_on and hired_on > ended[-1].end):
        return ended[-1].back_on
    return hired_on or date.min


def _latest_spell(
    person: Employee, today: date, ended: Sequence[_Spell] = (), steps: Iterable[_Step] = ()
) -> _Spell:
    """The days of `Employee.employed_on`."""
    start, end = _start(person.hired_on, ended), person.active_until
    if person.stated_status == "inactive":
        if person.left_on is not None:
            end = min(person.left_on, today - _DAY)
        elif start > max((step.day for step in steps if step.status == _LEFT), default=today):
            start = date.max  # The hire was called off.
    return _Spell(start, end, person.hired_on, person.left_on)
