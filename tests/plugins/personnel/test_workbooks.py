"""XLSX as spreadsheets and HR systems write it. Everyone here is fictional."""

import random
import re
from datetime import date, datetime, time
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.utils.datetime import MAC_EPOCH

from regleta import RegletaError
from regleta_personnel.adapters import xlsx
from regleta_personnel.adapters.files import read_file
from regleta_personnel.domain.employee import Employee, PersonnelError

ROWS = [
    ["Employee ID", "Name", "Hire Date", "Salary"],
    ["007", "Ana Muñoz", date(2020, 1, 2), 1234.5],
    [8, "Li Wu", datetime.combine(date(2021, 2, 3), time(9, 30)), 24.125],
]
STAFF = {
    "007": Employee("007", "Ana Muñoz", hired_on=date(2020, 1, 2), salary=1234.5),
    "8": Employee("8", "Li Wu", hired_on=date(2021, 2, 3), salary=24.125),
}
SHEET = "xl/worksheets/sheet1.xml"


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in (sheets or {"Staff": ROWS}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def save(tmp_path):
    """`save(book, (part, pattern, replacement), ...)` also rewrites its XML, as another program would."""

    def write(book, *edits):
        path = tmp_path / "staff.xlsx"
        book.save(path)
        with ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        for part, pattern, replacement in edits:
            parts[part], count = re.subn(pattern, replacement, parts.get(part, ""))
            assert count, pattern
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for name, text in parts.items():
                archive.writestr(name, text)
        return path

    return write


def cell(reference, xml):
    return SHEET, f'<c r="{reference}".*?</c>', f'<c r="{reference}" {xml}</c>'


RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SHARED_NAME = (
    '<sst><si><r><t xml:space="preserve">Ana </t></r><r><rPr><b/></rPr><t>Muñoz_x000D_</t></r>'
    "<rPh><t>アナ</t></rPh></si></sst>"
)
WRITINGS = {
    "plain": [],
    "wrong dimensions": [(SHEET, '<dimension ref="[^"]*"', '<dimension ref="A1"')],
    "no references": [(SHEET, ' r="[^"]*"', "")],
    "prefixes": [(SHEET, "<(/?)(?=[a-z])", r"<\1x:"), (SHEET, "xmlns=", "xmlns:x=")],
    "formulas": [
        cell("B2", 't="str"><f>X1&amp;Y1</f><v>Ana Muñoz</v>'),
        cell("D2", "><f>2469/2</f><v>1234.4999999999998</v>"),
    ],
    "iso dates": [cell("C2", 't="d"><v>2020-01-02T00:00:00Z</v>')],
    "a float for an id": [cell("A3", "><v>8.0</v>")],
    "an amount typed among numbers": [cell("D2", 't="inlineStr"><is><t>1.234,50</t></is>')],
    "formatted to the last row": [
        (SHEET, "</sheetData>", '<row r="1048576"><c r="XFD1048576" s="1"/></row></sheetData>')
    ],
    "shared rich text": [
        ("xl/strings.xml", "^", SHARED_NAME),
        (
            "xl/_rels/workbook.xml.rels",
            "</Relationships>",
            rf'<Relationship Id="s" Type="{RELATIONSHIPS}/sharedStrings" Target="strings.xml"/>\g<0>',
        ),
        cell("B2", 't="s"><v>0</v>'),
    ],
}


@pytest.mark.parametrize("writing", WRITINGS)
def test_a_workbook_reads_the_same_however_it_was_written(run_import, stored, save, writing):
    run_import(save(workbook(), *WRITINGS[writing]))
    assert stored() == STAFF


def test_dates_counted_from_1904(run_import, stored, save):
    book = workbook()
    book.epoch = MAC_EPOCH
    run_import(save(book))
    assert stored() == STAFF


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (7, "00000", "00007"),
        (123456, "000", "123456"),
        (7, '"E"0000', "E0007"),
        (1234567, r"000\-00\-0000", "001-23-4567"),
        (34600111222, "General", "34600111222"),
        (1234.567, "#,##0", "1234.567"),
        (0.15, "0%", "0.15"),
        (900, "[$€-C0A] #,##0.00", "900 €"),
        (900, "[$-409]#,##0", "900"),
        (43832, "[$-F800]dddd, mmmm dd, yyyy", "2020-01-02"),
        (time(9, 30), "h:mm", "09:30:00"),
        (True, "General", "TRUE"),
        ("#N/A", "General", "#N/A"),
    ],
)
def test_a_format_gives_a_number_its_meaning(run_import, stored, save, value, number_format, text):
    book = workbook(Staff=[["id", "Note"], [1, value]])
    book.active["B2"].number_format = number_format
    run_import(save(book))
    assert stored()["1"].extra == {"Note": text}


def test_merged_titles_headers_and_values(run_import, stored, save):
    rows = [["Staff"], ["Employee ID", "Name", None, "Department"], [None, "First", "Last"]]
    book = workbook(Staff=[*rows, [1, "Ana", "Roa", "Sales"], [2, "Li", "Wu"], [3, "Bo", "Gil"]])
    for merged in "A1:D1", "A2:A3", "B2:C2", "D2:D3", "D4:D5":
        book.active.merge_cells(merged)
    run_import(save(book))
    assert [(person.name, person.department) for person in stored().values()] == [
        ("Ana Roa", "Sales"),
        ("Li Wu", "Sales"),
        ("Bo Gil", None),
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (cell("B2", 't="e"><v>#NUM!</v>'), "Row 2, column 'Name': A spreadsheet has replaced"),
        (cell("D3", 't="e"><v>#DIV/0!</v>'), "Row 3, column 'Salary': '#DIV/0!' is not an amount"),
        (cell("A2", "><v>1.2345678901234567E+18</v>"), "Row 2, column 'Employee ID': A spreadsheet has"),
        (cell("D2", "><f>1+1</f><v/>"), "Row 2, column 'Salary': The formula has no saved result"),
        (cell("D2", "><f>1+1</f><v>0</v>"), "Row 2, column 'Salary': The formula has no saved result"),
        (cell("B2", 't="s"><v>99</v>'), "damaged"),
        ((SHEET, "</sheetData>.*", ""), "damaged"),
        ((SHEET, "<worksheet", '<!DOCTYPE w [<!ENTITY a "b">]><worksheet'), "document type"),
        ((SHEET, "<sheetData>", "<a>" * 200), "nested too deeply"),
        ((SHEET, '<row r="3"', '<row r="999999999"'), "500,000 rows"),
        ((SHEET, 'r="D3"', 'r="XFD3"'), "500 columns"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_bad_workbook_is_refused_with_the_cause(run_import, stored, save, edit, message):
    with pytest.raises(RegletaError, match=re.escape(message)):
        run_import(save(workbook(), edit))
    assert stored() == {}


def test_totals_with_no_saved_result_are_skipped(run_import, stored, save):
    run_import(save(workbook(Staff=[*ROWS, ["Total", None, None, "=SUM(D2:D3)"]])))
    assert stored() == STAFF


def test_a_workbook_that_unpacks_to_too_much_is_refused(run_import, save, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_UNPACKED", 1_000_000)
    with pytest.raises(RegletaError, match="unpacks to more than 1 MB"):
        run_import(save(workbook(), (SHEET, "<sheetData>", " " * 1_000_000 + "<sheetData>")))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("staff.XLS", b"\xd0\xcf\x11\xe0", "save it as XLSX or CSV"),
        ("staff.ods", b"PK\x03\x04", "save it as XLSX or CSV"),
        ("staff.xlsx", b"\xd0\xcf\x11\xe0", "has a password"),
        ("staff.xlsx", b"PK\x03\x04 cut short", "damaged"),
        ("staff.xlsx", b"id,name\n1,Ana\n", "no XLSX workbook"),
    ],
)
def test_another_kind_of_file_is_named(run_import, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RegletaError, match=message):
        run_import(tmp_path / name)


def test_damage_anywhere_is_reported_or_harmless(save):
    path, seeded = save(workbook()), random.Random(1)
    whole, content = read_file(path, "utf-8", None, [], print), path.read_bytes()
    for position in seeded.sample(range(len(content)), 300):
        path.write_bytes(content[:position] + seeded.randbytes(1) + content[position + 1 :])
        try:
            assert read_file(path, "utf-8", None, [], print) == whole
        except PersonnelError:
            continue


def test_the_one_sheet_of_people_is_chosen_among_notes_and_hidden_sheets(run_import, stored, save):
    book = workbook(
        Notes=[["Column", "Meaning"], ["Employee ID", "From payroll"], ["Name", "As in the passport"]],
        Old=[ROWS[0], [9, "Bo"]],
        Departments=[["Department ID", "Department", "Manager ID"], [1, "Sales", 8]],
        Calendar=[list(range(1, 731))],
        Staff=ROWS,
    )
    book["Old"].sheet_state = "hidden"
    assert "Sheet: Staff\n" in run_import(save(book))
    assert stored() == STAFF
    assert "1 added" in run_import(save(book), "--sheet", "old")


def test_several_sheets_of_people_are_named(run_import, stored, save):
    path = save(workbook(Notes=[["Confidential"]], May=ROWS[:2], June=ROWS))
    with pytest.raises(RegletaError, match=r"staff list: 'May', 'June'\. Name one with --sheet"):
        run_import(path)
    with pytest.raises(RegletaError, match="the sheets are 'Notes', 'May', 'June'"):
        run_import(path, "--sheet", "July")
    run_import(path, "--sheet", "June")
    assert stored() == STAFF
