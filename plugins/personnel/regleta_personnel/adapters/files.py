"""Reading and writing a staff list on disk. CSV is handled here; `xlsx` is loaded only for a workbook."""

import codecs
import csv
import io
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from regleta_personnel.application.importing.headers import meanings
from regleta_personnel.application.importing.table import (
    MAX_BYTES,
    MAX_HEADER_ROW,
    Rows,
    ShowProgress,
    check_size,
    header_scores,
    is_code,
    row_counter,
)
from regleta_personnel.application.queries import ExportRow, ExportValue
from regleta_personnel.domain.employee import PersonnelError, quoted

_ZIP = b"PK\x03\x04"
# The container of both the old format and a workbook that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


_SEPARATORS = ",;\t|"
# With the other half of each in UTF-16.
_PADDING = f"{_SEPARATORS} \r\n\0".encode()
_CHUNK = 1 << 20
_LINE_END = re.compile(r"\r\n?|\n")
# With the empty ones. A sheet has 1,048,576.
_MAX_LINES = 2_000_000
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


class _Record(NamedTuple):
    row: int
    line: int
    last_line: int
    length: int
    """The number of cells in the file."""
    cells: list[str]
    """Without the empty ones past the last column that is in use so far."""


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
            content = file.read(min(_size_without_padding(file), MAX_BYTES + 1))
    except OSError as error:
        raise PersonnelError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise PersonnelError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB. Split it.")
    return content


def _size_without_padding(file: IO[bytes]) -> int:
    """Roughly, so that a million empty rows at the end take no memory and do not count as too large."""
    if not file.seekable():
        return MAX_BYTES + 1
    chunk = file.seek(0, os.SEEK_END) // _CHUNK
    while chunk:
        file.seek(chunk * _CHUNK)
        if file.read(_CHUNK).translate(None, _PADDING):
            break
        chunk -= 1
    file.seek(0)
    # The last row that holds something may end in the next chunk.
    return (chunk + 2) * _CHUNK


def read_csv(content: bytes, encoding: str, mapped: Collection[str], progress: ShowProgress) -> Rows:
    """The separator is the one that splits a row into the most headers, known or `mapped`."""
    text = _without_empty_end(_decode(content, encoding))
    lines = io.StringIO(text, newline="")
    separator = max(_SEPARATORS, key=lambda separator: _score(lines, separator, mapped))
    records = list(_records(_without_padding(text, separator), separator, progress))
    if not records:
        return []
    scores = header_scores([record.cells for record in records[:MAX_HEADER_ROW]], mapped)
    header = records[scores.index(max(scores))]
    _check_long_records(text, records, header, separator)
    marked = "'" in text or '="' in text
    width = min(header.length, max(len(record.cells) for record in records))
    rows: list[Sequence[str]] = [()] * records[-1].row
    for record in records:
        # One empty cell past the header's last is kept, as the sign of values that have shifted.
        length = min(record.length, width) + (record.length > header.length)
        cells = record.cells
        cells += [""] * (length - len(cells))
        rows[record.row - 1] = [_unmarked(cell) for cell in cells] if marked else cells
    return rows


def _without_empty_end(text: str) -> str:
    """A spreadsheet saves every row that was ever formatted, which may be all of them."""
    end = _LINE_END.search(text, len(text.rstrip(f"{_SEPARATORS} \r\n")))
    return text[: end.end()] if end else text


def _records(text: str, separator: str, progress: ShowProgress) -> Iterator[_Record]:
    """The rows that hold something."""
    # Strict, or a quote that is never closed would swallow every row after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    count = row_counter(progress)
    row = line = filled = width = 0
    try:
        for row, cells in enumerate(reader, 1):
            if row > _MAX_LINES:
                raise PersonnelError(f"The file has more than {_MAX_LINES:,} rows, with the empty ones.")
            if any(cells):
                if any(cells[width:]):
                    width = max(position for position, cell in enumerate(cells, 1) if cell)
                filled += 1
                check_size(filled, width)
                count(filled)
                yield _Record(row, line + 1, reader.line_num, len(cells), cells[:width])
            line = reader.line_num
    except csv.Error as error:
        raise PersonnelError(f"Row {row + 1} is not valid CSV ({error}). Check its quotes.") from error


def _check_long_records(text: str, records: Sequence[_Record], header: _Record, separator: str) -> None:
    long = [record for record in records if record.last_line > record.line and record.row > header.row]
    lines = _LINE_END.split(text, long[-1].line) if long else []
    spacing = re.compile(rf'(?:"[^"]*"|[^"{separator}]*)[{separator}] ')
    for record in long:
        spaced = any(spacing.match(lines[each.line - 1]) for each in (header, record))
        _check_quotes(record, header, separator, spaced)


def _check_quotes(record: _Record, header: _Record, separator: str, spaced: bool) -> None:
    """A stray quote that a later one closes is valid CSV, but puts the rows between them in one cell."""
    first, *others = _LINE_END.split(separator.join(_as_typed(record, separator)))
    ids = (n for n, cell in enumerate(header.cells) if any(m.field == "id" for m in meanings(cell)))
    key, own = next(ids, 0), first.split(separator)
    own_id = own[key].strip() if key < len(own) else ""
    swallowed = []
    for number, line in enumerate(others, record.line + 1):
        cells = line.split(separator)
        fits = max(2, len(header.cells)) <= len(cells) and len(cells) in (len(header.cells), header.length)
        # Prose and addresses have a space after a comma.
        if len(cells) < max(2, key + 1) or (cells[1].startswith(" ") and not spaced):
            continue
        theirs = cells[key].strip()
        # Rows that are typed by hand may be of any length. But 1,500 is a number.
        has_id = is_code(own_id) and _shape(theirs) == _shape(own_id) and not cells[1][:1].isdigit()
        if has_id or (fits and theirs and (not own_id or is_code(theirs) == is_code(own_id))):
            swallowed.append(number)
    if swallowed:
        lines = f"line {swallowed[0]}" if len(swallowed) == 1 else f"lines {swallowed[0]} to {swallowed[-1]}"
        raise PersonnelError(
            f"A quote on line {record.line} is closed only on line {record.last_line}, so one cell holds "
            f"what look like other people's rows: {lines}. Remove the stray quotes. If it is one cell, "
            "import the file as XLSX."
        )


def _shape(code: str) -> str:
    return re.sub(r"\d+", "0", code)


def _as_typed(record: _Record, separator: str) -> Iterator[str]:
    """The cells, such that only those of several lines come apart at a separator."""
    for cell in record.cells:
        yield cell if _LINE_END.search(cell) else cell.replace(separator, "")
    yield from [""] * (record.length - len(record.cells))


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
