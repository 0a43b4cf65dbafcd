"""One caller's visit to the staff. What they may see is decided here, and nowhere else."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from regleta_personnel.application.ports import EmployeeRepository
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import PUBLIC_FIELDS, SENSITIVE_FIELDS, Employee
from regleta_personnel.domain.errors import PersonnelError, UnknownEmployee

SENSITIVE_SCOPE = "personnel:sensitive"

Answer = dict[str, Any]


@dataclass(frozen=True)
class Visit:
    repository: EmployeeRepository
    author: Author
    scopes: Container[str]

    @property
    def today(self) -> date:
        return self.author.today

    @property
    def trusted(self) -> bool:
        """Whether the caller may use the sensitive fields."""
        return SENSITIVE_SCOPE in self.scopes

    def require(self, fields: Iterable[str | None], use: str) -> None:
        """Called before any data is read, so that a refusal tells nothing of it."""
        if not self.trusted and (refused := [name for name in fields if name in SENSITIVE_FIELDS]):
            raise PersonnelError(f"To {use} {' or '.join(refused)} needs the scope {SENSITIVE_SCOPE}.")

    def public(self, person: Employee) -> Answer:
        return {name: getattr(person, name) for name in PUBLIC_FIELDS} | {"status": person.status(self.today)}

    def visible(self, person: Employee) -> Answer:
        shown = self.public(person)
        if self.trusted:
            shown |= {"salary": person.salary, "birth_date": person.birth_date, "extra": {**person.extra}}
        return shown

    def noted(self, answer: Answer, *notes: str | None) -> Answer:
        note = " ".join(filter(None, [*notes, self.repository.notice]))
        return answer | {"note": note} if note else answer

    async def employee(self, employee_id: str) -> Employee:
        employee_id = employee_id.strip()
        if (person := (await self.repository.get([employee_id])).get(employee_id)) is None:
            raise UnknownEmployee(employee_id)
        return person
