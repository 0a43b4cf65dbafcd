"""Reads the sheets of an XLSX workbook as rows of text."""

import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from regleta_sql.adapters.files.formats import Sheet
from regleta_sql.domain.errors import SqlError

MAX_UNPACKED_BYTES = 500_000_000
MAX_SHEET_CELLS = 20_000_000

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
_UNCALCULATED = re.compile(rb'<c\s(?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_STYLE = re.compile(rb"""\ss=["'](\d+)""")
_PADDED = re.compile(r"0(?:-?0)+")

_Formats = dict[tuple[int, int], str]
"""By row and column, from zero."""


def read_workbook(path: Path) -> list[Sheet]:
    with ZipFile(path) as archive:
        notes = _inspect(archive)
        padded = _padded_cells(archive)
    with CalamineWorkbook.from_path(path) as workbook:
        shown = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        if len(shown) < len(workbook.sheet_names):
            notes.append("The workbook's hidden sheets are left out.")
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in shown]
    return [_worksheet(sheet, notes, padded.get(sheet.name, {})) for sheet in sheets if _is_filled(sheet)]


def _is_filled(sheet: CalamineSheet) -> bool:
    return bool(sheet.height) and any(str(cell).strip() for row in sheet.iter_rows() for cell in row)


def _inspect(archive: ZipFile) -> list[str]:
    """Refuses what would exhaust memory: calamine allocates a sheet's whole rectangle, or aborts."""
    uncalculated = 0
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise SqlError(f"it unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Save it as CSV or Parquet.")
    for part in archive.infolist():
        with archive.open(part) as file:
            content = file.read(part.file_size + 1)
        width = height = 0
        for row, column in map(_position, _FILLED_CELL.finditer(content)):
            width, height = max(width, column + 1), max(height, row + 1)
        if width * height > MAX_SHEET_CELLS:
            raise SqlError(f"a sheet spans over {MAX_SHEET_CELLS:,} cells. Delete stray cells far out.")
        uncalculated += bool(_UNCALCULATED.search(content))
    note = "The workbook has formulas with no saved result, which are NULL: open it in Excel and save it."
    return [note] if uncalculated else []


def _worksheet(source: CalamineSheet, notes: list[str], padded: _Formats) -> Sheet:
    sheet = Sheet(name=source.name, one_column=source.width == 1, notes=list(notes))
    if source.merged_cell_ranges:
        sheet.notes.append("The sheet has merged cells: the first holds the value, and the others are NULL.")

    def text(line: int, position: int, cell: object) -> str:
        match cell:
            case float() if (line, position) in padded and cell.is_integer() and cell >= 0:
                return _padded(int(cell), padded[line, position])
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

    rows: Sequence[Sequence[object]] = source.to_python(skip_empty_area=False, preserve_errors=True)
    sheet.rows = ([text(line, *cell) for cell in enumerate(row)] for line, row in enumerate(rows))
    return sheet


def _position(cell: re.Match[bytes]) -> tuple[int, int]:
    column = reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, cell[1], 0)
    return int(cell[2]) - 1, column - 1


def _padded_cells(archive: ZipFile) -> dict[str, _Formats]:
    """By sheet, the cells with a format such as 00000, which shows a code. Calamine reads no formats."""

    def elements(part: str, path: str) -> list[dict[str, str]]:
        if part not in archive.namelist():
            return []
        return [element.attrib for element in ElementTree.fromstring(archive.read(part)).iterfind(path)]

    codes = {
        each["numFmtId"]: re.sub(r'[\\"]|;@$', "", each["formatCode"])
        for each in elements("xl/styles.xml", "{*}numFmts/*")
    }
    styles = {
        index: code
        for index, each in enumerate(elements("xl/styles.xml", "{*}cellXfs/*"))
        if _PADDED.fullmatch(code := codes.get(each.get("numFmtId", ""), ""))
    }
    if not styles:
        return {}
    parts = {each["Id"]: each["Target"] for each in elements("xl/_rels/workbook.xml.rels", "*")}
    sheets = {}
    for sheet in elements("xl/workbook.xml", "{*}sheets/*"):
        part = next(parts[value] for key, value in sheet.items() if key.endswith("}id"))
        sheets[sheet["name"]] = {
            _position(cell): styles[int(style[1])]
            for cell in _FILLED_CELL.finditer(archive.read(part[1:] if part[0] == "/" else f"xl/{part}"))
            if (style := _STYLE.search(cell[0])) and int(style[1]) in styles
        }
    return sheets


def _padded(number: int, code: str) -> str:
    digits = list(str(number).zfill(code.count("0")))
    shown = [digits.pop() if mark == "0" else mark for mark in reversed(code)]
    return "".join([*digits, *reversed(shown)])
