"""A small fictional staff, held in memory."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Matches, Search


@dataclass(frozen=True)
class StaffInMemory:
    people: Sequence[Employee]
    notice: str | None = None

    async def get(self, employee_id: str) -> Employee | None:
        return next((person for person in self.people if person.id == employee_id), None)

    async def search(self, search: Search) -> Matches:
        found = sorted(filter(search.matches, self.people), key=search.rank)
        return Matches(found[search.offset : search.offset + search.limit], len(found))

    async def departments(self) -> Sequence[str]:
        return sorted({person.department for person in self.people if person.department})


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
