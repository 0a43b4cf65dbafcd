"""Who reports to whom."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.records import Record, read_texts
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import quoted
from regleta_personnel.domain.text import words


def link_managers(
    staff: dict[str, Employee], records: Mapping[str, Record], column: Column, findings: Findings
) -> None:
    """Set `manager_id` from a column of ids, names or emails. What names no one person goes to `extra`."""
    known_as: dict[str, set[str]] = defaultdict(set)
    for person in staff.values():
        for label in filter(None, (person.name, person.email)):
            known_as[_in_any_order(label)].add(person.id)
    texts = read_texts(column, findings)
    for employee_id, record in records.items():
        person = staff[employee_id]
        extra = {header: kept for header, kept in person.extra.items() if header != column.header}
        text = texts.get(record.row, "")
        found = {text} if text in staff else known_as.get(_in_any_order(text), set())
        manager_id = next(iter(found)) if text and len(found) == 1 else None
        if text and not manager_id:
            who = "several people" if found else "nobody in the staff"
            findings.warn(record.row, f"{quoted(text)} names {who}, and was kept in extra.", column.header)
            extra[column.header] = text
        staff[employee_id] = replace(person, manager_id=manager_id, extra=extra)


def check_managers(
    staff: Mapping[str, Employee], records: Mapping[str, Record], column: Column, findings: Findings
) -> None:
    """Warn of managers who are missing, and of chains of managers that come back on themselves."""
    reached_from: dict[str, str] = {}
    for start, record in records.items():
        manager_id = staff[start].manager_id
        if manager_id and manager_id not in staff:
            findings.warn(record.row, f"Nobody has the id {quoted(manager_id)}.", column.header)
        current: str | None = start
        while current and current in staff and current not in reached_from:
            reached_from[current] = start
            current = staff[current].manager_id
        if current and reached_from.get(current) == start:
            problem = f"The chain of managers above {quoted(current)} leads back to them."
            findings.warn(records.get(current, record).row, problem, column.header)


def _in_any_order(label: str) -> str:
    return " ".join(sorted(words(label)))
