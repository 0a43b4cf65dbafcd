"""Counting those who were employed on a day."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from regleta_personnel.domain.employee import Employee

GroupField = Literal["department", "title", "location", "manager_id", "hired_on", "salary", "birth_date"]


class ExtraColumn(NamedTuple):
    header: str


Value = str | float | date | None


class Count(NamedTuple):
    by_value: Mapping[Value, int]
    """Those employed, by the stored value of the field. With no field, they are all under None."""
    without_hire_date: int
    """Of those employed."""
    without_leaving_date: int
    """Those who are inactive with no leaving date, and so are counted on no day."""


@dataclass(frozen=True, kw_only=True)
class Headcount:
    on: date
    today: date
    by: GroupField | ExtraColumn | None = None
    hidden: frozenset[str] = frozenset()
    """The ids of people who are in no figure."""

    def of(self, people: Iterable[Employee]) -> Count:
        people = [person for person in people if person.id not in self.hidden]
        employed = [person for person in people if person.employed_on(self.on, self.today)]
        return Count(
            Counter(map(self._value, employed)),
            sum(person.hired_on is None for person in employed),
            sum(person.stated_status == "inactive" and person.left_on is None for person in people),
        )

    def _value(self, person: Employee) -> Value:
        if isinstance(self.by, ExtraColumn):
            return person.extra.get(self.by.header)
        return getattr(person, self.by) if self.by else None
