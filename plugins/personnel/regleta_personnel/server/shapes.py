"""The shapes of the tools' answers, from which their output schemas are made."""

from datetime import date
from typing import NotRequired

from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from regleta_personnel.domain.employee import Status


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
