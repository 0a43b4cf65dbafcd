"""The types of the tools' arguments and answers, from which the SDK makes their schemas."""

from datetime import date
from typing import Annotated, Any, NotRequired

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from regleta_personnel.domain.employee import Status


def _refuse_numbers(value: Any) -> Any:
    # Pydantic would read 0 or "86400" as seconds since 1970.
    if not isinstance(value, str) or "-" not in value[1:]:
        raise ValueError("write a date like 2024-12-31")
    return value


# Models often send an id, or a department's code, as a number.
Text = Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)]
Id = Annotated[Text, Field(description="The employee's id")]
Day = Annotated[date, BeforeValidator(_refuse_numbers)]


class Employee(TypedDict):
    id: str
    name: str | None
    email: str | None
    phone: str | None
    title: str | None
    department: str | None
    manager_id: str | None
    location: str | None
    hired_on: date | None
    left_on: date | None
    status: Status
    salary: NotRequired[float | None]
    birth_date: NotRequired[date | None]
    extra: NotRequired[dict[str, str]]


class EmployeeAnswer(Employee):
    note: NotRequired[str]


class SearchAnswer(TypedDict):
    items: list[Employee]
    total: int
    next: str | None
    note: NotRequired[str]


class Department(TypedDict):
    name: str
    headcount: int


class DepartmentsAnswer(TypedDict):
    items: list[Department]
    total: int
    note: NotRequired[str]


class Group(TypedDict):
    value: str | int | float | None
    count: int


class HeadcountAnswer(TypedDict):
    total: int
    groups: list[Group]
    on: date
    note: NotRequired[str]


class Brief(TypedDict):
    id: str
    name: str | None
    title: str | None
    department: str | None
    manager_id: str | None
    status: Status


class Branch(Brief):
    direct_reports: int
    reports: list["Branch"]


class ChartAnswer(TypedDict):
    roots: list[Branch]
    managers: list[Brief]
    note: NotRequired[str]
