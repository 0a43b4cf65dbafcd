"""Excel workbooks.

openpyxl writes them. It does not read them here: its streaming reader shows neither merged cells nor
formulas that have no saved result, and would take all the time that a large import has.
"""

import posixpath
import re
import zlib
from collections.abc import Collection, Iterable
from datetime import date
from io import BytesIO
from typing import IO, Any, NamedTuple
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from regleta_personnel.adapters.xlsx.sheet import (
    MAX_UNPACKED,
    Lookups,
    Renderer,
    SheetReader,
    builtin_format,
    elements,
    renderer,
    shared_strings,
)
from regleta_personnel.application.importing.table import (
    MAX_HEADER_ROW,
    Rows,
    ShowProgress,
    could_be_staff,
    row_counter,
)
from regleta_personnel.application.queries import ExportRow, ExportValue
from regleta_personnel.domain.employee import PersonnelError, quoted

_MAX_SHEETS = 200
_TRUE = ("1", "true")
# RuntimeError is zipfile's for a password, and for a kind of compression that it lacks.
_CORRUPTION_ERRORS = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ExpatError,
    LookupError,
    ValueError,
)

_MAX_CELL_LENGTH = 32_767
# Before this day spreadsheets disagree on the calendar.
_EARLIEST = date(1900, 3, 1)
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-f]{4})", re.IGNORECASE)


class _Sheet(NamedTuple):
    name: str
    part: str
    hidden: bool

    def __str__(self) -> str:
        return quoted(self.name) + " (hidden)" * self.hidden


def read_xlsx(
    content: bytes, wanted: str | None, mapped: Collection[str], progress: ShowProgress
) -> tuple[str, Rows]:
    """The sheet's name, and its rows."""
    try:
        with ZipFile(BytesIO(content)) as archive:
            workbook = _Workbook(archive)
            sheet = workbook.staff_sheet(mapped) if wanted is None else workbook.named(wanted)
            return sheet.name, workbook.rows(sheet, progress)
    except _CORRUPTION_ERRORS as error:
        raise PersonnelError(
            f"The file is damaged, or is no XLSX workbook: {quoted(str(error))}. Export or save it again."
        ) from error


class _Workbook:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise PersonnelError(
                f"The workbook unpacks to more than {MAX_UNPACKED // 1_000_000} MB. Split it."
            )
        if "_rels/.rels" not in archive.namelist() or "xl/workbook.bin" in archive.namelist():
            raise PersonnelError(
                "The file is an archive or another kind of workbook. Save it as XLSX or CSV."
            )
        main = dict(self._links("").values())["officeDocument"]
        links = self._links(main)
        parts = dict(links.values())
        found = elements(archive, main, "sheet", "workbookPr", "calcPr")
        self._sheets = [
            _Sheet(sheet["name"], links[sheet["id"]][1], sheet.get("state", "visible") != "visible")
            for name, sheet in found
            if name == "sheet" and links.get(sheet["id"], ("",))[0] == "worksheet"
        ]
        if not 0 < len(self._sheets) <= _MAX_SHEETS:
            raise PersonnelError(f"A workbook must have 1 to {_MAX_SHEETS} sheets, not {len(self._sheets)}.")
        switches = {key for _, attributes in found for key, value in attributes.items() if value in _TRUE}
        self._lookups = Lookups(
            shared_strings(archive, parts["sharedStrings"]) if "sharedStrings" in parts else [],
            self._styles(parts["styles"], "date1904" in switches) if "styles" in parts else [],
            recalculates="fullCalcOnLoad" in switches,
        )

    def named(self, wanted: str) -> _Sheet:
        for sheet in self._sheets:
            if sheet.name.strip().casefold() == wanted.strip().casefold():
                return sheet
        raise PersonnelError(f"--sheet names {quoted(wanted)}, but the sheets are {_names(self._sheets)}.")

    def staff_sheet(self, mapped: Collection[str]) -> _Sheet:
        if len(self._sheets) == 1:
            return self._sheets[0]
        tops = {sheet: self._top(sheet) for sheet in self._sheets}
        plausible = [sheet for sheet, top in tops.items() if not sheet.hidden and could_be_staff(top, mapped)]
        if len(plausible) > 1:
            raise PersonnelError(
                f"Several sheets could be the staff list: {_names(plausible)}. Name one with --sheet."
            )
        choices = plausible or [sheet for sheet, top in tops.items() if top] or self._sheets[:1]
        if len(choices) > 1 or choices[0].hidden:
            raise PersonnelError(
                f"No visible sheet looks like a staff list. Name one with --sheet: {_names(choices)}."
            )
        return choices[0]

    def rows(self, sheet: _Sheet, progress: ShowProgress) -> Rows:
        reader, count = SheetReader(self._lookups), row_counter(progress)
        for _ in reader.steps(self._archive, sheet.part):
            count(len(reader.rows))
        return reader.table()

    def _top(self, sheet: _Sheet) -> Rows:
        reader = SheetReader(self._lookups)
        try:
            for _ in reader.steps(self._archive, sheet.part):
                if len(reader.rows) > MAX_HEADER_ROW:
                    break
        except PersonnelError:
            # A calendar with a column for each day must not stop the import of the sheet beside it.
            return reader.rows[: MAX_HEADER_ROW + 1] or [[""]]
        return reader.rows[: MAX_HEADER_ROW + 1]

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that this one refers to, by id."""
        folder, name = posixpath.split(part)
        found = elements(self._archive, posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
        return {
            link["Id"]: (
                posixpath.basename(link["Type"]),
                posixpath.normpath(posixpath.join("/", folder, link["Target"])).lstrip("/"),
            )
            for _, link in found
        }

    def _styles(self, part: str, from_1904: bool) -> list[Renderer]:
        custom: dict[int, str] = {}
        used: list[int] = []
        section = ""
        for name, attributes in elements(
            self._archive, part, "numFmt", "xf", "cellStyleXfs", "cellXfs", "dxfs"
        ):
            if name == "numFmt" and section != "dxfs":
                custom[int(attributes["numFmtId"])] = attributes["formatCode"][:255]
            elif name == "xf" and section == "cellXfs":
                used.append(int(attributes.get("numFmtId", 0)))
            elif name not in ("numFmt", "xf"):
                section = name
        epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH
        renderers = {
            number: renderer(custom.get(number, builtin_format(number)), epoch) for number in {*used}
        }
        return [renderers[number] for number in used]


def _names(sheets: Collection[_Sheet]) -> str:
    return ", ".join(map(str, sheets))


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
    if len(text) > _MAX_CELL_LENGTH:
        raise PersonnelError(
            f"Row {row} has more than a cell's {_MAX_CELL_LENGTH:,} characters. Export to CSV."
        )
    return text


def _cell(sheet: Any, value: ExportValue) -> object:
    if not isinstance(value, str) or value[:1].isalnum():
        return value
    # openpyxl would take "=..." for a formula and "#N/A" for an error. The prefix outlasts an edit.
    cell = WriteOnlyCell(sheet, value)
    cell.data_type = "s"
    cell.quotePrefix = True
    return cell
