"""The currency and period of each salary in a file. Everyone here is fictional."""

import pytest

from regleta import RegletaError

RELEASED_HEADER = (
    "id,name,email,phone,title,department,manager_id,location,hired_on,left_on,status,salary,birth_date"
)


def pay(stored):
    return [(person.salary, person.currency, person.pay_period) for _, person in sorted(stored().items())]


def test_each_cell_has_its_own_units(run_import, stored):
    cells = {
        "£130,000.00": (130_000, "GBP", None),
        "12.50/hr": (12.5, None, "hour"),
        "GBP 40,000 p.a.": (40_000, "GBP", "year"),
        "$100 CAD per day": (100, "CAD", "day"),
        "900 euros al mes": (900, "EUR", "month"),
        "$20 AN HOUR": (20, "$", "hour"),
        "€ -": (None, None, None),
        "500": (500, None, None),
    }
    run_import("id;salary\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))
    assert pay(stored) == list(cells.values())


@pytest.mark.parametrize(
    ("headers", "cells", "expected"),
    [
        ("Salary", "EUR 40.000 p.a.", (40_000, "EUR", "year")),
        ("Jahresgehalt", "52.000,- €", (52_000, "EUR", "year")),
        ("Hourly rate", "12.50", (12.5, None, "hour")),
        ("Gehalt monatlich", "900", (900, None, "month")),
        ("Salary/month", "900", (900, None, "month")),
        ("Stipendio annuo lordo EUR", "900", (900, "EUR", "year")),
        ("Gross pay;Hourly rate", "900;20", (20, None, "hour")),
        ("Pay day", "25", (None, None, None)),
        ("Salary (EUR)", "900", (900, "EUR", None)),
        ("AnnualSalary", "£20/hr", (20, "GBP", "hour")),
        ("Salary;Currency;Pay basis", "$900;cad;Bi-Weekly", (900, "CAD", "two_weeks")),
        ("Annual salary;Pay period", "900;Monthly", (900, None, "year")),
    ],
)
def test_units_come_from_the_cell_the_header_or_a_column(run_import, stored, headers, cells, expected):
    run_import(f"id;{headers}\n1;{cells}\n")
    assert pay(stored) == [expected]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("£9;EUR;", "is in GBP, but"), ("9;EUR;often", "not a pay period"), ("9 per piece;;", "not an amount")],
)
def test_units_that_make_no_sense_stop_the_import(run_import, cells, message):
    with pytest.raises(RegletaError, match=message):
        run_import(f"id;Salary;Currency;Pay period\n1;{cells}\n2;9;EUR;year\n3;9;EUR;year\n")


@pytest.mark.parametrize(
    ("headers", "first", "second", "periods"),
    [
        ("Pay frequency", "60000;Monthly", "50000;Monthly", [None, None]),
        ("Pay frequency", "60000;Annual", "5000;Monthly", ["year", "month"]),
        ("pay_period", "5000;month", "900;week", ["month", "week"]),
        ("Pay period;Pay type", "60000;Monthly;Salary", "20;Weekly;Hourly", ["year", "hour"]),
        ("SalariedFlag", "60000;True", "20;False", ["year", "hour"]),
        ("Reason", "60000;Salary review", "5000;Salary increase", [None, None]),
        ("Is hourly", "60000;N", "20;Y", ["year", "hour"]),
        ("Class", "60000;Salaried Exempt", "20;Hourly Non-Exempt", ["year", "hour"]),
        ("Pay type", "60000;Salary", "41600;Hourly", [None, None]),
        ("Pay type", "4000;Salary", "20;Hourly", [None, "hour"]),
        ("Basis", "60000;Annual", "4000;Monthly", ["year", "month"]),
        ("Unit", "120000;per year", "1500;per month", ["year", "month"]),
        ("Zahlweise", "60000;jährlich", "4000;monatlich", ["year", "month"]),
        ("Pay frequency", "60000;A", "4000;M", ["year", "month"]),
        ("Pay frequency", "60000;", "4000;Monthly", [None, "month"]),
        ("Pay type;Frequency", "60000;Salary;Annual", "4000;Salary;Monthly", ["year", "month"]),
        ("Review cycle", "60000;Annual", "40000;Monthly", [None, None]),
        ("Grade", "60000;A", "4000;M", [None, None]),
        ("Review cycle", "60000;Annual", "11000;Monthly", [None, None]),
        ("Payroll", "110000;Monthly", "20000;Biweekly", [None, None]),
        ("Contract", "60000;Permanent", "9000;6 month internship", [None, None]),
        ("Plan", "60000;Annual bonus", "9000;Monthly commission", [None, None]),
    ],
)
def test_a_column_gives_the_period_only_if_it_is_the_amounts(
    run_import, stored, headers, first, second, periods
):
    run_import(f"id;Salary;{headers}\n1;{first}\n2;{second}\n")
    assert [period for _, _, period in pay(stored)] == periods


def test_the_amounts_say_whether_a_header_or_a_column_has_the_period(run_import, stored):
    staff = "id;Annual salary;Pay period\n1;60000;Annual\n2;4000;Monthly\n"
    assert "'Pay period' was taken as each salary's period" in run_import(staff)
    assert pay(stored) == [(60_000, None, "year"), (4000, None, "month")]
    paid_monthly = "".join(f"{n};60000;Monthly\n" for n in range(2, 7))
    run_import(f"id;Annual salary;Pay period\n1;700000;\n{paid_monthly}")
    assert {period for _, _, period in pay(stored)} == {"year"}


@pytest.mark.parametrize("rows", ["1;18000;Weekly\n2;95000;Monthly", "1;8000;Weekly\n2;65000;"])
def test_paydays_do_not_overrule_an_annual_salary(run_import, stored, rows):
    run_import(f"id;Annual salary;Pay frequency\n{rows}\n")
    assert [period for _, _, period in pay(stored)] == ["year", "year"]


def test_a_second_column_of_pay_is_read_for_those_whom_the_first_lacks(run_import, stored):
    staff = "id;Hourly rate (GBP);Annual salary;Bonus\n1;see salary;60000;1\n2;20.50;;1\n3;19;0;1\n4;0;;1\n"
    run_import(staff, "--map", "Hourly rate (GBP)=extra")
    assert [salary for salary, _, _ in pay(stored)] == [60_000, None, 0, None]
    assert "'Hourly rate (GBP)' gave the pay of those with no 'Annual salary'" in run_import(staff)
    hourly = [(20.5, "GBP", "hour"), (19, "GBP", "hour")]
    assert pay(stored) == [(60_000, None, "year"), *hourly, (None, None, None)]
    run_import("id;Salary;Hourly rate\n1;61000;\n2;45000;\n3;;21\n")
    assert pay(stored)[:3] == [(61_000, None, "year"), (45_000, "GBP", None), (21, "GBP", "hour")]


def test_being_salaried_outranks_neither_a_stored_month_nor_the_user(run_import, stored):
    run_import("id;Salary\n1;4000 per month\n2;20/hr\n")
    run_import("id;Salary;Pay type\n1;4100;Salary\n2;50000;Salary\n")
    run_import("id;Salary;Pay type\n3;41600;Hourly\n", "--map", "Pay type=extra")
    assert [period for _, _, period in pay(stored)] == ["month", "year", None]


def test_several_pay_frequencies_are_for_the_user_to_explain(run_import, stored):
    staff = "id;Salary;Pay frequency\n1;5000;Monthly\n2;900;Weekly\n"
    with pytest.raises(RegletaError, match="how often"):
        run_import(staff)
    run_import(staff, "--map", "Pay frequency=extra")
    run_import(staff, "--map", "Pay frequency=pay_period")
    assert pay(stored) == [(5000, None, "month"), (900, None, "week")]


def test_a_row_that_does_not_repeat_the_units_keeps_them(run_import, stored):
    run_import("id,salary\n1,£100 p.a.\n2,CAD 20/hr\n3,€12/hr\n")
    run_import('id,salary\n1,"£130.00"\n')
    assert "Row 3: The pay changes tenfold" in run_import("id,salary,currency\n2,$21,\n3,30000,\n")
    assert pay(stored) == [(130, "GBP", "year"), (21, "CAD", "hour"), (30_000, "EUR", "hour")]


def test_an_export_with_its_units_in_extra_is_read(run_import, stored):
    rows = "1,Ana,,,,,,,,,active,100,,£\n2,Li,,,,,,,,,active,20,,$ /hr\n"
    run_import(f"{RELEASED_HEADER},extra.Salary (currency)\n{rows}")
    assert pay(stored) == [(100, "GBP", None), (20, "$", "hour")]
    assert stored()["1"].extra == {}
    run_import("id,currency\n1,EUR\n")
    assert "2 unchanged" in run_import(f"{RELEASED_HEADER},extra.Salary (currency)\n{rows}")
