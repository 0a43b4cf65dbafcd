"""Lists of departments and jobs. Everyone here is fictional."""

import pytest

from regleta import RegletaError

STAFF = "id,name,department id,job id\n1,Ana,10,CK\n2,Li,020,CK\n3,Bo,99,\n"
DEPARTMENTS = "Dept No,Dept Name,Manager ID\n10,Sales,1\n20,Legal,2\n"


def departments(stored):
    return [person.department for _, person in sorted(stored().items())]


def test_a_list_names_codes_without_moving_anyone(run_import, stored, store):
    run_import(STAFF)
    run_import("id,department id\n1,020\n")
    assert "Would import 2 departments" in run_import(DEPARTMENTS, "--dry-run")
    assert departments(stored) == ["020", "020", "99"]
    assert "not in the list (1): '99'" in run_import(DEPARTMENTS)
    run_import("Dept No,Dept Name\n20,Law\n")
    assert departments(stored) == ["Law", "Law", "99"]
    assert [change.fields for change in store.history("1", 9)] == [
        {"department_name": ("Legal", "Law")},
        {"department_name": ("020", "Legal")},
        {"department": ("Sales", "Law"), "department_as_recorded": ("10", "020")},
        {},
    ]
    assert "1 updated, 2 unchanged" in run_import(STAFF)
    assert departments(stored) == ["Sales", "Law", "99"]


@pytest.mark.parametrize(
    "text",
    [
        "id,department id,department name\n1,10,Sales\n",
        "id,department name\n1,Sales\n",
        "department id,department name,email\n10,Sales,ana@example.com\n",
        "id,name\n1,Ana\n",
    ],
)
def test_a_staff_file_is_no_list(run_import, text):
    assert "Imported 1 person" in run_import(text)


def test_a_list_under_a_bare_id_goes_by_its_name_or_is_asked_about(run_import, stored, tmp_path):
    (path := tmp_path / "departments.csv").write_text("id,name\n10,Sales\n")
    assert "Imported 1 department" in run_import(path)
    run_import(STAFF)
    path.write_text("id,name\n1,Stores\n99,Legal\n")
    with pytest.raises(RegletaError, match="may list departments or people"):
        run_import(path)
    run_import(path, "--map", "id=department_code", "--map", "name=department_name")
    assert (departments(stored), stored()["1"].name) == (["Sales", "020", "Legal"], "Ana")


@pytest.mark.parametrize("header", ["Code service;Libellé service", "Afdelingscode;Omschrijving"])
def test_a_list_in_another_language(run_import, stored, header):
    run_import(f"id;name;{header.partition(';')[0]}\n1;Ana;10\n")
    run_import(f"{header}\n10;Ventes\n")
    assert departments(stored) == ["Ventes"]


def test_a_code_with_two_names_is_an_error(run_import):
    with pytest.raises(RegletaError, match=r"Row 4.*calls '10' 'Sales'"):
        run_import(DEPARTMENTS + "10,Stores,3\n")
