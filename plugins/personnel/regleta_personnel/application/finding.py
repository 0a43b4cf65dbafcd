"""Looking people up."""

import re
from dataclasses import replace

from regleta_personnel.application.counting import departments
from regleta_personnel.application.visit import Answer, Visit
from regleta_personnel.domain.employee import Status
from regleta_personnel.domain.errors import PersonnelError, quoted
from regleta_personnel.domain.search import Matches, Search, department_key
from regleta_personnel.domain.text import words
from regleta_personnel.domain.typos import may_be_mistyped

MOST_WORDS = 20

_CURSOR = re.compile(r"from-([0-9]{1,9})")
_DEPARTMENTS_NAMED = 50


async def get_employee(visit: Visit, employee_id: str) -> Answer:
    return visit.noted(visit.visible(await visit.employee(employee_id)))


async def search_employees(visit: Visit, asked: Search, cursor: str | None) -> Answer:
    visit.require([asked.sort], "sort by")
    if asked.hired_from and asked.hired_to and asked.hired_from > asked.hired_to:
        raise PersonnelError(f"hired_from, {asked.hired_from}, is after hired_to, {asked.hired_to}.")
    if len(asked.prefixes) > MOST_WORDS:
        raise PersonnelError(f"A query may have {MOST_WORDS} words.")
    search = replace(asked, sensitive=visit.trusted, offset=_offset(cursor))
    (page, total), note = await _find(visit, search)
    end = search.offset + len(page)
    answer = {
        "items": [visit.visible(person) for person in page],
        "total": total,
        "next": f"from-{end}" if end < total else None,
    }
    return visit.noted(answer, note, None if total or note else await _doubt_about_filters(visit, search))


async def _find(visit: Visit, search: Search) -> tuple[Matches, str | None]:
    nobody = Matches([], 0)
    if any(text and not words(text) for text in (search.query, search.title, search.location)):
        return nobody, None
    found, omitted = await _with_omitted(visit, search)
    # No guess at a typo if the status alone is in the way, or asking for a leaver would give a colleague.
    if found.total or omitted or not any(map(may_be_mistyped, words(search.query))):
        return found, omitted
    found, omitted = await _with_omitted(visit, replace(search, forgiving=True))
    if not found.total and not omitted:
        return nobody, None
    typo = "These match with a typo." if found.total else "A typo was allowed for."
    return found, " ".join(filter(None, ["Nobody matches the query as typed.", typo, omitted]))


async def _with_omitted(visit: Visit, search: Search) -> tuple[Matches, str | None]:
    """The matches, and a note of those whom the status keeps out, where they would be missed."""
    found = await visit.repository.search(search)
    # Whoever asks who joined last year may well mean those who have left since, too.
    about_hiring = search.status == "active" and (search.hired_from or search.hired_to)
    if search.status is None or (found.total and not about_hiring):
        return found, None
    other: Status = "inactive" if search.status == "active" else "active"
    _, omitted = await visit.repository.search(replace(search, status=other, offset=0, limit=0))
    if not omitted:
        return found, None
    who = "have left" if other == "inactive" else "still work here"
    told = f"People who {who} match too" if found.total else f"Only people who {who} match"
    return found, f'{told} ({omitted}). Pass status="all" to see them.'


async def _doubt_about_filters(visit: Visit, search: Search) -> str | None:
    if search.manager_id and not await visit.repository.get([search.manager_id]):
        return f"No employee has the id {quoted(search.manager_id)}. Search for the manager to find the id."
    if search.department is not None and (doubt := await _doubt_about_department(visit, search.department)):
        return doubt
    if asked := [name for name in ("title", "location") if getattr(search, name)]:
        return (
            f"A filter takes whole words, with no typo. See headcount by {' or '.join(asked)} for the values."
        )
    return None


async def _doubt_about_department(visit: Visit, department: str) -> str | None:
    known = [name for name, _ in await departments(visit)]
    if department_key(department) in map(department_key, known):
        return None
    named = ", ".join(map(quoted, known[:_DEPARTMENTS_NAMED])) or "none"
    more = f" and {len(known) - _DEPARTMENTS_NAMED} more" if len(known) > _DEPARTMENTS_NAMED else ""
    return f"No department is called {quoted(department)} today. Departments: {named}{more}."


def _offset(cursor: str | None) -> int:
    if not cursor:
        return 0
    if match := _CURSOR.fullmatch(cursor):
        return int(match[1])
    raise PersonnelError(
        f"{quoted(cursor)} is not a cursor. Pass the last answer's `next`, or none to start."
    )
