"""The types of the tools' arguments and answers, from which the SDK makes their schemas."""

from datetime import date
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from regleta_personnel.application.access import SENSITIVE_SCOPE
from regleta_personnel.application.chart import MAX_LEVELS
from regleta_personnel.domain.employee import PayPeriod, Status


def _refuse_numbers(value: Any) -> Any:
    # Pydantic would read 0 or "86400" as seconds since 1970.
    if not isinstance(value, str) or "-" not in value[1:]:
        raise ValueError("write a date like 2024-12-31")
    return value


# Models often send an id, or a department's code, as a number.
Text = Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)]
Id = Annotated[Text, Field(description="The employee's id")]
Day = Annotated[date, BeforeValidator(_refuse_numbers)]


Query = Annotated[
    Text | None,
    Field(description="Words from a name or id, or any email, phone, title, department or location"),
]
Sort = Literal[
    "name", "-name", "hired_on", "-hired_on", "left_on", "-left_on",
    "salary", "-salary", "birth_date", "-birth_date",
]  # fmt: skip
Fields = Annotated[
    list[Text] | None,
    Field(max_length=100, description="Give only these, such as name, email or extra.COLUMN"),
]
Depth = Annotated[
    int | None,
    Field(ge=0, le=MAX_LEVELS, description="Levels of reports; 1 is direct reports only"),
]

_SCOPED = f"Needs the scope {SENSITIVE_SCOPE}"

Salary = Annotated[float | None, Field(ge=0, allow_inf_nan=False, description=_SCOPED)]
Currency = Annotated[Text | None, Field(description="The salary's, such as EUR")]
BirthDate = Annotated[Day | None, Field(description=_SCOPED)]
Extra = Annotated[
    dict[Text, Annotated[str, Field(max_length=10_000, coerce_numbers_to_str=True)]] | None,
    Field(description=f"Other columns, by header; an empty text removes one. {_SCOPED}"),
]
Clearable = Literal[
    "email", "phone", "title", "department", "manager_id", "location",
    "hired_on", "left_on", "salary", "currency", "pay_period", "birth_date",
]  # fmt: skip


class Employee(TypedDict):
    id: str
    name: NotRequired[str | None]
    email: NotRequired[str | None]
    phone: NotRequired[str | None]
    title: NotRequired[str | None]
    department: NotRequired[str | None]
    manager_id: NotRequired[str | None]
    location: NotRequired[str | None]
    hired_on: NotRequired[date | None]
    left_on: NotRequired[date | None]
    status: NotRequired[Status]
    salary: NotRequired[float | None]
    currency: NotRequired[str | None]
    pay_period: NotRequired[PayPeriod | None]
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


class FieldChange(TypedDict):
    old: str | None
    new: str | None


class Change(TypedDict):
    id: str
    name: str | None
    action: Literal["created", "updated", "deactivated"]
    agent: str
    at: str
    fields: dict[str, FieldChange]
    file: NotRequired[str]


class ChangesAnswer(TypedDict):
    items: list[Change]
    total: int
    next: str | None
    definition: str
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
