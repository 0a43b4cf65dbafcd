"""What each row of a file says about an employee: their fields, their name and their manager."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

from regleta_personnel.application.importing.headers import DATE_FIELDS, meanings
from regleta_personnel.application.importing.names import (
    in_any_order,
    name_columns,
    read_names,
    without_credentials,
)
from regleta_personnel.application.importing.pay import UNITS, holds_exported_units, read_pay
from regleta_personnel.application.importing.table import Column, Findings
from regleta_personnel.application.importing.values import DateOrder, read_dates, read_statuses
from regleta_personnel.domain.employee import EXTRA_PREFIX, Employee, quoted
from regleta_personnel.domain.pay import clearer
from regleta_personnel.domain.search import words

MAX_TEXT = 200

_TEXT_FIELDS = ("id", "email", "phone", "title", "department", "manager_id", "location")
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
_SPREADSHEET_ERROR = re.compile(r"\d([.,]\d+)?E\+\d+|#([¡¿]?[A-Z/0]+[!?]|N/A|N/D|###+)")


# `Ana Roa (007)` and `007 - Ana Roa`.
_NAME_AND_ID = re.compile(r".*\(([^()]+)\)|(\S+) - .*")
_DIRECTORY_PATH = re.compile(r"CN=((?:\\.|[^,\\])+),", re.IGNORECASE)


@dataclass(slots=True)
class Record:
    """Has an entry for each of the file's columns, and for no other. An empty cell clears a value.

    Only a currency or pay period is left out when it is empty, since few rows repeat them.
    """

    row: int = field(compare=False)
    values: dict[str, Any]
    extra: dict[str, str]

    def applied_to(self, person: Employee | None, today: date) -> Employee:
        stored = person.extra if person else {}
        extra = {header: text for header, text in {**stored, **self.extra}.items() if text}
        values: dict[str, Any] = {**self.values, "extra": extra, "stated_status": None}
        if person and "currency" in values:
            values["currency"] = clearer(values["currency"], person.currency)
        if (
            person
            and self.values.get("stated_status") == "active"
            and person.has_left(today)
            and person.left_on == today
        ):
            # Or they would be back only until midnight.
            values.setdefault("left_on", None)
        by_dates = replace(person, **values) if person else Employee(**values)
        # A new leaving date outranks a status from an older file.
        earlier = person.stated_status if person and person.left_on == by_dates.left_on else None
        stated = self.values.get("stated_status", earlier)
        # A status that the dates imply is left to them, so that "active" ends when a leaving date comes.
        if stated is None or (stated != earlier and (stated == "inactive") == by_dates.has_left(today)):
            return by_dates
        return replace(by_dates, stated_status=stated)


def read_records(
    columns: Sequence[Column],
    fields: Mapping[str, Column],
    mapped: Collection[str],
    staff: Mapping[str, Employee],
    order: DateOrder | None,
    today: date,
    findings: Findings,
) -> dict[str, Record]:
    """The records by employee id."""
    values: dict[str, Mapping[int, Any]] = {
        **{name: read_texts(fields[name], findings) for name in _TEXT_FIELDS if name in fields},
        **read_dates({name: fields[name] for name in DATE_FIELDS if name in fields}, order, today, findings),
    }
    unused = [column for column in columns if column not in fields.values()]
    extra = _read_extra([column for column in unused if not holds_exported_units(column, fields)])
    if names := name_columns(fields):
        for column in names:
            _check_texts(column, findings)
        values["name"] = {row: name for row, name in read_names(fields, staff, findings).items() if name}
    if "status" in fields:
        values["stated_status"] = read_statuses(fields["status"], findings)
    pay = read_pay(columns, fields, mapped, staff, findings)
    units = {name: by_row for name in UNITS if (by_row := pay.pop(name))}
    values |= pay

    records: dict[str, Record] = {}
    for row in fields["id"].row_numbers:
        record = Record(
            row,
            {name: by_row.get(row) for name, by_row in values.items()},
            {header: by_row.get(row, "") for header, by_row in extra.items()},
        )
        for name, by_row in units.items():
            if row in by_row:
                record.values[name] = by_row[row]
        # A footnote has no name. Neither has someone who is known only by id so far, but they have more.
        if (
            names
            and not any(map(record.values.get, ("name", "stated_status")))
            and not _is_to_start(record, today)
        ):
            findings.error(row, "The name is empty. If the row is no person, delete it.", names[0].header)
        _add(record, records, fields["id"].header, findings)
    return records


def _is_to_start(record: Record, today: date) -> bool:
    return bool((record.values.get("hired_on") or today) > today)


def read_texts(column: Column, findings: Findings) -> dict[int, str]:
    _check_texts(column, findings)
    # Data tools write 7 as 7.0 in a column of numbers that has a gap.
    if all(map(_WHOLE_NUMBER.fullmatch, column.distinct)):
        return {row: text.partition(".")[0] for row, text in column.values.items()}
    return {row: str(text) for row, text in column.values.items()}


def without_zeros(employee_id: str) -> str:
    return employee_id.lstrip("0") if employee_id.isdigit() else employee_id


def _check_texts(column: Column, findings: Findings) -> None:
    for row, text in column.values.items():
        if len(text) > MAX_TEXT:
            findings.error(row, f"{quoted(text)} is longer than {MAX_TEXT} characters.", column.header)
        elif _SPREADSHEET_ERROR.fullmatch(text):
            findings.error(row, f"A spreadsheet has replaced the value with {quoted(text)}.", column.header)


def _read_extra(columns: Sequence[Column]) -> dict[str, dict[int, str]]:
    headers = {column.header for column in columns}
    extra: dict[str, dict[int, str]] = {}
    for column in columns:
        bare = column.header.removeprefix(EXTRA_PREFIX)
        taken = not bare or bare in extra or (bare in headers and not bare.startswith(EXTRA_PREFIX))
        extra[column.header if taken else bare] = dict(
            zip(column.row_numbers, map(str, column.texts), strict=True)
        )
    return extra


def _add(record: Record, records: dict[str, Record], id_header: str, findings: Findings) -> None:
    employee_id = record.values["id"]
    if not employee_id:
        findings.error(record.row, "The id is empty. If the row is no person, delete it.", id_header)
    elif (first := records.setdefault(employee_id, record)) is record:
        return
    elif first == record:
        findings.warn(record.row, f"Repeats row {first.row}, and was skipped.")
    else:
        problem = f"Row {first.row} has the id {quoted(employee_id)} too, with other values. Keep one."
        findings.error(record.row, problem, id_header)


def link_managers(
    staff: dict[str, Employee], records: Mapping[str, Record], column: Column, findings: Findings
) -> None:
    """Set `manager_id` from a column of ids, names or emails. What names no one person goes to `extra`."""
    texts = read_texts(column, findings)
    lookup = _ManagerLookup(staff)
    named = {text: lookup.find(text) for text in {*texts.values()}}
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


class _ManagerLookup:
    """The ids of the people that a text may name. Each index is built only if a text needs it."""

    def __init__(self, staff: Mapping[str, Employee]) -> None:
        self._staff = staff

    def find(self, text: str) -> set[str]:
        labelled = _NAME_AND_ID.fullmatch(text)
        for code in text, *(filter(None, labelled.groups()) if labelled else ()):
            if found := {code} if code in self._staff else self._by_code.get(without_zeros(code)):
                return found
        path = _DIRECTORY_PATH.match(text)
        written = path[1].replace("\\", "") if path else text
        name = without_credentials(written)
        return (
            self._by_label.get(in_any_order(written))
            or self._by_label.get(in_any_order(name))
            or self._by_part_of_name(words(name))
        )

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
