"""Looking people up. What a caller may see is decided here, and nowhere else."""

import re
from collections.abc import Container
from dataclasses import dataclass
from datetime import date
from typing import Any

from regleta_personnel.application.ports import EmployeeRepository
from regleta_personnel.domain.employee import Employee, Status
from regleta_personnel.domain.errors import PersonnelError, UnknownEmployee, quoted
from regleta_personnel.domain.search import Matches, Search, department_key

SENSITIVE_SCOPE = "personnel:sensitive"

_CURSOR = re.compile(r"from-([0-9]{1,9})")
_DEPARTMENTS_NAMED = 50


@dataclass(frozen=True)
class Directory:
    """The staff as one caller sees it today."""

    repository: EmployeeRepository
    scopes: Container[str]
    today: date

    async def get(self, employee_id: str) -> dict[str, Any]:
        person = await self.repository.get(employee_id.strip())
        if person is None:
            problem = f"No employee has the id {quoted(employee_id)}. Search by name to find the id."
            raise UnknownEmployee(self._with_notice(problem))
        return self._visible(person) | self._note()

    async def search(
        self, *, query: str, department: str, status: Status | None, limit: int, cursor: str
    ) -> dict[str, Any]:
        search = Search(
            today=self.today,
            query=query.strip(),
            department=department.strip() or None,
            status=status,
            sensitive=SENSITIVE_SCOPE in self.scopes,
            offset=_offset(cursor),
            limit=limit,
        )
        only_punctuation = search.query and not search.prefixes
        page, total = Matches([], 0) if only_punctuation else await self.repository.search(search)
        end = search.offset + len(page)
        hint = await self._department_hint(search.department) if search.department and not total else None
        return {
            "items": [self._visible(person) for person in page],
            "total": total,
            "next": f"from-{end}" if end < total else None,
        } | self._note(hint)

    def _visible(self, person: Employee) -> dict[str, Any]:
        public = {
            "id": person.id,
            "name": person.name,
            "email": person.email,
            "phone": person.phone,
            "title": person.title,
            "department": person.department,
            "manager_id": person.manager_id,
            "location": person.location,
            "hired_on": person.hired_on,
            "left_on": person.left_on,
            "status": person.status(self.today),
        }
        if SENSITIVE_SCOPE not in self.scopes:
            return public
        return public | {"salary": person.salary, "birth_date": person.birth_date, "extra": {**person.extra}}

    async def _department_hint(self, department: str) -> str | None:
        known = await self.repository.departments()
        if department_key(department) in map(department_key, known):
            return None
        named = ", ".join(map(quoted, known[:_DEPARTMENTS_NAMED])) or "none"
        more = f" and {len(known) - _DEPARTMENTS_NAMED} more" if len(known) > _DEPARTMENTS_NAMED else ""
        return f"No department is called {quoted(department)}. Departments: {named}{more}."

    def _note(self, hint: str | None = None) -> dict[str, str]:
        note = self._with_notice(hint)
        return {"note": note} if note else {}

    def _with_notice(self, text: str | None) -> str:
        return " ".join(filter(None, [text, self.repository.notice]))


def _offset(cursor: str) -> int:
    if not cursor:
        return 0
    if match := _CURSOR.fullmatch(cursor):
        return int(match[1])
    raise PersonnelError(
        f"{quoted(cursor)} is not a cursor. Pass the last answer's `next`, or none to start."
    )
