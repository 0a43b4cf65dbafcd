"""What each row of a file says about an employee."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from regleta_personnel.application.importing.amounts import read_amounts
from regleta_personnel.application.importing.dates import DateOrder, read_dates
from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import DATE_FIELDS, NAME_PARTS, header_key
from regleta_personnel.application.importing.statuses import read_statuses
from regleta_personnel.application.importing.table import Column
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import quoted

MAX_TEXT = 200

_TEXT_FIELDS = ("id", "email", "phone", "title", "department", "manager_id", "location")
_WHOLE_NUMBER = re.compile(r"\d+(\.0)?")
_SPOILED = re.compile(r"\d[.,]\d+E\+\d+|#(REF!|VALUE!|NAME\?|DIV/0!|N/A|N/D|¡REF!|¡VALOR!|###+)")
_NAME_SUFFIXES = frozenset({"jr", "sr", "ii", "iii", "iv", "phd", "md", "mba", "cpa", "esq"})


@dataclass(slots=True)
class Record:
    """Has an entry for each of the file's columns, and for no other. An empty cell clears a value."""

    row: int = field(compare=False)
    values: dict[str, Any]
    extra: dict[str, str]

    def applied_to(self, person: Employee, today: date) -> Employee:
        extra = {header: text for header, text in {**person.extra, **self.extra}.items() if text}
        merged = replace(person, **self.values, extra=extra)
        # A leaving date outranks a status from an older file, and "active" holds only until it comes.
        outdated = "stated_status" not in self.values and merged.left_on != person.left_on
        leaving = merged.stated_status == "active" and merged.left_on is not None and merged.left_on >= today
        return replace(merged, stated_status=None) if outdated or leaving else merged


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
    extra = {
        column.header: dict(zip(column.row_numbers, column.texts, strict=True))
        for column in columns
        if column not in fields.values()
    }
    if name_columns := [fields[part] for part in ("name", *NAME_PARTS) if part in fields]:
        values["name"] = _read_names(name_columns, findings)
    if "status" in fields:
        values["stated_status"] = read_statuses(fields["status"], findings)
    if "salary" in fields:
        amounts = read_amounts(fields["salary"], findings)
        values["salary"] = {row: amount.value for row, amount in amounts.items()}
        currencies = {row: amount.currency for row, amount in amounts.items() if amount.currency}
        mixed = len({*currencies.values()}) > 1
        extra[f"{fields['salary'].header} (currency)"] = currencies if mixed else {}

    records: dict[str, Record] = {}
    for row in fields["id"].row_numbers:
        record = Record(
            row,
            {name: by_row.get(row) for name, by_row in values.items()},
            {header: by_row.get(row, "") for header, by_row in extra.items()},
        )
        if name_columns and not record.values["name"]:
            findings.error(
                row, "The name is empty. If the row is no person, delete it.", name_columns[0].header
            )
        _add(record, records, fields["id"].header, findings)
    return records


def read_texts(column: Column, findings: Findings) -> dict[int, str]:
    texts = dict(column.cells())
    for row, text in texts.items():
        if len(text) > MAX_TEXT:
            findings.error(row, f"{quoted(text)} is longer than {MAX_TEXT} characters.", column.header)
        elif _SPOILED.fullmatch(text):
            findings.error(row, f"A spreadsheet has replaced the value with {quoted(text)}.", column.header)
    # Data tools write 7 as 7.0 in a column of numbers that has a gap.
    if all(map(_WHOLE_NUMBER.fullmatch, texts.values())):
        return {row: text.removesuffix(".0") for row, text in texts.items()}
    return texts


def _read_names(columns: Sequence[Column], findings: Findings) -> dict[int, str]:
    parts = [read_texts(column, findings) for column in columns]
    if len(parts) == 1:
        return {row: _given_name_first(name) for row, name in parts[0].items()}
    rows = columns[0].row_numbers
    return {row: " ".join(part[row] for part in parts if row in part) for row in rows}


def _given_name_first(name: str) -> str:
    parts = [part.strip() for part in name.split(",")]
    if len(parts) != 2 or header_key(parts[1]) in _NAME_SUFFIXES:
        return name
    return f"{parts[1]} {parts[0]}".strip()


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
