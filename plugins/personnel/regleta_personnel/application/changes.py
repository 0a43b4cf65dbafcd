"""The use cases that change the staff, with the checks that need no transaction."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from regleta_personnel.application.access import SENSITIVE_SCOPE, Access, Answer
from regleta_personnel.domain import editing
from regleta_personnel.domain.editing import Author, Values
from regleta_personnel.domain.employee import Employee, PersonnelError, quoted
from regleta_personnel.domain.pay import currency_of

_NOT_TEXT = ("Cc", "Cs")
_PLAN_HIDDEN = f"The leaving date is saved. Until its day, other answers show it only with {SENSITIVE_SCOPE}."
_PLANS_KEPT = (
    f"Any leaving date that is still to come was kept: to remove one needs the scope {SENSITIVE_SCOPE}."
)


async def create_employee(access: Access, employee_id: str | None, given: Mapping[str, Any]) -> Answer:
    values = _values(access, given, cleared=())
    employee_id = None if employee_id is None else _text("id", employee_id)
    return access.about(await access.repository.create(employee_id, values, _author(access)))


async def update_employee(
    access: Access,
    employee_id: str,
    given: Mapping[str, Any],
    cleared: Collection[str],
    *,
    may_deactivate: bool,
) -> Answer:
    values = _values(access, given, cleared)
    if not values:
        raise PersonnelError("There is nothing to change. Give a field a value, or name it in `clear`.")
    if values.get("stated_status") and values.get("left_on"):
        raise PersonnelError("Give status or left_on, not both: a leaving date decides the status.")
    dates = {key: values[key] for key in values.keys() & {"hired_on", "left_on"}}
    if dates and not may_deactivate and _ends_sooner(await access.employee(employee_id), dates, access):
        raise PersonnelError("This agent's policy does not let it end an employment with an update.")
    person = await access.repository.update(employee_id.strip(), values, _author(access))
    # Said whether or not there is such a date.
    is_limited = not access.has_sensitive_scope and ("left_on" in cleared or "stated_status" in values)
    return _answer(access, person, values.get("left_on"), _PLANS_KEPT if is_limited else None)


async def deactivate_employee(
    access: Access, employee_id: str, left_on: date | None, *, may_update: bool
) -> Answer:
    is_to_come = left_on is not None and left_on > access.today
    if is_to_come and not may_update and (await access.employee(employee_id)).has_left(access.today):
        raise PersonnelError("They have left, and this agent's policy does not let it bring them back.")
    person = await access.repository.deactivate(employee_id.strip(), left_on, _author(access))
    still_here = person.status(access.today) == "active"
    return _answer(access, person, left_on, f"They stay active until {left_on}." if still_here else None)


def _author(access: Access) -> Author:
    return replace(access.author, sees_planned_leaving=access.has_sensitive_scope)


def _answer(access: Access, person: Employee, left_on: date | None, note: str | None) -> Answer:
    """A leaving date that the caller has just given is no secret from them."""
    if access.has_sensitive_scope or left_on is None or left_on <= access.today:
        return access.about(person, note)
    return access.about(person, note, _PLAN_HIDDEN) | {"left_on": left_on}


def _ends_sooner(person: Employee, dates: Values, access: Access) -> bool:
    today = access.today
    old = person if access.has_sensitive_scope else person.without_planned_leaving(today)
    new = editing.updated(old, dates, today, lambda _: None)
    return new.active_until < old.active_until or (old.status(today), new.status(today)) == (
        "active",
        "inactive",
    )


def _values(access: Access, given: Mapping[str, Any], cleared: Collection[str]) -> Values:
    # Models that must fill every argument send null for those that they do not mean.
    values = {name: value for name, value in given.items() if value not in (None, {})}
    access.require([*values, *cleared], "change")
    if both := sorted(values.keys() & cleared):
        raise PersonnelError(f"{' and '.join(both)} cannot be both set and cleared.")
    texts = {name: _text(name, value) for name, value in values.items() if isinstance(value, str)}
    if "currency" in texts:
        texts["currency"] = _currency(texts["currency"])
    if "extra" in values:
        values["extra"] = {
            _text("a header of extra", header): text.strip() and _text("a value of extra", text)
            for header, text in values["extra"].items()
        }
    return values | texts | dict.fromkeys(cleared)


def _currency(text: str) -> str:
    if (currency := currency_of(text)) is None:
        raise PersonnelError(f"{quoted(text)} is no currency. Give a code, such as EUR.")
    return currency


def _text(name: str, text: str) -> str:
    text = " ".join(text.split())
    if not text:
        raise PersonnelError(f"{quoted(name)} is blank. Leave it out, or name it in an update's `clear`.")
    if any(unicodedata.category(character) in _NOT_TEXT for character in text):
        raise PersonnelError(f"{quoted(name)} has a control character.")
    return text
