"""What each row of a file says about an employee."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from regleta_personnel.application.importing.amounts import read_amounts
from regleta_personnel.application.importing.dates import DateOrder, read_dates
from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import DATE_FIELDS
from regleta_personnel.application.importing.names import name_columns, read_names
from regleta_personnel.application.importing.statuses import read_statuses
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import EXTRA_PREFIX, Employee
from regleta_personnel.domain.errors import quoted

MAX_TEXT = 200

_TEXT_FIELDS = ("id", "email", "phone", "title", "department", "manager_id", "location")
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
_SPOILED = re.compile(r"\d([.,]\d+)?E\+\d+|#([¡¿]?[A-Z/0]+[!?]|N/A|N/D|###+)")


@dataclass(slots=True)
class Record:
    """Has an entry for each of the file's columns, and for no other. An empty cell clears a value."""

    row: int = field(compare=False)
    values: dict[str, Any]
    extra: dict[str, str]

    def applied_to(self, person: Employee | None, today: date) -> Employee:
        stored = person.extra if person else {}
        extra = {header: text for header, text in {**stored, **self.extra}.items() if text}
        values: dict[str, Any] = {**self.values, "extra": extra, "stated_status": None}
        by_dates = replace(person, **values) if person else Employee(**values)
        # A new leaving date outranks a status from an older file.
        earlier = person.stated_status if person and person.left_on == by_dates.left_on else None
        stated = self.values.get("stated_status", earlier)
        # A status that the dates bear out is left to them, so that "active" ends when a leaving date comes.
        if stated is None or (stated != earlier and stated == by_dates.status(today)):
            return by_dates
        return replace(by_dates, stated_status=stated)


def read_records(
    columns: Sequence[Column],
    fields: Mapping[str, Column],
    order: DateOrder | None,
    today: date,
    findings: Findings,
) -> dict[str, Record]:
    """The records by employee id."""
    values: dict[str, Mapping[int, Any]] = {
        **{name: read_texts(fields[name], findings) for name in _TEXT_FIELDS if name in fields},
        **read_dates({name: fields[name] for name in DATE_FIELDS if name in fields}, order, today, findings),
    }
    extra = _read_extra([column for column in columns if column not in fields.values()])
    if names := name_columns(fields):
        for column in names:
            _check_texts(column, findings)
        values["name"] = {row: name for row, name in read_names(fields).items() if name}
    if "status" in fields:
        values["stated_status"] = read_statuses(fields["status"], findings)
    if "salary" in fields:
        amounts = read_amounts(fields["salary"], findings)
        values["salary"] = {row: amount.value for row, amount in amounts.items()}
        currencies = {row: amount.currency for row, amount in amounts.items() if amount.currency}
        mixed = len({*currencies.values()}) > 1
        extra.setdefault(f"{fields['salary'].header} (currency)", currencies if mixed else {})

    records: dict[str, Record] = {}
    for row in fields["id"].row_numbers:
        record = Record(
            row,
            {name: by_row.get(row) for name, by_row in values.items()},
            {header: by_row.get(row, "") for header, by_row in extra.items()},
        )
        # A footnote has no name. Neither has someone who is known only by id so far, but they have a status.
        if names and not record.values["name"] and not record.values.get("stated_status"):
            findings.error(row, "The name is empty. If the row is no person, delete it.", names[0].header)
        _add(record, records, fields["id"].header, findings)
    return records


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
        elif _SPOILED.fullmatch(text):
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
