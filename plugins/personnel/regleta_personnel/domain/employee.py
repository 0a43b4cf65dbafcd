"""An employee, when they work here, and the errors that the plugin expects."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from operator import truediv
from typing import Literal

Status = Literal["active", "inactive"]
PayPeriod = Literal["hour", "day", "week", "two_weeks", "half_month", "month", "quarter", "year"]

PUBLIC_FIELDS = (
    "id",
    "name",
    "email",
    "phone",
    "title",
    "department",
    "manager_id",
    "location",
    "hired_on",
    "left_on",
)
SENSITIVE_FIELDS = ("salary", "currency", "pay_period", "birth_date", "extra")
FIELDS = frozenset(PUBLIC_FIELDS + SENSITIVE_FIELDS)
EXTRA_PREFIX = "extra."
"""Before the header of an extra column, wherever it is named beside the fields."""

# A year has some 250 working days and 2,000 hours. Pay for one period, even a chief's, stays within these.
_MAX_TIMES_THE_NEXT = 100
_MAX_TIMES_THE_MEDIAN = 500
_MAX_QUOTED = 60


@dataclass(frozen=True, slots=True)
class Employee:
    """Only the id is certain: the rest may arrive in later files."""

    id: str
    name: str | None = None
    email: str | None = None
    phone: str | None = None
    title: str | None = None
    department: str | None = None
    manager_id: str | None = None
    location: str | None = None
    hired_on: date | None = None
    left_on: date | None = None
    stated_status: Status | None = None
    salary: float | None = field(default=None, repr=False)
    currency: str | None = field(default=None, repr=False)
    """A code such as GBP, or a sign such as £. None is unknown, and so is not the same as any other."""
    pay_period: PayPeriod | None = field(default=None, repr=False)
    birth_date: date | None = field(default=None, repr=False)
    extra: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def active_until(self) -> date:
        """The last day before they count as having left. A stated status outranks the dates."""
        if self.stated_status:
            return date.max if self.stated_status == "active" else date.min
        if self.left_on is None:
            return date.max
        rehired = self.hired_on is not None and self.hired_on > self.left_on
        return date.max if rehired else self.left_on

    def status(self, today: date) -> Status:
        """Active is employed today, so someone who has not started is inactive."""
        return "active" if self.employed_on(today, today) else "inactive"

    def has_left(self, today: date) -> bool:
        return self.active_until < today

    def is_yet_to_start(self, today: date) -> bool:
        return self.hired_on is not None and self.hired_on > today and not self.has_left(today)

    def without_planned_leaving(self, today: date) -> "Employee":
        """As a caller without the sensitive scope knows them: with no leaving date that is still to come."""
        return replace(self, left_on=None) if self.left_on is not None and self.left_on > today else self

    def employed_on(self, day: date, today: date) -> bool:
        """From the hire date to the leaving date, both included. With no hire date, since always."""
        if self.hired_on is not None and day < self.hired_on:
            return False
        if self.stated_status == "inactive" and self.left_on is not None:
            return day <= min(self.left_on, today - timedelta(days=1))
        return day <= self.active_until


def mixes_periods(salaries: Iterable[float]) -> bool:
    """Whether they plainly cannot all be of one pay period. A month's pay can pass for a year's."""
    ordered = sorted(salaries)
    if len(paid := ordered[bisect_right(ordered, 0) :]) < 2:
        return False
    middle = paid[len(paid) // 2]
    return (
        max(middle / paid[0], paid[-1] / middle) >= _MAX_TIMES_THE_MEDIAN
        or max(map(truediv, paid[1:], paid)) >= _MAX_TIMES_THE_NEXT
    )


class PersonnelError(Exception):
    """A failure whose message names the cause and may be shown as it is."""


class UnknownEmployee(PersonnelError):
    def __init__(self, employee_id: str) -> None:
        super().__init__(f"No employee has the id {quoted(employee_id)}. Search by name to find the id.")


def quoted(text: str) -> str:
    """`text` as it may be repeated in a message: escaped, and cut if it is long."""
    return repr(text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "…")
