"""Reading and writing a staff list on disk. CSV is handled here; `xlsx` is loaded only for a workbook."""

import codecs
import csv
import io
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from regleta_personnel.application.importing.table import (
    MAX_BYTES,
    MAX_HEADER_ROW,
    Rows,
    ShowProgress,
    check_size,
    header_scores,
    row_counter,
)
from regleta_personnel.application.queries import ExportRow, ExportValue
from regleta_personnel.domain.employee import PersonnelError, quoted

_ZIP = b"PK\x03\x04"
# The container of both the old format and a workbook that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


_SEPARATORS = ",;\t|"
# A spreadsheet takes a cell for a formula by its first sign.
# One that expects semicolons or tabs starts a new cell at one, even inside our quotes.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"""(?:[^\S\t\r\n]|['"])*[-=+@－＝＋＠]"""
# An apostrophe marks text. One that is part of the text, where it would pass for the mark, gets a mark too.
_NEEDS_MARK = re.compile(rf"{_CELL_START}(?={_FORMULA})|^(?='+\d+\Z)")
_MARK = re.compile(rf"{_CELL_START}'(?={_FORMULA})|^'(?='*\d+\Z)")
# How some systems keep a spreadsheet from dropping the zeros of 007.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')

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
        from regleta_personnel.adapters.xlsx import read_xlsx

        name, rows = read_xlsx(content, sheet, mapped, progress)
        return StaffFile(rows, name)
    if sheet is not None:
        raise PersonnelError(f"--sheet is for workbooks, and {path} is text.")
    return StaffFile(read_csv(content, encoding, mapped, progress))


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() == ".csv":
        return write_csv
    if path.suffix.lower() == ".xlsx":
        from regleta_personnel.adapters.xlsx import write_xlsx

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


def read_csv(content: bytes, encoding: str, mapped: Collection[str], progress: ShowProgress) -> Rows:
    """The separator is the one that splits a row into the most headers, known or `mapped`."""
    text = _decode(content, encoding)
    lines = io.StringIO(text, newline="")
    separator = max(_SEPARATORS, key=lambda separator: _score(lines, separator, mapped))
    lines = io.StringIO(_without_padding(text, separator), newline="")
    marked = "'" in text or '="' in text
    rows: list[list[str]] = []
    count, width = row_counter(progress), 0
    try:
        # Strict, or a quote that is never closed would swallow every row after it.
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            rows.append([_unmarked(cell) for cell in row] if marked else row)
            width = max(width, len(row))
            check_size(len(rows), width)
            count(len(rows))
    except csv.Error as error:
        raise PersonnelError(f"Row {len(rows) + 1} is not valid CSV ({error}). Check its quotes.") from error
    return rows


def write_csv(rows: Iterable[ExportRow], file: IO[bytes], encoding: str = "utf-8-sig") -> None:
    """Excel needs the byte-order mark to read UTF-8."""
    csv.writer(codecs.getwriter(encoding)(file)).writerows(map(_cell, row) for row in rows)


def _cell(value: ExportValue) -> str:
    if isinstance(value, str):
        return _NEEDS_MARK.sub("'", value.replace("\0", "").strip())
    if value is None or isinstance(value, date):
        return str(value or "")
    # With exactly three decimals, 24.125 would be read back as thousands.
    return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value).removesuffix(".0"))


def _unmarked(cell: str) -> str:
    if cell.startswith("=") and (formula := _TEXT_FORMULA.fullmatch(cell)):
        return formula[1]
    return _MARK.sub("", cell) if "'" in cell else cell


def _without_padding(text: str, separator: str) -> str:
    """The csv module skips spaces before a quoted cell, but refuses them after it."""
    edge = rf"[{separator}\r\n]"
    if not re.search(rf'" ++(?:{edge}|\Z)', text):
        return text
    return re.sub(rf'(?:^|(?<={edge}))( *+"[^"]*+(?>""[^"]*+)*+")(?: ++(?={edge}|\Z))?', r"\1", text)


def _decode(content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise PersonnelError(
            f"{quoted(encoding)} is not an encoding. Try utf-8, cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise PersonnelError(
            f"The file is not {encoding} text. Name its encoding: Excel on Windows saves CSV for "
            "--encoding cp1252, and Unicode text for --encoding utf-16."
        ) from error


def _score(lines: io.StringIO, separator: str, mapped: Collection[str]) -> int:
    lines.seek(0)
    rows: list[list[str]] = []
    # The rows before a fault still count; the full reading will report it.
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), MAX_HEADER_ROW))
    return max(header_scores(rows, mapped), default=0)
