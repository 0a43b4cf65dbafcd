"""Padding that a spreadsheet saves, and quotes that swallow rows. Everyone here is fictional."""

import pytest

from regleta_personnel.adapters.files import read_csv, read_file
from regleta_personnel.domain.employee import PersonnelError


def rows(text):
    return read_csv(text.encode(), "utf-8", (), lambda _: None)


@pytest.mark.parametrize(("columns", "empty_rows"), [(3, 1_048_574), (16_382, 50)])
def test_padding_to_the_edge_of_the_sheet_is_dropped(columns, empty_rows):
    pad = "," * columns + "\r\n"
    assert rows(f"id,name{pad}1,Ana{pad}" + f",{pad}" * empty_rows) == [["id", "name"], ["1", "Ana"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_padding_does_not_count_for_the_size_of_a_file(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("regleta_personnel.adapters.files._CHUNK", 16)
    monkeypatch.setattr("regleta_personnel.adapters.files.MAX_BYTES", 100)
    path = tmp_path / "staff.csv"
    path.write_text("id,name,note\n1,Ana,\n" + ",,\n" * 100, encoding)
    assert read_file(path, encoding, None, (), print).rows == [["id", "name", "note"], ["1", "Ana", ""]]


def test_empty_rows_keep_their_numbers_and_count_for_no_limit(monkeypatch):
    monkeypatch.setattr("regleta_personnel.application.importing.table.MAX_ROWS", 2)
    assert rows('id,name\n"",""\n,\n1,Ana\n"",""\n') == [["id", "name"], (), (), ["1", "Ana"]]


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            'id,name,note\n1,Ada Finch,"Asked for a desk\n2,Bo Wren,None\n3,Cy Lark,Screen 27"\n',
            "lines 3 to 4",
        ),
        ('id,name,note\r\n1,"Ada,x\r\n2,Bo",\r\n', "line 3"),
        ('id,name,note\n1,"Ada,x\n2,Bo,27"\n', "line 3"),
        ('id,name,note,desk\n1,Ada,"x\n2,Bo\n3,Cy,a,b,27"\n', "lines 3 to 4"),
        ('Staff\n\nname,note,id\nAda,"x,E1\nBo,y",E2\n', "line 5"),
        ('name,email,note,,\nAda,a@x.test,"x,,\nBo,b@x.test,27",,\n', "line 3"),
    ],
)
def test_a_cell_that_holds_rows_stops_the_import(text, lines, separator):
    with pytest.raises(PersonnelError, match=f"rows: {lines}\\."):
        rows(text.replace(",", separator))


def test_swallowed_rows_may_have_spaces_that_the_header_lacks():
    with pytest.raises(PersonnelError, match="rows: line 3"):
        rows('id,name,note\n1, Ada, "x\n2, Bo, 27"\n')


@pytest.mark.parametrize(
    "note",
    [
        "Flat 2\n12, rue Haute, Lyon",
        "1 Elm St\nLeeds,Yorkshire,UK",
        "Paid:\n1,000 in May",
        "Asked for:\n1. desk\n\n2. lamp",
    ],
)
def test_a_real_note_or_address_of_several_lines_passes(note):
    assert rows(f'id,"Surname, name",note\n1,Ada,"{note}"\n')[1] == ["1", "Ada", note]
