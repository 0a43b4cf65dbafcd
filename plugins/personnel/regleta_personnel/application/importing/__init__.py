"""From rows of text, as an HR system or a spreadsheet wrote them, to stored employees: all or none.

`table` finds the columns, `mapping` gives each a field by `headers`, and `records` reads each row with the
parsers in `values`. This module merges the records into the stored staff by id. `missing` finds those whom
a full list lacks, and `lists` reads the files that name departments and jobs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from regleta_personnel.application.importing.lists import (
    CODED_FIELDS,
    ListReport,
    find_list,
    import_list,
    name_codes,
)
from regleta_personnel.application.importing.mapping import map_columns
from regleta_personnel.application.importing.missing import (
    Absence,
    Missing,
    bring_back,
    for_leavers,
    is_known_only_to_agents,
)
from regleta_personnel.application.importing.names import is_partial
from regleta_personnel.application.importing.pay import UNITS
from regleta_personnel.application.importing.records import (
    Record,
    check_managers,
    link_managers,
    read_records,
    restore_zeros,
    without_zeros,
)
from regleta_personnel.application.importing.table import (
    PROGRESS_ROWS,
    Column,
    Findings,
    Rows,
    ShowProgress,
    is_code,
    is_export,
    read_columns,
)
from regleta_personnel.application.importing.values import DateOrder
from regleta_personnel.application.ports import ImportTransaction
from regleta_personnel.domain.editing import Author, Change, deactivated
from regleta_personnel.domain.employee import Employee, PersonnelError, quoted

_CLEARABLE = Employee.__dataclass_fields__.keys() - {"stated_status"}
_SUSPICIOUS_RAISE = 10


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    author: Author
    mapped: Mapping[str, str] = field(default_factory=dict)
    """The field that the user chose for a header."""
    dates: DateOrder | None = None
    missing: Missing | None = None
    dry_run: bool = False


class OverwrittenEdit(NamedTuple):
    person: Employee
    field: str
    values: tuple[str | None, str | None]
    agent: Author


@dataclass(frozen=True)
class ImportReport:
    added: Sequence[Employee]
    updated: Sequence[tuple[Employee, Employee]]
    """Each as they were and as they are now."""
    unchanged: int
    left: Sequence[Employee]
    """Those whom the file lacks, and who have left for that."""
    brought_back: Sequence[Employee]
    overwritten: Sequence[OverwrittenEdit]
    findings: Findings


def import_staff(
    rows: Rows,
    options: ImportOptions,
    store: ImportTransaction,
    show_mapping: Callable[[Mapping[str, str]], object],
    show_progress: ShowProgress,
) -> ImportReport | ListReport:
    """The mapping is shown before any value is read, because it explains most errors."""
    findings = Findings()
    columns = read_columns(rows, options.mapped, findings)
    before = store.employees()
    if found := find_list(columns, options.mapped, options.author.file or "", before):
        show_mapping({found.codes.header: f"{found.noun}_code", found.labels.header: f"{found.noun}_name"})
        return import_list(found, before, store, options.author, findings, dry_run=options.dry_run)
    fields = map_columns(columns, options.mapped, store.headers(), before.keys(), findings)
    show_mapping({column.header: _destination(column, fields) for column in (*columns, fields["id"])})
    if len(columns) == 1 and len(fields) == 1:
        raise PersonnelError("The file has only ids. Its separator must be a comma, semicolon, tab or bar.")
    if (count := len(columns[0].texts)) >= PROGRESS_ROWS:
        show_progress(f"Checking {count:,} rows")
    today = options.author.today
    records = read_records(columns, fields, options.mapped, before, options.dates, today, findings)
    is_own_export = is_export([column.header for column in columns])
    if is_own_export and "currency" not in fields:
        _keep_stored_units(records, before)
    for coded in fields.keys() & CODED_FIELDS:
        name_codes(records, coded, store.code_names(coded))
    _check_zeros(records, before, fields["id"], findings)
    _check_labels(records, before, fields["id"], findings)
    if is_partial(fields):
        for key in records.keys() & before.keys():
            records[key].values["name"] = before[key].name or records[key].values["name"]

    staff = before | {key: record.applied_to(before.get(key), today) for key, record in records.items()}
    if "manager" in fields:
        link_managers(staff, records, fields["manager"], findings)
    elif "manager_id" in fields:
        restore_zeros(staff, records)
    if managers := fields.get("manager_id") or fields.get("manager"):
        check_managers(staff, records, managers, findings)
    findings.stop_on_errors()

    edited = store.histories(store.edited_by_agents())
    never_listed = {key for key, history in edited.items() if is_known_only_to_agents(history)}
    absence = Absence.find(before, staff, records, never_listed, today)
    leavers = [(person, deactivated(person, None, today)) for person in absence.leavers(options.missing)]
    findings.notes += absence.notes(kept=not leavers)
    if "left_on" not in fields:
        bring_back(staff, before, records, absence.is_full_list, store, today, findings)

    people = [staff[employee_id] for employee_id in records]
    added = [person for person in people if person.id not in before]
    updated = [(old, person) for person in people if (old := before.get(person.id)) and old != person]
    _warn_of_oddities(people, before, records, today, findings)
    if cleared := sum(_cleared(old, new, records[new.id]) for old, new in updated):
        findings.notes.append(f"Stored values that empty cells cleared: {cleared}.")
    if not options.dry_run:
        changed = [*((None, person) for person in added), *updated]
        if len(changed) >= PROGRESS_ROWS:
            show_progress(f"Saving {len(changed):,} people")
        store.save(changed, {name: column.header for name, column in fields.items()}, options.author)
        store.save(leavers, {}, for_leavers(options.author))
        # Our own export lists everyone, and so does not show that the HR system knows them.
        if not is_own_export:
            confirmed = [key for key in sorted(never_listed & records.keys()) if before[key] == staff[key]]
            store.record([Change(key, "updated", options.author, {}) for key in confirmed])
    return ImportReport(
        added,
        updated,
        unchanged=len(people) - len(added) - len(updated),
        left=[new for _, new in leavers],
        brought_back=[new for old, new in updated if old.has_left(today) and not new.has_left(today)],
        overwritten=list(_overwritten([*updated, *leavers], edited, options.author)),
        findings=findings,
    )


def _overwritten(
    changed: Sequence[tuple[Employee, Employee]], histories: Mapping[str, Sequence[Change]], author: Author
) -> Iterator[OverwrittenEdit]:
    for old, new in changed:
        if not (history := histories.get(new.id)):
            continue
        set_by = {name: change.author for change in history for name in change.fields}
        creator = history[0].author if history[0].action == "created" else None
        for name, values in Change.between(old, new, author).fields.items():
            # A creation lists no fields, but gave every value that nobody has set since.
            last = set_by.get(name, creator if values[0] is not None and name != "status" else None)
            if last and last.file is None:
                yield OverwrittenEdit(new, name, values, last)


def _keep_stored_units(records: Mapping[str, Record], before: Mapping[str, Employee]) -> None:
    """What an export has in `extra` may be of an earlier salary, so the store knows better."""
    for key in records.keys() & before.keys():
        if (values := records[key].values).get("salary") == before[key].salary:
            for name in UNITS:
                values.pop(name, None)


def _check_zeros(
    records: Mapping[str, Record], before: Mapping[str, Employee], ids: Column, findings: Findings
) -> None:
    """A spreadsheet turns 007 into 7, which would add everyone a second time."""
    absent = {without_zeros(key): person for key, person in before.items() if key not in records}
    for key, record in records.items():
        twin = None if key in before else absent.get(without_zeros(key))
        if twin and (twin.name is None or record.values.get("name") in (None, twin.name)):
            problem = f"{quoted(key)} is stored as {quoted(twin.id)}. Write it with the same leading zeros."
            findings.error(record.row, problem, ids.header)


def _check_labels(
    records: Mapping[str, Record], before: Mapping[str, Employee], ids: Column, findings: Findings
) -> None:
    """In a file with no names, only its id tells a heading from a person."""
    labels = [key for key in records if not is_code(key)]
    if 2 * len(labels) > len(records):
        return
    for key in labels:
        values = records[key].values
        if key not in before and "name" not in values and not values.get("stated_status"):
            problem = f"{quoted(key)} is unlike the other ids. If the row is no person, delete it."
            findings.error(records[key].row, f"{problem} Otherwise import their name first.", ids.header)


def _destination(column: Column, fields: Mapping[str, Column]) -> str:
    return ", ".join(name for name, source in fields.items() if source is column) or "extra"


def _warn_of_oddities(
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
        if _has_doubtful_period(before.get(person.id), records[person.id]):
            problem = f"The pay changes tenfold, and is still per {person.pay_period}. Is that its period?"
            findings.warn(records[person.id].row, problem)
        if person.birth_date and person.birth_date > today:
            findings.warn(records[person.id].row, "The birth date is in the future. Check its century.")
    if nameless := sum(person.name is None for person in people):
        findings.notes.append(f"People with no name yet: {nameless}. Import a file with their ids and names.")


def _has_doubtful_period(old: Employee | None, record: Record) -> bool:
    if not (old and old.pay_period and old.salary) or "pay_period" in record.values:
        return False
    salary: float = record.values.get("salary") or old.salary
    return max(salary, old.salary) >= _SUSPICIOUS_RAISE * min(salary, old.salary)


def _cleared(old: Employee, new: Employee, record: Record) -> int:
    given = _CLEARABLE & {*record.values, "manager_id"}
    emptied = sum(getattr(old, name) is not None and getattr(new, name) is None for name in given)
    return emptied + len(old.extra.keys() - new.extra.keys())
