"""The rules of a change. An adapter applies them inside the transaction that saves it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal

from regleta_personnel.domain.employee import EXTRA_PREFIX, Employee, PersonnelError, UnknownEmployee, quoted

MAX_EXTRA_COLUMNS = 500

Values = Mapping[str, Any]
"""New values by field, where None clears one. `extra` holds only the columns that change."""
Lookup = Callable[[str], Employee | None]
Action = Literal["created", "updated", "deactivated", "erased"]


@dataclass(frozen=True)
class Author:
    agent: str
    at: datetime
    """With the local time zone, so that its date is today."""
    file: str | None = None
    """The name of the file, if the change is an import."""
    sees_planned_leaving: bool = field(default=True, compare=False)
    """Whether they may know of a leaving date that is still to come. The history does not keep it."""

    @property
    def today(self) -> date:
        return self.at.date()


@dataclass(frozen=True)
class Change:
    """One entry of the history."""

    employee_id: str
    action: Action
    author: Author
    fields: Mapping[str, tuple[str | None, str | None]]
    """Each changed field's old and new value. A creation lists none: later changes hold its values."""

    @classmethod
    def between(cls, old: Employee | None, new: Employee, author: Author) -> "Change":
        if old is None:
            return cls(new.id, "created", author, {})
        before, after = _texts(old, author.today), _texts(new, author.today)
        fields = {
            name: (before.get(name), after.get(name))
            for name in before | after
            if before.get(name) != after.get(name)
        }
        left = fields.get("status") == ("active", "inactive")
        return cls(new.id, "deactivated" if left else "updated", author, fields)

    def without_planned_leaving(self, left_on: date | None = None) -> "Change | None":
        """As a caller without the sensitive scope knows it, or None if that leaves nothing of it.

        It goes by the day of the change, or a plan that was withdrawn would show once its day had passed.
        `left_on` is the day on which the person did leave: the plan for that day is a secret no more.
        """
        fields, made_on = dict(self.fields), self.author.today.isoformat()
        days = fields.pop("left_on", (None, None))
        old, new = (day if day and day <= made_on else None for day in days)
        if left_on is not None and days[1] == left_on.isoformat():
            new = days[1]
        if old != new:
            fields["left_on"] = old, new
        return replace(self, fields=fields) if fields or self.action == "created" else None


def existing(employee_id: str, lookup: Lookup) -> Employee:
    if (person := lookup(employee_id)) is None:
        raise UnknownEmployee(employee_id)
    return person


def edited(person: Employee, author: Author, rule: Callable[[Employee], Employee]) -> Employee:
    """The rule gets the person as the author knows them, so neither its result nor its errors tell more.

    A planned leaving date that the author cannot see is kept, unless they give another or end the employment.
    """
    known = person if author.sees_planned_leaving else person.without_planned_leaving(author.today)
    new = rule(known)
    ended = new.left_on is not None or new.active_until < known.active_until
    return new if known is person or ended else replace(new, left_on=person.left_on)


def created(employee_id: str, values: Values, today: date, lookup: Lookup) -> Employee:
    if lookup(employee_id) is not None:
        raise PersonnelError(f"The id {quoted(employee_id)} is taken. Give another, or none for a new one.")
    return updated(Employee(employee_id), values, today, lookup)


def updated(person: Employee, values: Values, today: date, lookup: Lookup) -> Employee:
    """Only what changes is checked, so that a fault in imported data stops no other change."""
    extra = {header: text for header, text in {**person.extra, **values.get("extra", {})}.items() if text}
    if len(extra) > max(MAX_EXTRA_COLUMNS, len(person.extra)):
        raise PersonnelError(f"An employee may have {MAX_EXTRA_COLUMNS} extra columns.")
    new = replace(person, **{**values, "extra": extra})
    if values.get("stated_status") == "active":
        new = replace(new, left_on=None, stated_status=None)
    if new.left_on != person.left_on:
        # The date now decides, and with none the person is back.
        new = replace(new, stated_status=None)
    if (new.hired_on, new.left_on) != (person.hired_on, person.left_on):
        new = _with_checked_dates(person, new)
    if new.birth_date != person.birth_date and new.birth_date and new.birth_date > today:
        raise PersonnelError("A birth date cannot be in the future.")
    if new.manager_id != person.manager_id and new.manager_id is not None:
        _check_manager(new.id, new.manager_id, today, lookup)
    return new


def deactivated(person: Employee, left_on: date | None, today: date) -> Employee:
    """At once, or after `left_on` if that is to come. With no date, a former employee stays as they are."""
    if left_on is None and person.has_left(today):
        return person
    if left_on is None and person.is_yet_to_start(today):
        # They never started, so there is no last day.
        return replace(person, left_on=None, stated_status="inactive")
    left_on = left_on or today
    _check_order(person.hired_on, left_on)
    return replace(person, left_on=left_on, stated_status="inactive" if left_on <= today else None)


def unknown_manager(manager_id: str) -> PersonnelError:
    return PersonnelError(f"No employee has the id {quoted(manager_id)}, so it cannot be a manager_id.")


def _with_checked_dates(old: Employee, new: Employee) -> Employee:
    if new.left_on is not None and new.left_on != old.left_on:
        _check_order(new.hired_on, new.left_on)
    rehired = new.hired_on is not None and new.left_on is not None and new.hired_on > new.left_on
    return replace(new, stated_status=None) if rehired else new


def _check_order(hired_on: date | None, left_on: date) -> None:
    if hired_on is not None and left_on < hired_on:
        raise PersonnelError(f"The leaving date, {left_on}, is before the hire date, {hired_on}.")


def _check_manager(employee_id: str, manager_id: str, today: date, lookup: Lookup) -> None:
    if manager_id == employee_id:
        raise PersonnelError("Nobody can be their own manager: that is a cycle.")
    manager = lookup(manager_id)
    if manager is None:
        raise unknown_manager(manager_id)
    if manager.has_left(today):
        raise PersonnelError(f"The employee {quoted(manager_id)} has left, and cannot be a manager.")
    passed = {manager_id}
    above: Employee | None = manager
    while above is not None and above.manager_id is not None and above.manager_id not in passed:
        if above.manager_id == employee_id:
            raise PersonnelError(
                f"That would make a cycle: {quoted(manager_id)} already works under {quoted(employee_id)}."
            )
        passed.add(above.manager_id)
        above = lookup(above.manager_id)


def _texts(person: Employee, today: date) -> dict[str, str]:
    values = {name: getattr(person, name) for name in Employee.__dataclass_fields__}
    extra = {EXTRA_PREFIX + header: text for header, text in values.pop("extra").items()}
    del values["stated_status"]
    # A later hire date is no deactivation, and calling off a hire is one.
    values["status"] = "inactive" if person.has_left(today) else "active"
    return {name: str(value) for name, value in values.items() if value is not None} | extra
