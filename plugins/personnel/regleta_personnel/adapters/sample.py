"""A small fictional staff, held in memory."""

import csv
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from regleta_personnel.domain.chart import Branch, Line
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import PersonnelError
from regleta_personnel.domain.headcount import Count, Headcount
from regleta_personnel.domain.search import Matches, Search


@dataclass(frozen=True)
class StaffInMemory:
    """Answers by the domain's own rules, which the store's SQL is tested against. It is read-only."""

    people: Sequence[Employee]
    notice: str | None = None

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        return {person.id: person for person in self.people if person.id in ids}

    async def ids(self) -> frozenset[str]:
        return frozenset(person.id for person in self.people)

    async def search(self, search: Search) -> Matches:
        return search.among(self.people)

    async def count(self, headcount: Headcount) -> Count:
        return headcount.of(self.people)

    async def reporting_lines(self, today: date, branch: Branch | None = None) -> Mapping[str, Line]:
        by_name = Search(today=today, limit=len(self.people)).in_order(self.people)
        return {person.id: Line(person.manager_id, person.status(today) == "active") for person in by_name}

    async def create(self, *_change: object, **_named: object) -> NoReturn:
        raise PersonnelError("The sample is read-only.")

    update = deactivate = create


def sample_staff(mount: str) -> StaffInMemory:
    option = "" if mount == "personnel" else f" --mount {mount}"
    notice = (
        f"This is a fictional sample. To serve your own staff, run: regleta personnel import FILE{option}"
    )
    with Path(__file__).with_name("fictional_staff.csv").open(encoding="utf-8", newline="") as file:
        return StaffInMemory([_employee(row) for row in csv.DictReader(file)], notice)


def _employee(row: dict[str, str]) -> Employee:
    values: dict[str, Any] = {name: text for name, text in row.items() if text}
    for name in values.keys() & {"hired_on", "left_on", "birth_date"}:
        values[name] = date.fromisoformat(values[name])
    values["salary"] = float(values["salary"])
    extra = {"contract": values.pop("contract")}
    return Employee(**values, extra=extra)
