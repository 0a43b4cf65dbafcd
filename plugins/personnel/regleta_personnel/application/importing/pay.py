"""Each row's salary, with its currency and pay period from wherever the file gives them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from regleta_personnel.application.importing.amounts import read_amounts
from regleta_personnel.application.importing.headers import header_words, meanings
from regleta_personnel.application.importing.table import Column, Findings
from regleta_personnel.domain.employee import EXTRA_PREFIX, PayPeriod, quoted
from regleta_personnel.domain.pay import clearer, currency_in, currency_of, period_in, period_of

T = TypeVar("T")

UNITS = ("currency", "pay_period")

# Exports of a store that had no fields for them give both here, as in `$ per year`.
_EXPORTED_UNITS = re.compile(r"extra\..+ \(currency\)")
_SALARIED = ("salary", "salaried")


def holds_exported_units(column: Column, fields: Mapping[str, Column]) -> bool:
    if "currency" in fields or not _EXPORTED_UNITS.fullmatch(column.header):
        return False
    return all(_currency(text) or period_in(text) for text in column.distinct)


def read_pay(
    columns: Sequence[Column], fields: Mapping[str, Column], findings: Findings
) -> dict[str, Mapping[int, Any]]:
    """By field and row. A unit that the file gives nowhere has no entry."""
    currencies: dict[int, str] = {}
    periods: dict[int, PayPeriod] = {}
    for column in columns:
        if holds_exported_units(column, fields):
            currencies |= _read(column, _currency)
            periods |= _read(column, period_in)
        elif "currency" not in fields and column.header.startswith(EXTRA_PREFIX):
            known = {m.field for m in meanings(column.header.removeprefix(EXTRA_PREFIX)) if not m.loose}
            currencies |= _read(column, currency_of) if "currency" in known else {}
            periods |= _read(column, period_of) if "pay_period" in known else {}
    if "currency" in fields:
        currencies |= _read_all(fields["currency"], _currency, "a currency, like EUR", findings)
    if "pay_period" in fields:
        periods |= _read_all(fields["pay_period"], _period, "a pay period, like year or hour", findings)
    if "salary" not in fields:
        return {"currency": currencies, "pay_period": periods}

    header = fields["salary"].header
    spaced = " ".join(header_words(header))
    usual_currency, usual_period = currency_in(f"{header} {spaced}"), period_in(spaced)
    amounts = read_amounts(fields["salary"], findings)
    for row, amount in amounts.items():
        # Beside `Salary (USD)`, a column of currencies says what it was converted from.
        stated = clearer(usual_currency, currencies.get(row))
        currency = clearer(amount.currency, stated)
        if stated and not usual_currency and clearer(stated, currency) != currency:
            findings.error(row, f"The amount is in {currency}, but the row's currency is {stated}.", header)
        if currency:
            currencies[row] = currency
        # Beside `Annual salary`, a column of periods says how often it is paid out.
        if period := amount.period or usual_period:
            periods[row] = period
    salaries = {row: amount.value for row, amount in amounts.items()}
    return {"salary": salaries, "currency": currencies, "pay_period": periods}


def _currency(text: str) -> str | None:
    """Also of `EUR - Euro`."""
    return currency_of(text) or currency_in(text)


def _period(text: str) -> PayPeriod | None:
    return "year" if text.lower() in _SALARIED else period_in(text)


def _read(column: Column, parse: Callable[[str], T | None]) -> dict[int, T]:
    known = {text: unit for text in column.distinct if (unit := parse(text))}
    return {row: known[text] for row, text in column.values.items() if text in known}


def _read_all(
    column: Column, parse: Callable[[str], T | None], expected: str, findings: Findings
) -> dict[int, T]:
    units = _read(column, parse)
    for row in column.values.keys() - units.keys():
        findings.error(row, f"{quoted(column.values[row])} is not {expected}.", column.header)
    return units
