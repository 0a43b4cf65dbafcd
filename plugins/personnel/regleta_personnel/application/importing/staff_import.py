"""The import itself: map the columns, read every row, merge by id, and save all of it or none."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from regleta_personnel.application.importing.dates import DateOrder
from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.managers import check_managers, link_managers
from regleta_personnel.application.importing.mapping import map_columns
from regleta_personnel.application.importing.records import Record, read_records
from regleta_personnel.application.importing.table import Column, Rows, read_columns
from regleta_personnel.application.ports import ImportTransaction
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import PersonnelError

_CLEARABLE = Employee.__dataclass_fields__.keys() - {"stated_status"}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    author: Author
    mapped: Mapping[str, str] = field(default_factory=dict)
    """The field that the user chose for a header."""
    dates: DateOrder | None = None

    @property
    def today(self) -> date:
        return self.author.today


@dataclass(frozen=True)
class ImportReport:
    added: int
    updated: int
    unchanged: int
    findings: Findings


def import_staff(
    rows: Rows,
    options: ImportOptions,
    store: ImportTransaction,
    show_mapping: Callable[[Mapping[str, str]], object],
) -> ImportReport:
    """The mapping is shown before any value is read, because it explains most errors."""
    findings = Findings()
    columns = read_columns(rows, options.mapped, findings)
    fields = map_columns(columns, options.mapped, store.headers(), findings)
    show_mapping({column.header: _destination(column, fields) for column in columns})
    if len(columns) == 1 and len(fields) == 1:
        raise PersonnelError("The file has only ids. Its separator must be a comma, semicolon, tab or bar.")
    records = read_records(columns, fields, options.dates, options.today, findings)

    before = store.employees()
    staff = before | {
        employee_id: record.applied_to(before.get(employee_id) or Employee(employee_id), options.today)
        for employee_id, record in records.items()
    }
    if "manager" in fields:
        link_managers(staff, records, fields["manager"], findings)
    if managers := fields.get("manager_id") or fields.get("manager"):
        check_managers(staff, records, managers, findings)
    findings.stop_on_errors()

    people = [staff[employee_id] for employee_id in records]
    added = [person for person in people if person.id not in before]
    updated = [person for person in people if before.get(person.id, person) != person]
    _remark(people, before, records, options.today, findings)
    changed = [(before.get(person.id), person) for person in (*added, *updated)]
    store.save(changed, {name: column.header for name, column in fields.items()}, options.author)
    return ImportReport(len(added), len(updated), len(people) - len(added) - len(updated), findings)


def _destination(column: Column, fields: Mapping[str, Column]) -> str:
    return ", ".join(name for name, source in fields.items() if source is column) or "extra"


def _remark(
    people: Sequence[Employee],
    before: Mapping[str, Employee],
    records: Mapping[str, Record],
    today: date,
    findings: Findings,
) -> None:
    """Point out what is stored as the file has it, but may surprise."""
    for person in people:
        if person.left_on and person.left_on < today and person.status(today) == "active":
            findings.warn(
                records[person.id].row, f"Left on {person.left_on} but counts as active, as a rehire."
            )
    if cleared := sum(_cleared(before[person.id], person) for person in people if person.id in before):
        findings.notes.append(f"Stored values that empty cells cleared: {cleared}.")
    if nameless := sum(person.name is None for person in people):
        findings.notes.append(f"People with no name yet: {nameless}. Import a file with their ids and names.")
    if absent := len(before.keys() - records.keys()):
        findings.notes.append(f"People imported earlier who are not in this file, and were kept: {absent}.")


def _cleared(old: Employee, new: Employee) -> int:
    emptied = sum(getattr(old, name) is not None and getattr(new, name) is None for name in _CLEARABLE)
    return emptied + len(old.extra.keys() - new.extra.keys())
