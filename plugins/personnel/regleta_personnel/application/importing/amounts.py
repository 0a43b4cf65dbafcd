"""Pay as people write it. The decimal mark is decided for a whole column."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from regleta_personnel.application.importing.table import NO_FIGURE, Cell, Column, Figure, Findings
from regleta_personnel.domain.employee import PayPeriod, quoted
from regleta_personnel.domain.pay import currency_of, period_of

_DIGITS = r"[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]{1,2})?"
# The dash of 52.000,- stands for no cents.
_MONEY = re.compile(rf"([^0-9]{{0,20}})({_DIGITS})(?:[.,][-–]{{1,2}})?([^0-9]{{0,40}})")
_FIRST_WORD = re.compile(r"S/\.?|[^ /(,]*")
_NUMBERS = {
    mark: re.compile(
        rf"(\d+|[1-9]\d{{0,2}}([{thousands}' ]\d\d\d?)*[{thousands}' ]\d{{3}})([{mark}]\d+)?([eE].+)?"
    )
    for mark, thousands in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
# Past this a JSON number no longer keeps the cents.
_MAX_AMOUNT = 1e13


class Amount(NamedTuple):
    value: float
    currency: str | None
    period: PayPeriod | None


class _AmountReadings(NamedTuple):
    point: float | None = None
    comma: float | None = None
    currency: str | None = None
    period: PayPeriod | None = None


def looks_like_amount(text: str) -> bool:
    return _amount_readings(text)[:2] != (None, None)


def read_amounts(column: Column, findings: Findings) -> dict[int, Amount]:
    empty = {text for text in column.distinct if text.lower() in NO_FIGURE or _is_dash(text)}
    read = [
        (Cell(row, text), _amount_readings(text)) for row, text in column.values.items() if text not in empty
    ]
    points = [cell for cell, both in read if both.comma is None and both.point is not None]
    commas = [cell for cell, both in read if both.point is None and both.comma is not None]
    if points and commas:
        odd, usual = (side[0] for side in sorted([points, commas], key=len))
        problem = (
            f"{quoted(odd.text)} and row {usual.row}'s {quoted(usual.text)} disagree on the decimal mark."
        )
        findings.error(odd.row, problem, column.header)
    amounts = {}
    assumed: Cell | None = None
    for cell, (point, comma, currency, period) in read:
        if point is None or comma is None:
            value = comma if point is None else point
        elif points or commas:
            value = point if points else comma
        else:
            # Pay is not written with three decimals, so 24,000 and 24.000 are both thousands.
            value = max(point, comma)
            assumed = assumed or (cell if point != comma else None)
        if value is None or value >= _MAX_AMOUNT:
            findings.error(cell.row, f"{quoted(cell.text)} is not an amount, like 1234.50.", column.header)
        else:
            amounts[cell.row] = Amount(value, currency, period)
    if assumed and assumed.row in amounts:
        value = amounts[assumed.row].value
        findings.notes.append(f"Amounts like {quoted(assumed.text)} were read as thousands: {value:.0f}.")
    return amounts


def _is_dash(text: str) -> bool:
    """How a spreadsheet's accounting format shows nothing."""
    before, dash, after = text.partition("-")
    return bool(dash) and all(currency_of(side) for side in (before, after) if side.strip())


def _amount_readings(text: str) -> _AmountReadings:
    money = _MONEY.fullmatch(unicodedata.normalize("NFKC", text).replace("’", "'"))
    if not money or (units := _units(money[1].strip(), money[3].strip())) is None:
        return _AmountReadings()
    point = _number(money[2], ".")
    # A workbook's number reads the same either way, so it says nothing of the amounts typed beside it.
    return _AmountReadings(point, point if isinstance(text, Figure) else _number(money[2], ","), *units)


@lru_cache(maxsize=256)
def _units(before: str, after: str) -> tuple[str | None, PayPeriod | None] | None:
    """What stands around the digits, or None if some of it is neither a currency nor a period."""
    currency = currency_of(before)
    if before and not currency:
        return None
    word = _FIRST_WORD.findall(after)[0]
    if not (period_of(word) or word == "PER") and (second := currency_of(word)):
        # Of `$100 CAD`, the code says more.
        currency, after = second, after.removeprefix(word)
    period = period_of(after)
    return (currency, period) if period or not after else None


def _number(digits: str, mark: str) -> float | None:
    if not _NUMBERS[mark].fullmatch(digits):
        return None
    return float(digits.translate(_TO_PYTHON[mark]))
