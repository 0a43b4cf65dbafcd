"""The tools that change the staff."""

from dataclasses import dataclass
from typing import Annotated, Literal, cast

from pydantic import Field

from regleta_personnel.application import changing
from regleta_personnel.application.visit import SENSITIVE_SCOPE
from regleta_personnel.server.arguments import Day, Id, Text
from regleta_personnel.server.desk import Desk
from regleta_personnel.server.shapes import EmployeeAnswer

_SCOPED = f"Needs the scope {SENSITIVE_SCOPE}"

Salary = Annotated[float | None, Field(ge=0, allow_inf_nan=False, description=_SCOPED)]
BirthDate = Annotated[Day | None, Field(description=_SCOPED)]
Extra = Annotated[
    dict[Text, Annotated[str, Field(max_length=10_000, coerce_numbers_to_str=True)]] | None,
    Field(description=f"Other columns, by header; an empty text removes one. {_SCOPED}"),
]
Clearable = Literal[
    "email", "phone", "title", "department", "manager_id", "location",
    "hired_on", "left_on", "salary", "birth_date",
]  # fmt: skip


@dataclass(frozen=True)
class Writing:
    desk: Desk

    async def create_employee(
        self,
        *,
        name: Text,
        id: Annotated[Text | None, Field(description="By default, the next free number")] = None,
        email: Text | None = None,
        phone: Text | None = None,
        title: Text | None = None,
        department: Text | None = None,
        manager_id: Text | None = None,
        location: Text | None = None,
        hired_on: Annotated[Day | None, Field(description="Without it, they count on every past day")] = None,
        salary: Salary = None,
        birth_date: BirthDate = None,
        extra: Extra = None,
    ) -> EmployeeAnswer:
        """Add an employee. Search first, since two people may have one name and nobody can be deleted."""
        given = {
            "name": name,
            "email": email,
            "phone": phone,
            "title": title,
            "department": department,
            "manager_id": manager_id,
            "location": location,
            "hired_on": hired_on,
            "salary": salary,
            "birth_date": birth_date,
            "extra": extra,
        }
        async with self.desk.visit() as visit:
            return cast(EmployeeAnswer, await changing.create_employee(visit, id, given))

    async def update_employee(
        self,
        *,
        id: Id,
        name: Text | None = None,
        email: Text | None = None,
        phone: Text | None = None,
        title: Text | None = None,
        department: Text | None = None,
        manager_id: Text | None = None,
        location: Text | None = None,
        hired_on: Day | None = None,
        left_on: Day | None = None,
        status: Annotated[Literal["active"] | None, Field(description="Brings back someone who left")] = None,
        salary: Salary = None,
        birth_date: BirthDate = None,
        extra: Extra = None,
        clear: Annotated[list[Clearable] | None, Field(description="The fields to empty")] = None,
    ) -> EmployeeAnswer:
        """Change an employee. A field that is left out, or null, stays as it is."""
        given = {
            "name": name,
            "email": email,
            "phone": phone,
            "title": title,
            "department": department,
            "manager_id": manager_id,
            "location": location,
            "hired_on": hired_on,
            "left_on": left_on,
            "stated_status": status,
            "salary": salary,
            "birth_date": birth_date,
            "extra": extra,
        }
        async with self.desk.visit() as visit:
            may_deactivate = not self.desk.forbids("deactivate_employee")
            answer = await changing.update_employee(
                visit, id, given, clear or (), may_deactivate=may_deactivate
            )
            return cast(EmployeeAnswer, answer)

    async def deactivate_employee(
        self,
        id: Id,
        left_on: Annotated[Day | None, Field(description="Their last day; by default, today")] = None,
    ) -> EmployeeAnswer:
        """Record that an employee has left. They are kept, as inactive."""
        async with self.desk.visit() as visit:
            may_update = not self.desk.forbids("update_employee")
            answer = await changing.deactivate_employee(visit, id, left_on, may_update=may_update)
            return cast(EmployeeAnswer, answer)
