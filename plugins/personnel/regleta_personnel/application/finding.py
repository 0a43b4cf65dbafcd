"""Looking people up."""

import re
from dataclasses import replace

from regleta_personnel.application.counting import departments
from regleta_personnel.application.visit import Answer, Visit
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
    return visit.noted(answer, note, None if total else await _doubt_about_filters(visit, search))


async def _find(visit: Visit, search: Search) -> tuple[Matches, str | None]:
    nobody = Matches([], 0)
    if any(text and not words(text) for text in (search.query, search.title, search.location)):
        return nobody, None
    found = await visit.repository.search(search)
    if found.total or not search.query:
        return found, None
    # Before any guess at a typo, or asking for someone who has left would give a colleague.
    if search.status == "active":
        gone = await visit.repository.search(replace(search, status=None, offset=0, limit=1))
        if gone.total:
            return nobody, f'Only people who have left match ({gone.total}). Pass status="all" to see them.'
    if not any(map(may_be_mistyped, words(search.query))):
        return nobody, None
    found = await visit.repository.search(replace(search, forgiving=True))
    return found, "Nobody matches the query as typed. These match with a typo." if found.total else None


async def _doubt_about_filters(visit: Visit, search: Search) -> str | None:
    if search.manager_id and not await visit.repository.get([search.manager_id]):
        return f"No employee has the id {quoted(search.manager_id)}. Search for the manager to find the id."
    if search.department is None:
        return None
    known = [name for name, _ in await departments(visit)]
    if department_key(search.department) in map(department_key, known):
        return None
    named = ", ".join(map(quoted, known[:_DEPARTMENTS_NAMED])) or "none"
    more = f" and {len(known) - _DEPARTMENTS_NAMED} more" if len(known) > _DEPARTMENTS_NAMED else ""
    return f"No department is called {quoted(search.department)} today. Departments: {named}{more}."


def _offset(cursor: str | None) -> int:
    if not cursor:
        return 0
    if match := _CURSOR.fullmatch(cursor):
        return int(match[1])
    raise PersonnelError(
        f"{quoted(cursor)} is not a cursor. Pass the last answer's `next`, or none to start."
    )
