"""How many people there are, and in which groups."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date

from regleta_personnel.application.visit import SENSITIVE_SCOPE, Answer, Visit
from regleta_personnel.domain.employee import EXTRA_PREFIX
from regleta_personnel.domain.errors import PersonnelError, quoted
from regleta_personnel.domain.headcount import Count, ExtraColumn, GroupField, Headcount, Value
from regleta_personnel.domain.search import department_key

MOST_GROUPS = 1_000
PUBLIC_GROUPINGS: Mapping[str, GroupField] = {
    "department": "department",
    "title": "title",
    "location": "location",
    "manager_id": "manager_id",
    "hire_year": "hired_on",
}
_SENSITIVE_GROUPINGS: Mapping[str, GroupField] = {"salary": "salary", "birth_year": "birth_date"}


async def headcount(visit: Visit, by: str | None, on: date | None) -> Answer:
    asked = Headcount(on=on or visit.today, today=visit.today, by=_grouping(visit, by) if by else None)
    count = await visit.repository.count(asked)
    groups = await asyncio.to_thread(_groups, count.by_value, asked.by) if asked.by else []
    answer = {
        "total": sum(count.by_value.values()),
        "groups": [{"value": value, "count": people} for value, people in groups[:MOST_GROUPS]],
        "on": asked.on,
    }
    return visit.noted(answer, _cut(len(groups), "largest groups"), *_doubts(count, asked))


async def list_departments(visit: Visit) -> Answer:
    found = await departments(visit)
    items = [{"name": name, "headcount": people} for name, people in found[:MOST_GROUPS]]
    return visit.noted({"items": items, "total": len(found)}, _cut(len(found), "first departments"))


async def departments(visit: Visit) -> list[tuple[str, int]]:
    """Those where someone works today, by name, each with its headcount."""
    count = await visit.repository.count(Headcount(on=visit.today, today=visit.today, by="department"))
    groups = await asyncio.to_thread(_groups, count.by_value, "department")
    named = [(name, people) for name, people in groups if isinstance(name, str)]
    return sorted(named, key=lambda department: department_key(department[0]))


def _grouping(visit: Visit, by: str) -> GroupField | ExtraColumn:
    if field := PUBLIC_GROUPINGS.get(by):
        return field
    choices = ", ".join(PUBLIC_GROUPINGS)
    # The same words for any other name, so that none can be tried to learn which columns exist.
    if not visit.trusted:
        raise PersonnelError(f"Group by one of: {choices}. Anything else needs the scope {SENSITIVE_SCOPE}.")
    if by.startswith(EXTRA_PREFIX):
        return ExtraColumn(by.removeprefix(EXTRA_PREFIX))
    if field := _SENSITIVE_GROUPINGS.get(by):
        return field
    raise PersonnelError(
        f"Cannot group by {quoted(by)}. Use one of: {choices}, {', '.join(_SENSITIVE_GROUPINGS)}, "
        f"or {EXTRA_PREFIX}COLUMN."
    )


def _groups(by_value: Mapping[Value, int], by: GroupField | ExtraColumn) -> list[tuple[Value, int]]:
    """The largest first. Spellings that differ in case or accents are one group, named by the commonest."""
    spellings: dict[Value, Counter[Value]] = defaultdict(Counter)
    for stored, people in sorted(by_value.items(), key=lambda item: str(item[0])):
        value = stored.year if isinstance(stored, date) else stored
        key = department_key(value) if isinstance(value, str) and by != "manager_id" else value
        spellings[key][value] += people
    groups = [(each.most_common(1)[0][0], each.total()) for each in spellings.values()]
    return sorted(groups, key=lambda group: -group[1])


def _doubts(count: Count, asked: Headcount) -> list[str]:
    notes = []
    if isinstance(asked.by, ExtraColumn) and not any(count.by_value):
        notes.append(f"Nobody has a value in {quoted(asked.by.header)}. get_employee shows the columns.")
    if asked.on < asked.today:
        if count.without_hire_date:
            notes.append(f"Counted although their hire date is unknown: {count.without_hire_date}.")
        if count.without_leaving_date:
            notes.append(f"Not counted, as they left on an unknown date: {count.without_leaving_date}.")
        if asked.by not in (None, "hired_on", "birth_date"):
            notes.append("People are grouped by their latest data, not by what it was on that day.")
    return notes


def _cut(found: int, what: str) -> str | None:
    return f"These are the {MOST_GROUPS:,} {what} of {found:,}." if found > MOST_GROUPS else None
