"""A table as a workbook, in which text is always a text cell."""

import re
from collections.abc import Iterable
from datetime import date
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from regleta_personnel.application.exporting import ExportRow, ExportValue
from regleta_personnel.domain.errors import PersonnelError

_LONGEST_CELL = 32_767
# Before this day spreadsheets disagree on the calendar.
_EARLIEST = date(1900, 3, 1)
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-f]{4})", re.IGNORECASE)


def write_xlsx(rows: Iterable[ExportRow], file: IO[bytes]) -> None:
    # Checked first, because openpyxl leaves a temporary file behind if it is interrupted.
    table = [[_storable(value, number) for value in row] for number, row in enumerate(rows, 1)]
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Staff")
    sheet.freeze_panes = "A2"
    for column in "ABCDEFGHIJKLM":
        # A date in a narrow column shows as ####.
        sheet.column_dimensions[column].width = 20
    for row in table:
        sheet.append([_cell(sheet, value) for value in row])
    workbook.save(file)


def _storable(value: ExportValue, row: int) -> ExportValue:
    if isinstance(value, date) and value < _EARLIEST:
        return value.isoformat()
    if not isinstance(value, str):
        return value
    text = _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    if len(text) > _LONGEST_CELL:
        raise PersonnelError(f"Row {row} has more than a cell's {_LONGEST_CELL:,} characters. Export to CSV.")
    return text


def _cell(sheet: Any, value: ExportValue) -> object:
    if not isinstance(value, str) or value[:1].isalnum():
        return value
    # openpyxl would take "=..." for a formula and "#N/A" for an error. The prefix outlasts an edit.
    cell = WriteOnlyCell(sheet, value)
    cell.data_type = "s"
    cell.quotePrefix = True
    return cell
