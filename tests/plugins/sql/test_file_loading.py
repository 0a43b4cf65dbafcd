"""Data files, as people save them, become tables with the right types."""

import random
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import duckdb
import openpyxl
import pytest

from regleta_sql.adapters.files import workbooks
from regleta_sql.adapters.files.loading import load
from regleta_sql.domain.errors import SqlError

at = datetime.fromisoformat


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture
def read(connection, tmp_path):
    def read(content, name="t.csv", hidden=()):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table, *_ = tables = load(connection, path, lambda *names: ".".join(names) in hidden)
        rows = connection.execute(f'FROM "{table.name}"').fetchall()
        names = [column[0] for column in connection.description]
        for each in tables:
            connection.execute(f'DROP TABLE "{each.name}"')
        return names, rows, table

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_european_export(read, encoding):
    text = "sep=;\r\nVentas, año 2024;;;\r\n;;;\r\ncódigo;day;sum;\r\n007;13/01/2024;1.234,50;\r\n"
    names, rows, table = read(text.encode(encoding))
    assert (names, rows) == (["código", "day", "sum"], [("007", date(2024, 1, 13), Decimal("1234.5"))])
    assert "leading zeros" in table.reasons["código"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1.234|2.5", [Decimal("1.234"), Decimal("2.5")]),
        ("1.234|1.234.567|N/A", [1234, 1234567, None]),
        ("$1,200.10|($0.20)", [Decimal("1200.10"), Decimal("-0.20")]),
        ("1 234|9007199254740993", [1234, 9007199254740993]),
        ("1.5e-3|2", [0.0015, 2]),
        ("03/04/2024|12/31/2024 1:05 PM", [at("2024-03-04"), at("2024-12-31 13:05")]),
        ("2024-01-01T01:00:00+02:00", [at("2023-12-31 23:00")]),
        ("3 Feb 2024|March 4, 2024", [date(2024, 2, 3), date(2024, 3, 4)]),
        ("TRUE|false", [True, False]),
        ("09:30", [time(9, 30)]),
        ("03/04/2024", "day or the month"),
        ("13/04/2024|04/13/2024", "another way"),
        ("2024-02-30|2024-02-01", "others are not"),
        ("13/04/24", "two-digit"),
        ("1.234", "thousands"),
        ("1.1|1.2|1.10", "versions"),
        ("1.1|1.10|1.05", [Decimal("1.1"), Decimal("1.1"), Decimal("1.05")]),
        ("$5|€5", "currencies"),
        ("12345678901234567890123", "every digit"),
        ("+34600123456", "phone"),
        pytest.param("1|" * 3000 + "01", "leading zeros", id="late zero"),
    ],
)
def test_a_column_is_typed_or_says_why_not(read, cells, expected):
    _, rows, table = read("k;v\n" + "".join(f"x;{cell}\n" for cell in cells.split("|")))
    if isinstance(expected, str):
        assert expected in table.reasons["v"]
        expected = cells.split("|")
    assert [row[1] for row in rows] == expected


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
def test_amounts_are_exact_however_they_are_written(read, marks):
    draw = random.Random(marks)
    amounts = [Decimal(draw.randint(-(10**size), 10**size)) / 100 for size in range(1, 24)]
    cells = (f"{amount:,.2f}".translate(str.maketrans(",.", marks)) for amount in amounts)
    assert [row[0] for row in read("a;b\n" + "".join(f"{cell};x\n" for cell in cells))[1]] == amounts


def test_other_columns_settle_a_convention_unless_they_are_hidden(read):
    text = "a;b;c;d;d\n03/04/2024;1.234;13/04/2024;0,5;1,5\n"
    _, rows, table = read(text)
    assert rows[0][:2] == (date(2024, 4, 3), 1234)
    assert "day first" in table.reasons["a"]
    assert "decimal comma" in table.reasons["b"]
    assert read(text, hidden={"t.c", "t.d"})[1] == [("03/04/2024", "1.234")]


@pytest.mark.parametrize(
    ("text", "names", "rows", "note"),
    [
        ("a,A,\n1,2,3\n", ["a", "A_2", "column_3"], [(1, 2, 3)], ""),
        ("a,b,\nx,y,z\nu,v,w\n", ["a", "b", "column_3"], [("x", "y", "z"), ("u", "v", "w")], ""),
        ("One\nTwo\nThree\na,b\n1,2\n", ["a", "b"], [(1, 2)], "row 4"),
        ("a,b\nx,2\nx Total,2\n", ["a", "b"], [("x", 2), ("x Total", 2)], "may be totals"),
        ("a\nx\nTotal\n", ["a"], [("x",), ("Total",)], "may be totals"),
        ("a,b\n", ["a", "b"], [], ""),
        ("a\n1,5\n2,25\n", ["a"], [(1.5,), (2.25,)], ""),
        ("a,2024\nx,1\n", ["a", "2024"], [("x", 1)], ""),
        ('a,b\n"x\ny",1\n\n5" z,2\n', ["a", "b"], [("x\ny", 1), ('5" z', 2)], ""),
        ("x,1\ny,2\n", ["column_1", "column_2"], [("x", 1), ("y", 2)], "no header"),
        ("a,b\n1,2\n3\n", ["a", "b"], [(1, 2), (3, None)], "shorter"),
        ("a,b\n1,2\n\nMade by hand\n", ["a", "b"], [(1, 2)], "below the table"),
        ("a,b\nx y,2\n\nu v,\n", ["a", "b"], [("x y", 2), ("u v", None)], ""),
        ("a,b\nx y,2\n\nSource: us,\n", ["a", "b"], [("x y", 2)], "below the table"),
        ("a,b\nx,1\na,b\ny,2\n", ["a", "b"], [("x", 1), ("y", 2)], "repeat the header"),
        ("a,b\nx,1\ny,2\n\nc,d\n", ["a", "b"], [("x", "1"), ("y", "2"), ("c", "d")], "another table"),
        ("a,b\nx,1\nx,2\nx Total,3\nGrand Total,3\n", ["a", "b"], [("x", 1), ("x", 2)], "left out: 2"),
        (
            "a,b\nx,1\ny,2\nTotal Oil,4\nTotal,7\n",
            ["a", "b"],
            [("x", 1), ("y", 2), ("Total Oil", 4)],
            "out: 1",
        ),
        ("a,b\n1,2\n2,3\nTotal,5\n", ["a", "b"], [(1, 2), (2, 3)], "left out"),
        ("a,b\nx,1\ny,2\nz,3\n,6\n", ["a", "b"], [("x", 1), ("y", 2), ("z", 3)], "left out"),
        ("a,b\nShell,2\nTotal,5\n", ["a", "b"], [("Shell", 2), ("Total", 5)], "kept"),
        ('a,b\n1,"x\n2,y"\n', ["a", "b"], [(1, "x\n2,y")], "stray quotes"),
    ],
)
def test_the_table_is_found_in_the_rows(read, text, names, rows, note):
    *found, table = read(text)
    assert found == [names, rows]
    assert note in " ".join(table.notes) if note else not table.notes


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n", "row 4 has 3 cells"),
        ("t.csv", 'a,b\n1,"x\n2,y\n', "quote"),
        ("t.csv", "", "empty"),
        ("t.jsonl", '{"a": 1}\n{"a": 1, "a": 2}\n', "line 2"),
        ("t.xlsx", "a,b", "damaged"),
        ("t.parquet", "a,b", "damaged"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, name, content, cause):
    with pytest.raises(SqlError, match=f"{name}: .*{cause}"):
        read(content, name)


def test_a_column_stays_hidden_when_a_title_is_taken_for_the_header(read):
    assert read("Staff,Madrid\nname,pay\nx,5\n", hidden={"t.pay"})[1] == [("name",), ("x",)]


def test_json_lines_keep_late_keys_and_lose_hidden_ones(read):
    text = '{"n": 1.234, "o": {"pay": 1, "x": [2]}, "m": 1}\n\n{"m": "x", "pay": 3, "late": true}\n{}\n'
    names, rows, _ = read(text, "t.jsonl", hidden={"t.pay"})
    assert names == ["n", "o", "m", "late"]
    assert rows == [(Decimal("1.234"), '{"x": [2]}', "1", None), (None, None, "x", True), (None,) * 4]


def test_parquet_loses_a_column_that_nests_a_hidden_field(read, connection, tmp_path):
    connection.execute(f"COPY (SELECT [{{pay: 1}}] o, '007' id, 2 pay) TO '{tmp_path}/t[1].parquet'")
    assert read(None, "t[1].parquet", hidden={"t[1].pay"})[:2] == (["id"], [("007",)])


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["id", "day", "n", "f", "pay"], ["007", date(2024, 4, 3), 1.234, "=1+1", 9]):
        book.active.append(row)
    book.active.append(["008", "13/01/2024", "#DIV/0!", 0.1 + 0.2, 9])
    book.create_sheet("More").append(["a", "b"])
    book.save(tmp_path / "t.xlsx")
    _, rows, table = read(None, "t.xlsx", hidden={"t.pay"})
    assert rows == [
        ("007", date(2024, 4, 3), Decimal("1.234"), None),
        ("008", date(2024, 1, 13), None, Decimal("0.3")),
    ]
    assert table.name == "t_Sheet"
    assert "no saved result" in table.notes[0]
    assert "error" in table.reasons["n"]


def test_a_workbook_keeps_its_padded_codes_and_its_name_beside_notes(read, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in ([], [None, "id", "zip", "n"], [None, 7, 21340001, 7], [None, 1234, None, 8]):
        sheet.append(row)
    sheet["B3"].number_format = sheet["B4"].number_format = "000"
    sheet["C3"].number_format = r"00000\-0000"
    book.create_sheet("Notes").append(["Made by hand"])
    book.create_sheet("Blank").append([" "])
    book.create_sheet("Empty")
    book.save(tmp_path / "t.xlsx")
    _, rows, table = read(None, "t.xlsx")
    assert (table.name, rows) == ("t", [("007", "02134-0001", 7), ("1234", None, 8)])
    assert read(None, "t.xlsx", hidden={"t_Sheet.zip"})[0] == ["id", "n"]


def test_a_workbook_that_would_fill_memory_is_refused(read, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(SqlError, match="spans over"):
        read(None, "t.xlsx")
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(10**6 + 1))
    with pytest.raises(SqlError, match="unpacks"):
        read(None, "t.xlsx")
