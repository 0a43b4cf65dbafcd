"""Each row's salary, with its currency and pay period from wherever the file gives them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any, TypeVar, get_args

from regleta_personnel.application.importing.amounts import Amount, looks_like_amount, read_amounts
from regleta_personnel.application.importing.headers import header_words, meanings
from regleta_personnel.application.importing.table import Column, Findings
from regleta_personnel.application.importing.values import yes_or_no
from regleta_personnel.application.importing.vocabulary import header_key, keys, mentions
from regleta_personnel.domain.employee import EXTRA_PREFIX, Employee, PayPeriod, quoted
from regleta_personnel.domain.pay import clearer, currency_in, currency_of, period_in, period_of
from regleta_personnel.domain.search import words

T = TypeVar("T")

UNITS = ("currency", "pay_period")

# Exports of a store that had no fields for them give both here, as in `$ per year`.
_EXPORTED_UNITS = re.compile(r"extra\..+ \(currency\)")
_FREQUENCY = keys("pay_frequency")
_SALARIED = keys("salaried")
_HOURLY = keys("hourly")
_QUALIFIERS = keys("pay_qualifiers")
_PAYDAYS = frozenset({"week", "two_weeks", "half_month", "month"})
# A salary is about 40 hours' pay if it is for a week, 170 for a month and 2,000 for a year.
_LEAST_HOURS_IN_A_SALARY = 20
_LEAST_HOURS_IN_A_YEAR = 600
_PER_YEAR: dict[PayPeriod, int] = {
    "hour": 2_080,
    "day": 260,
    "week": 52,
    "two_weeks": 26,
    "half_month": 24,
    "month": 12,
    "quarter": 4,
    "year": 1,
}
# As a multiple of another group's usual pay: a gap that periods may explain, and one that they cannot leave.
_WIDE_GAP = 5
_IMPLAUSIBLE_GAP = 10
_MAX_PERIOD_LABELS = 50
_PERIOD_CODES: dict[str, PayPeriod] = {"A": "year", "Y": "year", "J": "year", "M": "month", "W": "week"}


def holds_exported_units(column: Column, fields: Mapping[str, Column]) -> bool:
    if "currency" in fields or not _EXPORTED_UNITS.fullmatch(column.header):
        return False
    return all(_currency(text) or period_in(text) for text in column.distinct)


def is_frequency(column: Column) -> bool:
    """Whether it may tell only of paydays. Nobody has one each hour or year, or spells it as we do."""
    if header_key(column.header) not in _FREQUENCY or column.distinct <= {*get_args(PayPeriod)}:
        return False
    periods = {*map(_period, column.distinct)} - {None}
    return bool(periods) and periods <= _PAYDAYS


def lacks_periods(columns: Sequence[Column], fields: Mapping[str, Column]) -> bool:
    """Whether the file has salaries, and does not say what period they are for."""
    if "salary" not in fields or "pay_period" in fields or _kinds_of_pay(columns, fields):
        return False
    salaries = fields["salary"]
    return not all(map(period_in, salaries.distinct)) and not _units_in(salaries.header)[1]


def read_pay(
    columns: Sequence[Column],
    fields: Mapping[str, Column],
    mapped: Collection[str],
    staff: Mapping[str, Employee],
    findings: Findings,
) -> dict[str, Mapping[int, Any]]:
    """By field and row. A unit that the file gives nowhere has no entry."""
    currencies: dict[int, str] = {}
    periods: dict[int, PayPeriod | None] = {}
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
    usual_currency, usual_period = _units_in(header)
    amounts = read_amounts(fields["salary"], findings)
    chosen = {*map(header_key, mapped)}
    free = [each for each in columns if header_key(each.header) not in chosen]
    for column, period in _other_pay(free, fields):
        if found := _missing_amounts(column, amounts, findings):
            # Whoever was paid by the hour, and now has a salary, is no longer.
            for row in amounts.keys() - found.keys() - periods.keys():
                person = staff.get(fields["id"].values.get(row, ""))
                if person and person.pay_period == period:
                    periods[row] = None
            amounts |= found
            findings.notes.append(f"{quoted(column.header)} gave the pay of those with no {quoted(header)}.")
    if kinds := _kinds_of_pay(free, fields):
        periods = {row: periods[row] for row in periods.keys() - kinds.keys()}
        for row, kind in _borne_out(kinds, amounts).items():
            person = staff.get(fields["id"].values.get(row, ""))
            # Someone whose salary is known to be for a month is salaried too.
            if not (kind == "year" and person and person.pay_period in _PAYDAYS):
                periods[row] = kind
    for row, amount in amounts.items():
        # Beside `Salary (USD)`, a column of currencies says what it was converted from.
        stated = clearer(usual_currency, currencies.get(row))
        currency = clearer(amount.currency, stated)
        if stated and not usual_currency and clearer(stated, currency) != currency:
            findings.error(row, f"The amount is in {currency}, but the row's currency is {stated}.", header)
        if currency:
            currencies[row] = currency
        # Beside `Annual salary`, a column of periods says how often it is paid out.
        if written := amount.period or usual_period:
            periods[row] = written
    bare = {row: amount for row, amount in amounts.items() if amount.value and not amount.period}
    for column in _may_give_periods(free, fields):
        told = _read(column, _period_or_code if _is_headed_as_period(column) else _period_label)
        told = {row: period for row, period in told.items() if row in bare}
        if told.items() - periods.items() and _explains(told, bare, currencies, usual_period):
            findings.notes.append(
                f"{quoted(column.header)} was taken as each salary's period, since the amounts bear it out."
            )
            periods |= told
            break
    salaries = {row: amount.value for row, amount in amounts.items()}
    return {"salary": salaries, "currency": currencies, "pay_period": periods}


def _units_in(header: str) -> tuple[str | None, PayPeriod | None]:
    spaced = " ".join(header_words(header))
    return currency_in(f"{header} {spaced}"), period_in(spaced)


def _other_pay(columns: Sequence[Column], fields: Mapping[str, Column]) -> Iterator[tuple[Column, PayPeriod]]:
    """`Hourly rate` beside `Annual salary`. With no period of its own, it may be any other amount."""
    usual = _units_in(fields["salary"].header)[1]
    for column in columns:
        is_free = column not in fields.values() and not column.header.startswith(EXTRA_PREFIX)
        is_pay = is_free and any(meaning.field == "salary" for meaning in meanings(column.header))
        period = _units_in(column.header)[1] if is_pay else None
        if period and period != usual and any(map(looks_like_amount, column.distinct)):
            yield column, period


def _missing_amounts(column: Column, known: Mapping[int, Amount], findings: Findings) -> dict[int, Amount]:
    """Payroll programs write the kind of pay that someone does not have as an empty cell, or as 0."""
    paid = {row for row, amount in known.items() if amount.value}
    texts = ["" if row in paid else text for row, text in zip(column.row_numbers, column.texts, strict=True)]
    currency, period = _units_in(column.header)
    return {
        row: Amount(amount.value, clearer(amount.currency, currency), amount.period or period)
        for row, amount in read_amounts(replace(column, texts=texts), findings).items()
        if amount.value
    }


def _may_give_periods(columns: Sequence[Column], fields: Mapping[str, Column]) -> Iterator[Column]:
    for column in columns:
        is_free = column not in fields.values() or column is fields.get("pay_period")
        is_ours = column.header.startswith(EXTRA_PREFIX)
        is_of_pay = not mentions(column.header, "other_periods")
        if is_free and is_of_pay and not is_ours and len(column.distinct) <= _MAX_PERIOD_LABELS:
            yield column


def _period_label(text: str) -> PayPeriod | None:
    """Not a length of time, as in `6 month contract`."""
    is_other = any(map(str.isdigit, text)) or mentions(text, "other_periods")
    return None if is_other else period_in(text)


def _is_headed_as_period(column: Column) -> bool:
    return any(meaning.field == "pay_period" for meaning in meanings(column.header))


def _explains(
    told: Mapping[int, PayPeriod],
    amounts: Mapping[int, Amount],
    currencies: Mapping[int, str],
    usual: PayPeriod | None,
) -> bool:
    """Whether amounts that are far apart as they stand are alike once each is for the period that is told."""
    # One director's empty cell does not show that everyone else's pay is for a month.
    rows = amounts if 4 * len(told) <= 3 * len(amounts) else told
    groups: dict[str | None, dict[PayPeriod, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[currencies.get(row)][told.get(row, usual or "year")].append(amounts[row].value)
    for by_period in groups.values():
        written = {period: median(values) for period, values in by_period.items()}
        yearly = [value * _PER_YEAR[period] for period, value in written.items()]
        gap = max(written.values()) / min(written.values())
        # A week and a month are no further apart than a clerk's pay and a director's.
        lengths = [_PER_YEAR[period] for period in written]
        is_wide = min(gap, max(lengths) / min(lengths)) >= _WIDE_GAP
        # It takes more to overrule a header.
        if is_wide and max(yearly) / min(yearly) < (_WIDE_GAP if usual else min(gap, _IMPLAUSIBLE_GAP)):
            return True
    return False


def _kinds_of_pay(columns: Sequence[Column], fields: Mapping[str, Column]) -> dict[int, PayPeriod]:
    """Who is salaried and who is paid by the hour, unless a column gives the periods themselves."""
    if periods := fields.get("pay_period"):
        return _read(periods, _kind) if "year" in map(_kind, periods.distinct) else {}
    for column in columns:
        if column in fields.values() or column.header.startswith(EXTRA_PREFIX):
            continue
        if (key := header_key(column.header)) in _SALARIED | _HOURLY:
            answers = {row: yes_or_no(text) for row, text in column.values.items()}
            if answers and None not in answers.values():
                return {row: "year" if yes == (key in _SALARIED) else "hour" for row, yes in answers.items()}
        elif 2 * len(kinds := _read(column, _kind)) > len(column.values):
            return kinds
    return {}


def _kind(text: str) -> PayPeriod | None:
    word, *others = words(text) or [""]
    if not _QUALIFIERS.issuperset(others):
        return None
    return "year" if word in _SALARIED else "hour" if word in _HOURLY else None


def _borne_out(kinds: Mapping[int, PayPeriod], amounts: Mapping[int, Amount]) -> dict[int, PayPeriod]:
    """Some files give everyone's pay for the same period, or a salary for a month."""
    salaried, hourly = (
        [amount.value for row, amount in amounts.items() if amount.value and kinds.get(row) == kind]
        for kind in ("year", "hour")
    )
    if not salaried or not hourly or (hours := median(salaried) / median(hourly)) >= _LEAST_HOURS_IN_A_YEAR:
        return dict(kinds)
    return {row: kind for row, kind in kinds.items() if kind == "hour" and hours >= _LEAST_HOURS_IN_A_SALARY}


def _currency(text: str) -> str | None:
    """Also of `EUR - Euro`."""
    return currency_of(text) or currency_in(text)


def _period(text: str) -> PayPeriod | None:
    return _period_or_code(text) or _kind(text)


def _period_or_code(text: str) -> PayPeriod | None:
    return period_in(text) or _PERIOD_CODES.get(text)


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
