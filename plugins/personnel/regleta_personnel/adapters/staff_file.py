"""A staff list on disk, in whichever format."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import IO, NamedTuple

from regleta_personnel.adapters.csv_file import read_csv, write_csv
from regleta_personnel.application.exporting import ExportRow
from regleta_personnel.application.importing.limits import MAX_BYTES
from regleta_personnel.application.importing.progress import ShowProgress
from regleta_personnel.application.importing.table import Rows
from regleta_personnel.domain.errors import PersonnelError

_ZIP = b"PK\x03\x04"
# The container of both the old format and a workbook that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")

Writer = Callable[[Iterable[ExportRow], IO[bytes]], None]


class StaffFile(NamedTuple):
    rows: Rows
    sheet: str | None = None


def read_file(
    path: Path, encoding: str, sheet: str | None, mapped: Collection[str], progress: ShowProgress
) -> StaffFile:
    content, suffix = _content(path), path.suffix.lower()
    if not content:
        raise PersonnelError("The file is empty.")
    if suffix in _OTHER_WORKBOOKS:
        raise PersonnelError(f"A {suffix} file cannot be read. Open {path} and save it as XLSX or CSV.")
    if content.startswith(_COMPOUND_FILE):
        raise PersonnelError(
            f"{path} has a password, or is in Excel's old format. Save it as CSV, or XLSX with no password."
        )
    if content.startswith(_ZIP) or suffix in (".xlsx", ".xlsm"):
        from regleta_personnel.adapters.xlsx.reading import read_xlsx

        name, rows = read_xlsx(content, sheet, mapped, progress)
        return StaffFile(rows, name)
    if sheet is not None:
        raise PersonnelError(f"--sheet is for workbooks, and {path} is text.")
    return StaffFile(read_csv(content, encoding, mapped, progress))


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() == ".csv":
        return write_csv
    if path.suffix.lower() == ".xlsx":
        from regleta_personnel.adapters.xlsx.writing import write_xlsx

        return write_xlsx
    raise PersonnelError(f"The name {path} must end in .csv or .xlsx.")


def write_file(path: Path, write: Writer, rows: Iterable[ExportRow]) -> None:
    """The file appears whole or not at all, and only its owner may read it, as is the way of `mkstemp`."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".export-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                write(rows, file)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise PersonnelError(f"Cannot write {path}: {error.strerror}.") from error


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PersonnelError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise PersonnelError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB. Split it.")
    return content
