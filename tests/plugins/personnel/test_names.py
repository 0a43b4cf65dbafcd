"""Which names are turned round. Everyone here is fictional."""

import pytest

from regleta_personnel.application.importing.names import read_names
from regleta_personnel.application.importing.table import Column, Findings


def names(*texts, header="Name"):
    rows = range(len(texts))
    fields = {"id": Column("id", rows, [*map(str, rows)]), "name": Column(header, rows, texts)}
    return list(read_names(fields, {}, Findings()).values())


@pytest.mark.parametrize(
    "name",
    [
        "Kai Dorn, CISSP",
        "Kai Dorn, OSCE",
        "Kai Dorn, CEng MICE",
        "Kai Dorn, M.Arch., LEED AP",
        "Kai Dorn, Dipl.-Kfm.",
        "KAI DORN, CISSP",
        "KAI DORN, CCNP",
        "Van Tran, CAPM",
        "Xiu Dorn, Notary Public",
        "Ann Lee, Jr.",
        "Ann Lee, V",
        "Ann Lee, 3rd",
        "Lee, Jr.",
    ],
)
def test_a_suffix_or_credential_is_never_a_given_name(name):
    assert names(name) == [name]
    assert names(name, "Wu, Li", "Roa, Ana") == [name, "Li Wu", "Ana Roa"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Dorn, Kai", "Kai Dorn"),
        ("DORN, KAI", "KAI DORN"),
        ("Dorn, KAI", "KAI Dorn"),
        ("Dorn, Kai, PhD", "Kai Dorn, PhD"),
        ("Dorn, Kai, OSCE", "Kai Dorn, OSCE"),
        ("Dorn, Jr., Kai", "Kai Dorn, Jr."),
        ("Dorn Jr., Kai", "Kai Dorn Jr."),
        ("Dorn, Kai Jr.", "Kai Dorn, Jr."),
        ("van der Berg, J.P.", "J.P. van der Berg"),
        ("DE LA CRUZ, EVA", "EVA DE LA CRUZ"),
        ("Roa Gil, JoAnn M.", "JoAnn M. Roa Gil"),
    ],
)
def test_one_name_that_is_surname_first(written, read):
    assert names(written) == [read]


def test_the_column_decides_what_one_name_leaves_open():
    assert names("Kai Dorn, Farrier", "Li Wu") == ["Kai Dorn, Farrier", "Li Wu"]
    assert names("KAI DORN, OSCE") == ["KAI DORN, OSCE"]
    assert names("ROA GIL, ANA", "PAZ SOL, EVA") == ["ANA ROA GIL", "EVA PAZ SOL"]
    assert names("ROA GIL, ANA", header="Apellidos y nombre") == ["ANA ROA GIL"]


@pytest.mark.parametrize(
    "column",
    [
        ("Kai Dorn, Farrier", "Li Wu, Midwife", "Bo Wren, Optician"),
        ("Xiu Dorn, Farrier", "Li Wu, Sworn Translator", "Bo Wren, Master Electrician"),
        ("Xiu Dorn, Grade A", "Li Wu, Grade B"),
        ("XIU DORN, OSCE", "LI WU, CEH"),
        ("Xiu Dorn, Farrier", "Li Wu, Midwife", "Lark, Cy"),
        ("Xiu Dorn, Farrier", "Li Wu, Midwife", "Cy Lark"),
    ],
)
def test_several_titles_do_not_make_a_column_surname_first(column):
    assert names(*column) == list(column)


def test_two_surnames_are_told_from_a_whole_name_by_their_words(run_import, stored):
    assert names("Roa Paz, Ana", "García Sol, Xóchitl", "Paz Sol, Itzel", "Kai Dorn, Farrier") == [
        "Ana Roa Paz",
        "Xóchitl García Sol",
        "Itzel Paz Sol",
        "Kai Dorn, Farrier",
    ]
    run_import("id;name;email\n1;Paz Sol, Itzel;itzel.paz@example.com\n")
    run_import("id;name\n1;Paz Roa, Itzel\n")
    assert stored()["1"].name == "Itzel Paz Roa"


def test_a_doubtful_name_stays_unless_the_stored_staff_settle_it(run_import, stored):
    assert "'Kai Dorn, Farrier' was left as written" in run_import('id,name\n1,"Kai Dorn, Farrier"\n')
    run_import("id,name\n2,Ana Roa Gil\n3,Li Wu\n")
    run_import('id,name\n4,"Paz Sol, Ana"\n')
    run_import('id,name\n3,"Li Wu, Midwife"\n5,"Lark, Cy"\n6,"Wren, Bo"\n')
    assert [stored()[key].name for key in "1345"] == [
        "Kai Dorn, Farrier",
        "Li Wu, Midwife",
        "Ana Paz Sol",
        "Cy Lark",
    ]
    run_import("id;Last name, first name\n7;Gil Paz, Eva\n")
    assert stored()["7"].name == "Eva Gil Paz"
    assert names("Kai Dorn, Farrier", "Li Wu, Farrier") == ["Kai Dorn, Farrier", "Li Wu, Farrier"]


@pytest.mark.parametrize("later", ["", ",currency,pay_period"])
def test_our_own_export_is_read_as_written(run_import, stored, later):
    header = (
        "id,name,email,phone,title,department,manager_id,location,hired_on,left_on,status,salary,birth_date"
    )
    run_import(f'{header}{later}\n1,"Dorn, Kai (1)",,,k.A.,,,,,,active,,{"," * later.count(",")}\n')
    assert (stored()["1"].name, stored()["1"].title) == ("Dorn, Kai (1)", "k.A.")


def test_a_manager_is_found_with_or_without_a_credential(run_import, stored):
    run_import(
        'id,name,manager\n1,"Kai Dorn, CISSP",\n2,Ann Lee,Kai Dorn\n3,"Ann Lee, Jr.","Lee, Ann, OSCE"\n'
        '4,Li Wu,"Lee, Ann, Jr."\n5,Bo Paz,"Li Wu, CAPM"\n6,Cy Sol,"Li Wu, Sr."\n'
    )
    assert [person.manager_id for person in stored().values()] == [None, "1", "2", "3", "4", None]
