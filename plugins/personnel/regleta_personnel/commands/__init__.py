"""`regleta personnel ...`. Every `regleta --help` builds these, so each loads its work only when it runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from regleta import MountContext

if TYPE_CHECKING:
    from regleta_personnel.settings import Settings

Mount = Annotated[str | None, Option(metavar="NAME", help="The mount, if the plugin has several.")]


def build_commands(context_for: Callable[[str | None], MountContext[Settings]]) -> Typer:
    commands = Typer(no_args_is_help=True)

    @commands.callback()
    def personnel() -> None:
        """Manage the staff directory."""

    @commands.command("import")
    def import_(
        file: Annotated[Path, Argument(metavar="FILE", help="Staff, departments or jobs, in CSV or XLSX.")],
        mount: Mount = None,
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
        encoding: Annotated[str, Option(metavar="NAME", help="Of a CSV file, such as cp1252.")] = "utf-8",
        sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
        missing: Annotated[
            Literal["left", "keep"] | None,
            Option(case_sensitive=False, help="For active people whom a full list lacks."),
        ] = None,
        dry_run: Annotated[bool, Option("--dry-run", help="Show the changes, and store nothing.")] = False,
    ) -> None:
        """Import a staff list, merging it by id. If any row is wrong, nothing is imported."""
        from regleta_personnel.commands.actions import import_file

        import_file(
            context_for(mount),
            file,
            mappings=mappings or [],
            dates=dates,
            encoding=encoding,
            sheet=sheet,
            missing=missing,
            dry_run=dry_run,
        )

    @commands.command()
    def export(
        file: Annotated[
            str, Argument(metavar="[FILE]", help="Ending in .csv or .xlsx. With - or none, CSV is printed.")
        ] = "-",
        mount: Mount = None,
    ) -> None:
        """Write out everyone, with the sensitive fields."""
        from regleta_personnel.commands.actions import export_file

        export_file(context_for(mount), None if file == "-" else Path(file))

    @commands.command()
    def history(
        employee_id: Annotated[str | None, Argument(metavar="[ID]", help="Only this employee's.")] = None,
        mount: Mount = None,
        limit: Annotated[int, Option(min=1, max=1_000_000, metavar="N", help="How many to list.")] = 50,
    ) -> None:
        """List who changed what and when, newest first."""
        from regleta_personnel.commands.actions import show_history

        show_history(context_for(mount), employee_id, limit)

    @commands.command()
    def erase(
        employee_id: Annotated[str, Argument(metavar="ID", help="The employee's id.")],
        mount: Mount = None,
        yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
    ) -> None:
        """Remove a person, their history and what others' rows say of them, for good."""
        from regleta_personnel.commands.erasing import erase_person

        erase_person(context_for(mount), employee_id, confirmed=yes)

    return commands
