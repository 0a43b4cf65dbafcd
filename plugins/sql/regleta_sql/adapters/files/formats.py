"""Reads CSV, XLSX and JSON Lines files as rows of text."""

import codecs
import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from regleta_sql.domain.errors import SqlError

MAX_COLUMNS = 2000
MAX_UNPACKED_BYTES = 500_000_000
MAX_SHEET_CELLS = 20_000_000
HEAD_ROWS = 100
"""How far down the separator and the header are looked for."""

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
_UNCALCULATED = re.compile(rb'<c\s(?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')


@dataclass
class Sheet:
    """One table's rows. What reading finds out is complete once `rows` is exhausted."""

    rows: Iterable[list[str]] = ()
    name: str = ""
    header: list[str] | None = None
    """None where it has to be found among the rows."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    stored_numbers: set[int] = field(default_factory=set)
    """The columns where the format itself holds a number, so that its point is a decimal point."""


def read_csv(path: Path) -> Sheet:
    encoding = _encoding(path)
    with path.open(encoding=encoding, newline="") as file:
        head = list(islice(file, HEAD_ROWS))
    if any("\0" in line for line in head):
        raise SqlError("it is not text. Save it as CSV in UTF-8.")
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', head[0], re.IGNORECASE) if head else None
    separator = declared[1] if declared else max("\t;|,", key=lambda mark: _fit(head, mark))

    def rows() -> Iterator[list[str]]:
        with path.open(encoding=encoding, newline="") as file:
            lines = chain([""], islice(file, 1, None)) if declared else file
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                yield from reader
            except csv.Error as error:
                raise SqlError(
                    f"a quote at or before line {reader.line_num} is stray or not closed ({error}). "
                    "Put the whole cell in quotes, and double the quotes inside it."
                ) from error

    notes = ["The file is not UTF-8, and was read as Windows-1252."] if encoding == "cp1252" else []
    return Sheet(rows(), separator=separator, notes=notes)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
    try:
        with path.open(encoding="utf-8", newline="") as text:
            while text.read(1 << 20):
                pass
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _fit(lines: list[str], separator: str) -> tuple[float, bool]:
    """The share of rows that it cuts to one width. Commas lose a tie, as numbers and prose have them too."""
    rows = list(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, separator == ","
    lone_numbers = (re.fullmatch(r"\W*[\d.]+,\d+\W*", separator.join(row)) for row in rows[1:])
    if len(rows[0]) == 1 and all(lone_numbers):
        return -1, False  # One column, with decimal commas.
    return (max(widths.values()) + widths.total()) / len(rows), separator != ","


def read_workbook(path: Path) -> list[Sheet]:
    notes = _inspect(path)
    with CalamineWorkbook.from_path(path) as workbook:
        shown = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        if len(shown) < len(workbook.sheet_names):
            notes.append("The workbook's hidden sheets are left out.")
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in shown]
    return [_worksheet(sheet, notes) for sheet in sheets if sheet.height]


def _inspect(path: Path) -> list[str]:
    """Refuses what would exhaust memory: calamine allocates a sheet's whole rectangle, or aborts."""
    uncalculated = 0
    with ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise SqlError(f"it unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Save it as CSV or Parquet.")
        for part in archive.infolist():
            with archive.open(part) as file:
                content = file.read(part.file_size + 1)
            width = height = 0
            for cell in _FILLED_CELL.finditer(content):
                column = 0
                for letter in cell[1]:
                    column = column * 26 + letter - ord("A") + 1
                width, height = max(width, column), max(height, int(cell[2]))
            if width * height > MAX_SHEET_CELLS:
                raise SqlError(f"a sheet spans over {MAX_SHEET_CELLS:,} cells. Delete stray cells far out.")
            uncalculated += bool(_UNCALCULATED.search(content))
    note = "The workbook has formulas with no saved result, which are NULL: open it in Excel and save it."
    return [note] if uncalculated else []


def _worksheet(source: CalamineSheet, notes: list[str]) -> Sheet:
    sheet = Sheet(name=source.name, notes=list(notes))
    if source.merged_cell_ranges:
        sheet.notes.append("The sheet has merged cells: the first holds the value, and the others are NULL.")

    def text(position: int, cell: object) -> str:
        match cell:
            case float():
                sheet.stored_numbers.add(position)
                # Excel shows 15 digits: the rest is the noise of binary arithmetic.
                return format(
                    Decimal(cell if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.15g}"), "f"
                )
            case CellError():
                return cell.value
            case timedelta():
                minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
                return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        return str(cell)

    rows = source.to_python(skip_empty_area=False, preserve_errors=True)
    sheet.rows = ([text(*cell) for cell in enumerate(row)] for row in rows)
    return sheet


def read_json_lines(path: Path, hides: Callable[[str], bool]) -> Sheet:
    """Objects and lists become JSON text, without the keys that are hidden at any depth."""
    sheet = Sheet()
    positions: dict[str, int] = {}

    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items() if not hides(key)}
        return [shown(item) for item in value] if isinstance(value, list) else value

    def text(position: int, value: object) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Decimal):
            sheet.stored_numbers.add(position)
            return str(value)
        return "" if value is None else json.dumps(shown(value), ensure_ascii=False, default=float)

    # A key may first appear on the last line, so the header takes a pass of its own.
    for record in _records(path):
        for key in record:
            positions.setdefault(key, len(positions))
        if len(positions) > MAX_COLUMNS:
            raise SqlError(f"it has over {MAX_COLUMNS} different keys.")
    sheet.header = list(positions)
    sheet.rows = ([text(at, record.get(key)) for key, at in positions.items()] for record in _records(path))
    return sheet


def _records(path: Path) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object)
    with path.open(encoding=_encoding(path)) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            record = None
            with suppress(ValueError, RecursionError):
                record = decoder.decode(line)
            if not isinstance(record, dict):
                raise SqlError(f"line {number} is not one whole JSON object with each key once.")
            yield record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("A key is repeated.")
    return record
