"""`regleta personnel ...`: each command takes its options, calls a use case and words the outcome."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer, echo

from regleta import MountContext, RegletaError
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.errors import PersonnelError, quoted


def build_commands(context_for: Callable[[str | None], MountContext[None]]) -> Typer:
    commands = Typer(no_args_is_help=True)

    @commands.callback()
    def personnel() -> None:
        """Manage the staff directory."""

    @commands.command("import")
    def import_file(
        file: Annotated[Path, Argument(metavar="FILE", help="A staff list in CSV.")],
        mount: Annotated[
            str | None, Option(metavar="NAME", help="The mount to fill, if the plugin has several.")
        ] = None,
        mappings: Annotated[
            list[str] | None,
            Option(
                "--map", metavar="COLUMN=FIELD", help="Read a column as a field, or as extra. Repeatable."
            ),
        ] = None,
        dates: Annotated[
            Literal["dmy", "mdy"] | None,
            Option(case_sensitive=False, help="Day or month first, where the file does not settle it."),
        ] = None,
        encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
    ) -> None:
        """Import a staff list, merging it by id. If any row is wrong, nothing is imported."""
        # Every `regleta --help` builds this command, so the importer loads only when it runs.
        from regleta_personnel.adapters.csv_file import read_csv
        from regleta_personnel.adapters.local import LocalStaff
        from regleta_personnel.application.importing.findings import listed
        from regleta_personnel.application.importing.staff_import import ImportOptions, import_staff

        context = context_for(mount)
        staff = LocalStaff(context.name, context.data_dir)
        author = Author("admin", datetime.now().astimezone(), file.name)
        try:
            options = ImportOptions(author=author, mapped=_parse_mappings(mappings or []), dates=dates)
            rows = read_csv(file, encoding, options.mapped)
            with staff.store.importing() as transaction:
                report = import_staff(rows, options, transaction, _show_mapping)
        except PersonnelError as error:
            raise RegletaError(f"Nothing was imported. {error}") from error
        for note in report.findings.notes:
            echo(note)
        for warning in listed(report.findings.warnings):
            echo(f"Warning: {warning}")
        total = report.added + report.updated + report.unchanged
        echo(
            f"Imported {total} {'person' if total == 1 else 'people'} into {context.name}: "
            f"{report.added} added, {report.updated} updated, {report.unchanged} unchanged."
        )
        echo(f"Store: {staff.path}")

    return commands


def _parse_mappings(mappings: Sequence[str]) -> dict[str, str]:
    mapped: dict[str, str] = {}
    for mapping in mappings:
        header, _, field = (part.strip() for part in mapping.rpartition("="))
        if not header or not field:
            raise PersonnelError(f"--map takes COLUMN=FIELD, not {quoted(mapping)}.")
        if mapped.setdefault(header, field.lower()) != field.lower():
            raise PersonnelError(f"--map gives {quoted(header)} two fields. Keep one.")
    return mapped


def _show_mapping(destinations: Mapping[str, str]) -> None:
    shown = {header if header.isprintable() else quoted(header): to for header, to in destinations.items()}
    width = max(map(len, shown))
    for header, destination in shown.items():
        echo(f"{header:<{width}} -> {destination}")
