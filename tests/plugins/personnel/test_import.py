"""Files as people save them. Everyone here is fictional."""

from dataclasses import replace
from datetime import date

import pytest

from regleta import RegletaError
from regleta_personnel.domain.employee import Employee

TODAY = date(2025, 6, 1)
CLEAN = "Employee ID,Name,Hire Date,Salary\n007,Ana Muñoz,2020-01-31,1234.5\n8,Li Wu,2021-02-03,900\n"
STAFF = {
    "007": Employee("007", "Ana Muñoz", hired_on=date(2020, 1, 31), salary=1234.5),
    "8": Employee("8", "Li Wu", hired_on=date(2021, 2, 3), salary=900),
}
SPELLINGS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , "),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Staff list, June\nDepartment:,All\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,,2134.5\n",
    "subtotals": CLEAN.replace("\n8", "\nSubtotal,,,1234.5\n8"),
    "a spreadsheet's subtotals": CLEAN.replace("\n8", "\nSales Total,,,1234.5\n8"),
    "totals with no label": CLEAN + ",,,2134.5\n",
    "footnotes": CLEAN + "\n(2 rows affected)\nConfidential,,,\n,Printed: 1 June,,\n",
    "ruled": CLEAN.replace("\n007", "\n---,----,----,---\n007") + "==========\n",
    "padded quotes": CLEAN.replace("Ana Muñoz", ' "Muñoz, Ana"  ').replace("900", '"900" '),
    "counts of days": CLEAN.replace("2020-01-31", "43861").replace("2021-02-03", "44230.5"),
    "run-in headers": "EMPLID,NOMBRE,1º APELLIDO,FECALTA,SUELDO BASICO\n"
    "007,Ana,Muñoz,2020-01-31,1234.5\n8,Li,Wu,2021-02-03,900\n",
    "zeros kept by a formula": CLEAN.replace("007", '="007"'),
    "zeros kept by an apostrophe": CLEAN.replace("007", "'007"),
    "spaces with no width": CLEAN.replace("007", "\u200b007"),
    "formats in the headers": CLEAN.replace("Date", "Date (yyyy-mm-dd)").replace("Name", "Name [required]"),
    "header on every page": CLEAN.replace("\n8", "\nEmployee ID,Name,Hire Date,Salary\n8"),
    "decomposed accents": CLEAN.replace("ñ", "n\u0303"),
    "nul": CLEAN.replace("Wu", "Wu\0"),
    "surname first": CLEAN.replace("Ana Muñoz", '"Muñoz, Ana"'),
    "spanish": "Nº de empleado;Apellidos;Nombre;Fecha de alta;Sueldo (€)\n"
    "007;Muñoz;Ana;31/01/2020;1.234,50 €\n8;Wu;Li;03/02/2021;900 €\n",
    "american": "empNo,firstName,middleName,lastName,DateOfHire,BASE_SALARY\n"
    '007,Ana,NULL,Muñoz,1/31/20,"$1,234.50"\n8,Li,,Wu,2/3/21,$900\n',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(run_import, stored, spelling):
    run_import(SPELLINGS[spelling])
    currency = {"spanish": "EUR", "american": "$"}.get(spelling)
    assert stored() == {key: replace(person, currency=currency) for key, person in STAFF.items()}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(run_import, stored, encoding):
    with pytest.raises(RegletaError, match=f"--encoding {encoding}"):
        run_import(CLEAN.encode(encoding))
    run_import(CLEAN.encode(encoding), "--encoding", encoding)
    assert stored() == STAFF


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "is empty"),
        ("id,name\n", [], "no people"),
        ("1,Ana\n2,Li\n", [], "Add a header row"),
        ("id\n1\n", [], "only ids"),
        ("Badge,Name\nx1,Ana\nx2,Ana\n", [], "--map Badge=id"),
        ("id,name\n1,Ana\n\n,Li\n", [], "Row 4, column 'id': The id is empty"),
        ("id,name\n1,Ana\nSales\n2,Li\n", [], "Row 3, column 'name': The name is empty"),
        ("id,name\n1,Ana\n1,Li\n", [], "Row 3, column 'id': Row 2 has the id '1' too"),
        ("id,name\n1,Muñoz, Ana\n", [], "Row 2: 3 cells for 2 columns"),
        ("id,name,dept\n1,Muñoz, Ana,\n2,Li,Sales\n", [], "Row 2: 4 cells for 3 columns"),
        ("id,salary\nSales,\n1,10\n2,20\n", [], "Row 2, column 'id': 'Sales' is unlike the other ids"),
        ("Name,id\nAna,1\nLi Wu,\n", [], "Row 3, column 'id': The id is empty"),
        ("id,salary\n1,10\n,20\n", [], "Row 3, column 'id': The id is empty"),
        ("LOCATION_ID,CITY\n10,Lima\n", [], "No column is known as an employee's id"),
        ("Name,Job Title,Dept\nAna,Chef,Sales\n", [], "Name one: --map Name=id, or --map row=id"),
        ("id,status\n1,active\n2,Inactive - On Leave\n", [], "'Inactive - On Leave' is not a status"),
        ('id,name\n1,"Ana\n2,Li\n', [], "Row 2 is not valid CSV"),
        ("id,name\n1.23E+11,Ana\n", [], "A spreadsheet has replaced"),
        (f"id,name\n1,{'a' * 201}\n", [], "longer than 200"),
        ("id,name" + "," * 500 + "x\n1,Ana\n", [], "500 columns"),
        ("id,status\n1,active\n2,maybe\n", [], "Row 3, column 'status': 'maybe' is not a status"),
        (CLEAN, ["--map", "Wage=salary"], "the columns are 'Employee ID'"),
        (CLEAN, ["--map", "Salary=wage"], "the fields are id, name"),
        (CLEAN, ["--map", "Salary"], "COLUMN=FIELD"),
        (CLEAN, ["--map", "Salary=title", "--map", "Name=title"], "two columns"),
        (CLEAN, ["--sheet", "Staff"], "--sheet is for workbooks"),
        ("id,name" + "," * 498 + "x\n" + "1\n" * 60_000, [], "25,000,000 cells"),
        (CLEAN, ["--encoding", "klingon"], "not an encoding"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_the_cause(run_import, stored, text, options, message):
    with pytest.raises(RegletaError) as refusal:
        run_import(text, *options)
    assert message in str(refusal.value)
    assert stored() == {}


def test_a_file_that_cannot_be_read_is_named(run_import, tmp_path):
    with pytest.raises(RegletaError, match=r"Cannot read .*absent\.csv"):
        run_import(tmp_path / "absent.csv")


def test_every_error_is_listed_and_the_good_rows_are_not_imported(run_import, stored):
    run_import(CLEAN)
    with pytest.raises(RegletaError) as refusal:
        run_import("id,name,hired,salary\n8,Changed,2020-01-01,1\n9,Bo,2020-02-30,1\n10,Cy,2020-01-01,lots\n")
    assert "Row 3, column 'hired'" in str(refusal.value)
    assert "Row 4, column 'salary'" in str(refusal.value)
    assert stored() == STAFF


def test_the_mapping_is_printed_and_can_be_overridden(run_import, stored):
    text = "Who,Name,Salary,Shoe,Shoe,\nx1,Ana,B2,38,39,left\n"
    output = run_import(text, "--map", "who=id", "--map", "Salary=extra")
    assert "Who -> id Name -> name Salary -> extra" in " ".join(output.split())
    extra = {"Salary": "B2", "Shoe": "38", "Shoe (column 5)": "39", "column 6": "left"}
    assert stored() == {"x1": Employee("x1", "Ana", extra=extra)}


def test_an_email_used_as_the_id_is_still_the_email(run_import, stored):
    run_import("Name,E-mail\nAna,ana@example.com\n", "--map", "E-mail=id")
    assert stored() == {"ana@example.com": Employee("ana@example.com", "Ana", "ana@example.com")}


def test_spanish_names_join_in_order_whatever_the_order_of_the_columns(run_import, stored):
    run_import("Apellido materno,Apellido paterno,Nombre(s),ID\nRoa,de la Peña,José Luis,1\n")
    assert stored()["1"].name == "José Luis de la Peña Roa"


def test_a_suffix_after_a_comma_is_not_a_given_name(run_import, stored):
    run_import('id,name\n1,"Bo Null, Jr."\n')
    assert stored()["1"].name == "Bo Null, Jr."


def test_loose_headers_need_matching_values(run_import, stored):
    run_import("id,name,Title,Estado,Calle,Ciudad,Alta\n1,Ana,Mrs.,Jalisco,Mayor 1,Tala,web\n")
    extra = {"Title": "Mrs.", "Estado": "Jalisco", "Calle": "Mayor 1", "Ciudad": "Tala", "Alta": "web"}
    assert stored()["1"] == Employee("1", "Ana", extra=extra)
    run_import("id,Title,Estado,Ciudad\n1,Chef,Baja,Lima\n")
    ana = stored()["1"]
    assert (ana.title, ana.status(TODAY), ana.location) == ("Chef", "inactive", "Lima")


def test_someone_in_total_rewards_is_not_a_totals_row(run_import, stored):
    run_import("department,id,name\nTotal Rewards,1,Ana\n")
    assert stored()["1"].department == "Total Rewards"


@pytest.mark.parametrize("header", ["name", "department"])
def test_a_label_like_a_total_beside_an_id_is_a_person(run_import, stored, header):
    run_import(f"{header},id,salary\nSuma Rao,1,10\nTotal Rewards,2,20\nTotal:,2,30\n")
    assert [getattr(person, header) for person in stored().values()] == ["Suma Rao", "Total Rewards"]


def test_a_skipped_footnote_is_a_warning(run_import):
    assert "Warning: Row 4: 'Confidential' was skipped as a footnote." in run_import(CLEAN + "Confidential\n")


def test_spaces_and_separators_inside_quotes_are_kept(run_import, stored):
    run_import('id,note\n1,"a,""b"" ,c" \n')
    assert stored()["1"].extra == {"note": 'a,"b" ,c'}


@pytest.mark.parametrize("other", ["previous", "min", "currency", "k"])
@pytest.mark.parametrize("salary", ["current", "USD per year", "€ brutos"])
def test_brackets_may_make_a_salary_another_amount(run_import, stored, other, salary):
    cell = "EUR" if other == "currency" else "10"
    run_import(f"id,Salary ({other}),Salary ({salary})\n1,{cell},20\n")
    assert stored()["1"].salary == 20


def test_a_birth_in_the_future_is_a_warning(run_import):
    assert "Row 2: The birth date is in the future" in run_import("id,dob\n1,2965-01-31\n")


def test_a_surname_alone_replaces_nobodys_name(run_import, stored):
    run_import(CLEAN)
    assert "--map COLUMN=name" in run_import("id,surname,salary\n8,Wu,950\n9,Gil,5\n")
    assert (stored()["8"].name, stored()["9"].name) == ("Li Wu", "Gil")


def test_files_merge_by_id(run_import, stored):
    run_import(CLEAN)
    assert "0 added, 0 updated, 2 unchanged" in run_import(CLEAN)
    output = run_import("id,dept,salary,Shoe\n8,Sales,,41\n9,Legal,5,\n")
    assert "1 added, 1 updated, 0 unchanged" in output
    assert "empty cells cleared: 1." in output
    assert stored() == {
        "007": STAFF["007"],
        "8": Employee("8", "Li Wu", department="Sales", hired_on=date(2021, 2, 3), extra={"Shoe": "41"}),
        "9": Employee("9", department="Legal", salary=5),
    }


def test_a_loose_header_does_not_replace_a_sure_one_unless_mapped(run_import, stored):
    run_import(CLEAN)
    moved = "id,Start Date\n8,2024-05-06\n"
    assert "--map 'Start Date=hired_on'" in run_import(moved)
    assert stored()["8"].hired_on == date(2021, 2, 3)
    run_import(moved, "--map", "Start Date=hired_on")
    assert stored()["8"].hired_on == date(2024, 5, 6)


def test_a_repeated_row_is_reported_and_the_file_loads(run_import, stored):
    assert "Row 4: Repeats row 3" in run_import(CLEAN + "8,Li Wu,2021-02-03,900\n")
    assert stored() == STAFF


def test_ids_written_as_floats_are_whole(run_import, stored):
    run_import("id,name,manager id\n1,Ana,\n2,Li,1.0\n")
    assert stored()["2"].manager_id == "1"


def test_a_manager_is_found_by_id_name_or_email(run_import, stored):
    rows = "1,Ana Muñoz,a@example.com,\n2,Li Wu,,MUNOZ Ana\n3,Li Wu,,a@example.com\n4,Bo,,2\n5,Cy,,Li Wu\n"
    output = run_import("id,name,email,manager\n" + rows)
    assert [person.manager_id for person in stored().values()] == [None, "1", "1", "2", None]
    assert stored()["5"].extra == {"manager": "Li Wu"}
    assert "Row 6, column 'manager': 'Li Wu' names several people" in output


def test_missing_managers_and_cycles_are_warnings(run_import):
    output = run_import("id,name,mgr\n1,Ana,1\n2,Li,3\n3,Bo,2\n4,Cy,99\n5,Di,2\n")
    assert [line for line in output.splitlines() if line.startswith("Warning")] == [
        "Warning: Row 2, column 'mgr': The chain of managers above '1' leads back to them.",
        "Warning: Row 3, column 'mgr': The chain of managers above '2' leads back to them.",
        "Warning: Row 5, column 'mgr': Nobody has the id '99'.",
    ]


@pytest.mark.parametrize(
    ("headers", "cells", "status"),
    [
        ("Activo", "Sí", "active"),
        ("Active", "FALSE", "inactive"),
        ("Terminated", "Yes", "inactive"),
        ("Terminated", "2020-01-01", "inactive"),
        ("Status", "On leave", "active"),
        ("Status", "T", "inactive"),
        ("Status", "Active - On Leave", "active"),
        ("Status", "Terminated (Voluntary)", "inactive"),
        ("Situación", "No activo", "inactive"),
        ("Situación", "Baja (IT)", "active"),
        ("Exit date", "NA", "active"),
        ("Active", "t", "active"),
        ("Attrition", "Yes", "inactive"),
        ("Employee Status,Status", "Regular,Inactive", "inactive"),
        ("End date (probation)", "2020-01-01", "active"),
        ("Exit date", "01/01/1900", "active"),
        ("Exit date", "  /  /    ", "active"),
        ("Exit date", "2999-01-01", "active"),
        ("Exit date", "9999-12-31", "active"),
        ("Status,Exit date", "Active,2020-01-01", "active"),
        ("Hired,Exit date", "2022-01-01,2020-01-01", "active"),
    ],
)
def test_status(run_import, stored, headers, cells, status):
    run_import(f"id,{headers}\n1,{cells}\n")
    assert stored()["1"].status(TODAY) == status


def test_someone_serving_notice_is_active_through_their_last_day(run_import, stored):
    run_import("id,status,exit date\n1,active,2999-01-01\n")
    assert [stored()["1"].status(date(2999, 1, day)) for day in (1, 2)] == ["active", "inactive"]


def test_a_later_file_of_leavers_outranks_an_earlier_status(run_import, stored):
    run_import("id,status\n1,active\n")
    run_import("id,exit date\n1,2020-01-01\n")
    assert stored()["1"].status(TODAY) == "inactive"


def test_a_manager_is_found_by_part_of_a_name_only_if_it_is_nobody_elses(run_import, stored):
    rows = "1,Ana M Roa Gil,\n2,Li A Wu,Ana Roa\n3,Li B Wu,Ana Sanz\n4,Bo,Li Wu\n"
    run_import("id,name,manager\n" + rows)
    assert [person.manager_id for person in stored().values()] == [None, "1", None, None]


def test_a_managers_id_that_lost_its_zeros_is_found(run_import, stored):
    run_import("id,name,manager id\n007,Ana,\n008,Li,7\n")
    assert stored()["008"].manager_id == "007"


def test_ids_that_lost_their_zeros_do_not_add_everyone_again(run_import, stored):
    run_import(CLEAN)
    with pytest.raises(RegletaError, match="'7' is stored as '007'"):
        run_import(CLEAN.replace("007", "7"))
    assert "1 added" in run_import("id,name\n7,Someone Else\n")


def test_a_row_of_values_that_are_also_headers_is_not_the_header(run_import, stored):
    run_import("EmpID,Grade,Works from\n1,Manager,Office\n")
    assert stored()["1"].extra == {"Grade": "Manager", "Works from": "Office"}


def test_a_first_person_with_values_that_are_headers_is_no_second_header(run_import, stored):
    run_import("id,first name,surname,dept,status\n1,Ana,Last,Sales,Active\n")
    assert stored()["1"].name == "Ana Last"


def test_a_name_that_includes_the_surname_is_whole(run_import, stored):
    run_import("id,Name,Surname\n1,Ana Roa,Roa\n")
    assert stored()["1"].name == "Ana Roa"


def test_emails_do_not_stand_in_for_ids_beside_people_who_have_ids(run_import):
    run_import(CLEAN)
    with pytest.raises(RegletaError, match="No column is known as the employee id"):
        run_import("Name,Email\nLi Wu,li@example.com\n")


@pytest.mark.parametrize("national_id", ["000-12-3456", "00000000T", "XEXX010101HNEXXXA4"])
def test_nothing_private_becomes_the_id_or_is_suggested_for_it(run_import, national_id):
    with pytest.raises(RegletaError) as refusal:
        run_import(f"ID,Salary,IBAN,Name\n{national_id},900,ES00,Ana\n")
    assert str(refusal.value).endswith("Name one: --map Name=id, or --map row=id to number the rows.")


@pytest.mark.parametrize(
    "private",
    [
        {"Home Phone": "555 0100", "Personal Email": "a@example.com", "Phone (home)": "555 0101"},
        {"Emergency Contact": "Bo", "Phone": "555 0100", "Email": "bo@example.com"},
        {"Spouse Name": "Bo", "Manager Salary": "900", "Previous Department": "Legal"},
        {"City": "Tala", "ZIP": "45300"},
        {"Ingreso": "35000", "Pay": "weekly", "Manager": "Yes"},
        {"extra.title": "Mrs"},
    ],
    ids=" ".join,
)
def test_a_private_column_fills_no_field(run_import, stored, private):
    run_import(f"id,{','.join(private)}\n1,{','.join(private.values())}\n")
    extra = {header.removeprefix("extra."): text for header, text in private.items()}
    assert stored() == {"1": Employee("1", extra=extra)}


def test_a_dry_run_shows_each_change_and_stores_nothing(run_import, stored, store):
    run_import(CLEAN)
    output = run_import("id,name,salary\n007,Ana Muñoz,1234.5\n8,Li Wu,\n9,Bo\x1b[2J,5\n", "--dry-run")
    assert (
        "Add 9 'Bo\\x1b[2J'\n  name: none -> 'Bo\\x1b[2J'\n  salary: none -> '5.0'\n"
        "Update 8 Li Wu\n  salary: '900.0' -> none\n"
        "Would import 3 people into personnel: 1 added, 1 updated, 1 unchanged. Nothing was stored.\n"
    ) in output
    assert stored() == STAFF
    assert len(store.history(None, 10)) == 2


def test_a_dry_run_of_many_people_is_short(run_import):
    output = run_import("id,name\n" + "".join(f"{n},Ana\n" for n in range(500)), "--dry-run")
    assert "Add 480 more." in output
    assert len(output.splitlines()) < 50
