"""Dates and amounts, which are read a whole file at a time."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import WINDOWS_EPOCH

from regleta_personnel.adapters.xlsx.sheet import renderer
from regleta_personnel.application.importing.amounts import read_amounts
from regleta_personnel.application.importing.table import Column, Findings
from regleta_personnel.application.importing.values import read_dates

TODAY = date(2025, 6, 1)


def column(texts):
    return Column("c", range(2, len(texts) + 2), texts)


def dates(order=None, **fields):
    """The dates of every field in one list, or the errors as text."""
    findings = Findings()
    read = read_dates({field: column(texts) for field, texts in fields.items()}, order, TODAY, findings)
    return " ".join(map(str, findings.errors)) or [day for days in read.values() for day in days.values()]


def amounts(*texts):
    findings = Findings()
    read = read_amounts(column(texts), findings)
    return " ".join(map(str, findings.errors)) or [amount.value for amount in read.values()]


@pytest.mark.parametrize(
    "text",
    [
        "2013-06-17",
        "2013/6/17",
        "20130617",
        "41442",
        "2013-06-17 00:00:00.000",
        "2013-06-17T23:30:00+02:00",
        "17.06.2013",
        "6/17/13 12:00 AM",
        "17/06/2013 12:00:00 a. m.",
        "17-JUN-13",
        "17JUN2013",
        "June 17th, 2013",
        "Monday, June 17, 2013",
        "lunes, 17 de junio de 2013",
    ],
)
def test_spellings_of_a_date(text):
    assert dates(hired_on=[text]) == [date(2013, 6, 17)]


@pytest.mark.parametrize("text", ["2013-02-30", "61713", "2013", "June 2013", "17/06/213", "soon", "1/2/3"])
def test_what_is_no_date_is_an_error(text):
    assert dates(hired_on=[text]).startswith(f"Row 2, column 'c': {text!r} is not a date")


def test_reading_a_count_of_days_is_reported():
    findings = Findings()
    read_dates({"hired_on": column(["41442"])}, None, TODAY, findings)
    assert findings.notes == ["Numbers in 'c' were read as Excel's count of days: 41442 is 2013-06-17."]


def test_one_date_in_any_column_decides_the_order():
    assert dates(hired_on=["01/02/2020"], birth_date=["12/25/1990"]) == [date(2020, 1, 2), date(1990, 12, 25)]


def test_an_order_that_nothing_decides_is_asked_for():
    assert "--dates dmy" in dates(hired_on=["01/02/2020", "2020-01-31"])
    assert dates("dmy", hired_on=["01/02/2020"]) == [date(2020, 2, 1)]
    assert dates(hired_on=["02/02/2020"]) == [date(2020, 2, 2)]


def test_mixed_orders_are_an_error():
    texts = ["31/01/2020", "01/31/2020", "30/01/2020"]
    assert dates(hired_on=texts).startswith("Row 3, column 'c': '01/31/2020' and row 2's")
    assert dates("dmy", hired_on=texts) == "Row 3, column 'c': '01/31/2020' is not a date in dmy order."


def test_two_digit_years_put_no_birth_in_the_future():
    assert dates(birth_date=["30/12/25"], left_on=["30/12/25"]) == [date(1925, 12, 30), date(2025, 12, 30)]


@given(st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1))), st.sampled_from(["%d/%m/%Y", "%m-%d-%Y"]))
def test_dates_are_read_right_or_asked_about(days, spelling):
    read = dates(hired_on=[day.strftime(spelling) for day in days])
    assert read == days or ("--dates" in read and all(day.day <= 12 for day in days))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["$24,000", "US$ 900"], [24000, 900]),
        (["24.000 €"], [24000]),
        (["1.250", "0.125"], [1.25, 0.125]),
        (["12,34,567"], [1234567]),
        (["1\u202f234,5"], [1234.5]),
        (["CHF 1’234.50"], [1234.5]),
        (["2.4E+04", "n/a"], [24000]),
        (["24.000,50 €/año", "- €", "$ -", "NA"], [24000.5]),
    ],
)
def test_spellings_of_an_amount(texts, values):
    assert amounts(*texts) == values


@pytest.mark.parametrize("text", ["NaN", "inf", "#REF!", "about 5", "50k", "1,2,3", "-5", "1e99", "30-40"])
def test_what_is_no_amount_is_an_error(text):
    assert f"{text!r} is not an amount" in amounts(text)


def test_mixed_decimal_marks_are_an_error():
    assert "disagree on the decimal mark" in amounts("1,5", "1.5")


@given(st.lists(st.integers(0, 10**12)), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from([0, 2]))
def test_amounts_survive_any_grouping(numbers, marks, decimals):
    values = [number / 10**decimals for number in numbers]
    assert amounts(*(f"{v:,.{decimals}f}".translate(str.maketrans(",.", marks)) for v in values)) == values


@pytest.mark.parametrize(
    ("number_format", "currency"),
    [('0.00"/hr"', None), ('#,##0.00" €/h"', "EUR"), ('"$"0.00" per hour"', "$")],
)
def test_a_cells_format_gives_its_pay_period(number_format, currency):
    text = renderer(number_format, WINDOWS_EPOCH)("20.5")
    assert read_amounts(column([text]), Findings()) == {2: (20.5, currency, "hour")}
