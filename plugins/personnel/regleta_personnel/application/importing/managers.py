"""Who reports to whom."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import meanings
from regleta_personnel.application.importing.names import given_name_first, in_any_order
from regleta_personnel.application.importing.records import Record, read_texts, without_zeros
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import quoted
from regleta_personnel.domain.text import words

# `Ana Roa (007)` and `007 - Ana Roa`.
_NAME_AND_ID = re.compile(r".*\(([^()]+)\)|(\S+) - .*")
_DIRECTORY_PATH = re.compile(r"CN=((?:\\.|[^,\\])+),", re.IGNORECASE)


class _Finder:
    """The ids of the people that a text may name. Each index is built only if a text needs it."""

    def __init__(self, staff: Mapping[str, Employee]) -> None:
        self._staff = staff

    def find(self, text: str) -> set[str]:
        labelled = _NAME_AND_ID.fullmatch(text)
        for code in text, *(filter(None, labelled.groups()) if labelled else ()):
            if found := {code} if code in self._staff else self._by_code.get(without_zeros(code)):
                return found
        path = _DIRECTORY_PATH.match(text)
        name = given_name_first(path[1].replace("\\", "") if path else text)
        return self._by_label.get(in_any_order(name)) or self._by_part_of_name(words(name))

    def _by_part_of_name(self, wanted: list[str]) -> set[str]:
        """Ana Roa is Ana M. Roa Gil, if she is nobody else."""
        near = self._by_two_words.get((wanted[0], wanted[-1]), []) if len(wanted) > 1 else []
        return {employee_id for employee_id, name in near if {*wanted} <= {*name}}

    @cached_property
    def _by_code(self) -> Mapping[str, set[str]]:
        """A file may have a user name or a second kind of id, and give managers by that."""
        headers = {header for person in self._staff.values() for header in person.extra}
        other_ids = [header for header in headers if any(m.field == "id" for m in meanings(header))]
        index = defaultdict(set)
        for person in self._staff.values():
            for code in filter(None, (person.id, *map(person.extra.get, other_ids))):
                index[without_zeros(code)].add(person.id)
        return index

    @cached_property
    def _by_label(self) -> Mapping[str, set[str]]:
        index = defaultdict(set)
        for person in self._staff.values():
            for label in filter(None, (person.name, person.email)):
                index[in_any_order(label)].add(person.id)
        index.pop("", None)
        return index

    @cached_property
    def _by_two_words(self) -> Mapping[tuple[str, str], list[tuple[str, list[str]]]]:
        index = defaultdict(list)
        for person in self._staff.values():
            name = words(person.name or "")
            for later in name[1:]:
                index[name[0], later].append((person.id, name))
        return index


def link_managers(
    staff: dict[str, Employee], records: Mapping[str, Record], column: Column, findings: Findings
) -> None:
    """Set `manager_id` from a column of ids, names or emails. What names no one person goes to `extra`."""
    texts = read_texts(column, findings)
    finder = _Finder(staff)
    named = {text: finder.find(text) for text in {*texts.values()}}
    for employee_id, record in records.items():
        person = staff[employee_id]
        extra = {header: kept for header, kept in person.extra.items() if header != column.header}
        text = texts.get(record.row, "")
        found = named.get(text, set())
        manager_id = next(iter(found)) if len(found) == 1 else None
        if text and not manager_id:
            who = "several people" if found else "nobody in the staff"
            findings.warn(record.row, f"{quoted(text)} names {who}, and was kept in extra.", column.header)
            extra[column.header] = text
        staff[employee_id] = replace(person, manager_id=manager_id, extra=extra)


def restore_zeros(staff: dict[str, Employee], records: Mapping[str, Record]) -> None:
    """A spreadsheet may keep the zeros of 007 in the column of ids, and drop them in that of managers."""
    lost = {key: code for key in records if (code := staff[key].manager_id) and code not in staff}
    padded = defaultdict(list)
    for employee_id in staff if lost else ():
        padded[without_zeros(employee_id)].append(employee_id)
    for employee_id, code in lost.items():
        if len(found := padded[without_zeros(code)]) == 1:
            staff[employee_id] = replace(staff[employee_id], manager_id=found[0])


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
