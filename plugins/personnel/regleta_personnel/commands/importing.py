"""`regleta personnel import`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

from typer import echo

from regleta import MountContext
from regleta_personnel.adapters.staff_file import read_file
from regleta_personnel.application.importing.dates import DateOrder
from regleta_personnel.application.importing.findings import listed
from regleta_personnel.application.importing.staff_import import ImportOptions, ImportReport, import_staff
from regleta_personnel.commands.local import local_staff, require_local_source
from regleta_personnel.commands.terminal import ProgressLine, changed_fields, people, printable
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import PersonnelError, quoted
from regleta_personnel.settings import Settings

_PREVIEWED_PEOPLE = 20
_PREVIEWED_FIELDS = 25


def import_file(
    context: MountContext[Settings],
    file: Path,
    *,
    mappings: Sequence[str],
    dates: DateOrder | None,
    encoding: str,
    sheet: str | None,
    dry_run: bool,
) -> None:
    # A file's name need not be valid text, and the history keeps it.
    author = Author("admin", datetime.now().astimezone(), file.name.encode(errors="replace").decode())
    progress = ProgressLine()
    with local_staff(context, "Nothing was imported.") as staff:
        require_local_source(context)
        options = ImportOptions(author=author, mapped=_parse_mappings(mappings), dates=dates, dry_run=dry_run)
        try:
            rows, sheet = read_file(file, encoding, sheet, options.mapped, progress.show)
            with staff.store.importing() as transaction:
                show_mapping = partial(_show_mapping, progress, sheet)
                report = import_staff(rows, options, transaction, show_mapping, progress.show)
        finally:
            progress.wipe()
    for note in report.findings.notes:
        echo(note)
    for warning in listed(report.findings.warnings):
        echo(f"Warning: {warning}")
    total = people(len(report.added) + len(report.updated) + report.unchanged)
    counts = f"{len(report.added)} added, {len(report.updated)} updated, {report.unchanged} unchanged"
    if dry_run:
        for line in _preview(report, author):
            echo(line)
        echo(f"Would import {total} into {context.name}: {counts}. Nothing was stored.")
    else:
        echo(f"Imported {total} into {context.name}: {counts}.")
    echo(f"Store: {staff.place}")


def _parse_mappings(mappings: Sequence[str]) -> dict[str, str]:
    mapped: dict[str, str] = {}
    for mapping in mappings:
        header, _, field = (part.strip() for part in mapping.rpartition("="))
        if not header or not field:
            raise PersonnelError(f"--map takes COLUMN=FIELD, not {quoted(mapping)}.")
        if mapped.setdefault(header, field.lower()) != field.lower():
            raise PersonnelError(f"--map gives {quoted(header)} two fields. Keep one.")
    return mapped


def _show_mapping(progress: ProgressLine, sheet: str | None, destinations: Mapping[str, str]) -> None:
    progress.wipe()
    if sheet is not None:
        echo(f"Sheet: {printable(sheet)}")
    width = max(len(printable(header)) for header in destinations)
    for header, destination in destinations.items():
        echo(f"{printable(header):<{width}} -> {destination}")


def _preview(report: ImportReport, author: Author) -> Iterator[str]:
    added = [(Employee(person.id), person) for person in report.added[:_PREVIEWED_PEOPLE]]
    for verb, pairs, count in (
        ("Add", added, len(report.added)),
        ("Update", report.updated, len(report.updated)),
    ):
        for old, new in pairs[:_PREVIEWED_PEOPLE]:
            yield f"{verb} {printable(new.id)} {printable(new.name or '')}".rstrip()
            change = Change.between(old, new, author)
            yield from islice(changed_fields(change), _PREVIEWED_FIELDS)
            if len(change.fields) > _PREVIEWED_FIELDS:
                yield f"  And {len(change.fields) - _PREVIEWED_FIELDS} more."
        if count > _PREVIEWED_PEOPLE:
            yield f"{verb} {count - _PREVIEWED_PEOPLE} more."
