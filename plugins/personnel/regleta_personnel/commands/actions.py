"""What `regleta personnel import`, `export` and `history` do and print."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

from regleta import MountContext, RegletaError
from regleta_personnel.adapters.files import read_file, write_csv, write_file, writer_for
from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.application.importing import ImportOptions, ImportReport, import_staff
from regleta_personnel.application.importing.lists import ListReport
from regleta_personnel.application.importing.missing import Missing
from regleta_personnel.application.importing.table import listed
from regleta_personnel.application.importing.values import DateOrder
from regleta_personnel.application.queries import export_rows
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee, PersonnelError, quoted
from regleta_personnel.settings import Settings

if TYPE_CHECKING:
    from rich.progress import Progress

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
    missing: Missing | None,
    dry_run: bool,
) -> None:
    # A file's name need not be valid text, and the history keeps it.
    author = Author("admin", datetime.now().astimezone(), file.name.encode(errors="replace").decode())
    progress = _ProgressLine()
    with local_staff(context, "Nothing was imported.") as staff:
        _require_local_source(context)
        options = ImportOptions(
            author=author, mapped=_parse_mappings(mappings), dates=dates, missing=missing, dry_run=dry_run
        )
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
    if isinstance(report, ListReport):
        if report.unnamed:
            examples = ", ".join(map(quoted, report.unnamed[:_PREVIEWED_PEOPLE]))
            echo(f"In use, but not in the list ({len(report.unnamed)}): {examples}.")
        total = f"{report.names} {report.noun}{'' if report.names == 1 else 's'}"
        counts = f"a new name for the {report.noun} of {_people(report.people)}"
    else:
        for line in chain(_preview(report, author) if dry_run else (), _consequences(report)):
            echo(line)
        total = _people(len(report.added) + len(report.updated) + report.unchanged)
        counts = f"{len(report.added)} added, {len(report.updated)} updated, {report.unchanged} unchanged"
        counts += f", and {len(report.left)} missing recorded as left" if report.left else ""
    if dry_run:
        echo(f"Would import {total} into {context.name}: {counts}. Nothing was stored.")
    else:
        echo(f"Imported {total} into {context.name}: {counts}.")
    echo(f"Store: {staff.location}")


def _consequences(report: ImportReport) -> Iterator[str]:
    """What the file's author may not have meant, so none of it is left out."""
    for person in report.left:
        yield f"Left on {person.left_on}: {_label(person)}"
    for person in report.brought_back:
        yield f"Brought back: {_label(person)}"
    for person, field, (old, new), author in report.overwritten:
        yield (
            f"Overwrites {_printable(author.agent)}'s edit of {author.today}: {_label(person)}, "
            f"{_printable(field)}: {_value(old)} -> {_value(new)}"
        )


def _label(person: Employee) -> str:
    return f"{_printable(person.id)} {_printable(person.name or '')}".rstrip()


def _parse_mappings(mappings: Sequence[str]) -> dict[str, str]:
    mapped: dict[str, str] = {}
    for mapping in mappings:
        header, _, field = (part.strip() for part in mapping.rpartition("="))
        if not header or not field:
            raise PersonnelError(f"--map takes COLUMN=FIELD, not {quoted(mapping)}.")
        if mapped.setdefault(header, field.lower()) != field.lower():
            raise PersonnelError(f"--map gives {quoted(header)} two fields. Keep one.")
    return mapped


def _show_mapping(progress: "_ProgressLine", sheet: str | None, destinations: Mapping[str, str]) -> None:
    progress.wipe()
    if sheet is not None:
        echo(f"Sheet: {_printable(sheet)}")
    width = max(len(_printable(header)) for header in destinations)
    for header, destination in destinations.items():
        echo(f"{_printable(header):<{width}} -> {destination}")


def _preview(report: ImportReport, author: Author) -> Iterator[str]:
    added = [(Employee(person.id), person) for person in report.added[:_PREVIEWED_PEOPLE]]
    for verb, pairs, count in (
        ("Add", added, len(report.added)),
        ("Update", report.updated, len(report.updated)),
    ):
        for old, new in pairs[:_PREVIEWED_PEOPLE]:
            yield f"{verb} {_label(new)}"
            change = Change.between(old, new, author)
            yield from islice(_changed_fields(change), _PREVIEWED_FIELDS)
            if len(change.fields) > _PREVIEWED_FIELDS:
                yield f"  And {len(change.fields) - _PREVIEWED_FIELDS} more."
        if count > _PREVIEWED_PEOPLE:
            yield f"{verb} {count - _PREVIEWED_PEOPLE} more."


def export_file(context: MountContext[Settings], file: Path | None) -> None:
    with local_staff(context, "Nothing was exported.") as staff:
        _require_local_source(context)
        write = writer_for(file) if file else write_csv
        if not (everyone := staff.store.everyone()):
            raise PersonnelError(
                f"The mount {context.name} has no staff yet, and serves only the fictional sample. "
                "Fill it with: regleta personnel import FILE"
            )
        rows = export_rows(everyone, datetime.now().astimezone().date())
        if file:
            write_file(file, write, rows)
            echo(
                f"Exported {_people(len(everyone))} to {file}, with salaries and the other sensitive fields."
            )
            return
        if sys.stdout.isatty():
            rows = ([_printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        write_csv(rows, sys.stdout.buffer, "utf-8")
        sys.stdout.buffer.flush()


def show_history(context: MountContext[Settings], employee_id: str | None, limit: int) -> None:
    with local_staff(context, "The history cannot be read.") as staff:
        changes = staff.store.history(employee_id, limit + 1)
    for change in changes[:limit]:
        echo("\n".join([_heading(change), *_changed_fields(change)]))
    if not changes:
        echo(f"No changes are recorded{'' if employee_id is None else f' for the id {quoted(employee_id)}'}.")
    elif len(changes) > limit:
        echo("There are older changes. Raise --limit to see them.", err=True)


def _heading(change: Change) -> str:
    author = change.author
    when = author.at.astimezone().isoformat(" ", "seconds")
    source = f", importing {_printable(author.file)}" if author.file else ""
    return f"{when} {_printable(author.agent)} {change.action} {_printable(change.employee_id)}{source}"


@contextmanager
def local_staff(context: MountContext[Settings], outcome: str) -> Iterator[LocalStaff]:
    """An expected failure ends the command, with `outcome` before its cause."""
    try:
        staff = LocalStaff(
            context.name,
            context.data_dir,
            context.settings.database,
            base_dir=context.base_dir,
            memory=context if context.settings.source == "local" else None,
        )
        try:
            yield staff
        finally:
            staff.disconnect()
    except PersonnelError as error:
        raise RegletaError(f"{outcome} {error}") from error


def _require_local_source(context: MountContext[Settings]) -> None:
    if context.settings.source != "local":
        raise PersonnelError(
            f'The mount {context.name} has source = "{context.settings.source}", so its staff is in the '
            'backend. Files go in and out of a mount with source = "local".'
        )


class _ProgressLine:
    """On a terminal, one line with a running clock, which is wiped afterwards. In a pipe, a line a step."""

    def __init__(self) -> None:
        self._live: Progress | None = None

    def show(self, step: str) -> None:
        if not sys.stderr.isatty():
            echo(f"{step}...", err=True)
            return
        if self._live is None:
            self._live = _start_live_line()
        self._live.update(self._live.task_ids[0], description=step)

    def wipe(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None


def _start_live_line() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    live = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    live.add_task("", total=None)
    live.start()
    return live


def _printable(text: str) -> str:
    """A terminal would obey the control characters in someone's text."""
    return text if text.isprintable() else repr(text)


def _people(count: int) -> str:
    return f"{count} {'person' if count == 1 else 'people'}"


def _changed_fields(change: Change) -> Iterator[str]:
    for name, (old, new) in change.fields.items():
        yield f"  {_printable(name)}: {_value(old)} -> {_value(new)}"


def _value(text: str | None) -> str:
    return "none" if text is None else repr(text)
