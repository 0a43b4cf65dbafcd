"""`regleta personnel export`."""

import sys
from datetime import datetime
from pathlib import Path

from typer import echo

from regleta import MountContext
from regleta_personnel.adapters.csv_file import write_csv
from regleta_personnel.adapters.staff_file import write_file, writer_for
from regleta_personnel.application.exporting import export_rows
from regleta_personnel.commands.local import local_staff, require_local_source
from regleta_personnel.commands.terminal import people, printable
from regleta_personnel.domain.errors import PersonnelError
from regleta_personnel.settings import Settings


def export_file(context: MountContext[Settings], file: Path | None) -> None:
    with local_staff(context, "Nothing was exported.") as staff:
        require_local_source(context)
        write = writer_for(file) if file else write_csv
        if not (everyone := staff.store.everyone()):
            raise PersonnelError(
                f"The mount {context.name} has no staff yet, and serves only the fictional sample. "
                "Fill it with: regleta personnel import FILE"
            )
        rows = export_rows(everyone, datetime.now().astimezone().date())
        if file:
            write_file(file, write, rows)
            echo(f"Exported {people(len(everyone))} to {file}, with salaries and the other sensitive fields.")
            return
        if sys.stdout.isatty():
            rows = ([printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        write_csv(rows, sys.stdout.buffer, "utf-8")
        sys.stdout.buffer.flush()
