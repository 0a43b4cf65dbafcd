"""Money as people write it. Whether a comma or a point marks decimals is decided for the whole column."""

import re
import unicodedata
from typing import NamedTuple

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.table import NO_FIGURE, Cell, Column, Figure
from regleta_personnel.domain.errors import quoted

_CURRENCY = r"[A-Z]{0,3}[$£¥\u20a0-\u20c0]|[A-Z]{3}|S/\.?|(?i:euros?|pesos|eur|usd)"
_PERIOD = r"(?i:(?:/ ?|per |al |por )(?:year|yr|annum|month|mo|week|wk|day|hour|hr|h|año|mes|día|hora))"
_DIGITS = r"[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-]?[0-9]{1,2})?"
_MONEY = re.compile(rf"({_CURRENCY})? ?({_DIGITS}) ?((?:{_CURRENCY})? ?{_PERIOD}?)")
# How a spreadsheet's accounting format shows nothing.
_DASH = re.compile(rf"({_CURRENCY})? ?- ?({_CURRENCY})?")
_NUMBERS = {
    mark: re.compile(
        rf"(\d+|[1-9]\d{{0,2}}([{thousands}' ]\d\d\d?)*[{thousands}' ]\d{{3}})([{mark}]\d+)?([eE].+)?"
    )
    for mark, thousands in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
# Past this a JSON number no longer keeps the cents.
_LARGEST = 1e13


class Amount(NamedTuple):
    value: float
    currency: str
    """With the period, if one is given."""


class _Readings(NamedTuple):
    point: float | None
    comma: float | None
    currency: str


def looks_like_amount(text: str) -> bool:
    return _readings(text)[:2] != (None, None)


def read_amounts(column: Column, findings: Findings) -> dict[int, Amount]:
    empty = {text for text in column.distinct if text.lower() in NO_FIGURE or _DASH.fullmatch(text)}
    read = [(Cell(row, text), _readings(text)) for row, text in column.values.items() if text not in empty]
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
    for cell, (point, comma, currency) in read:
        if point is None or comma is None:
            value = comma if point is None else point
        elif points or commas:
            value = point if points else comma
        else:
            # Pay is not written with three decimals, so 24,000 and 24.000 are both thousands.
            value = max(point, comma)
            assumed = assumed or (cell if point != comma else None)
        if value is None or value >= _LARGEST:
            findings.error(cell.row, f"{quoted(cell.text)} is not an amount, like 1234.50.", column.header)
        else:
            amounts[cell.row] = Amount(value, currency)
    if assumed and assumed.row in amounts:
        value = amounts[assumed.row].value
        findings.notes.append(f"Amounts like {quoted(assumed.text)} were read as thousands: {value:.0f}.")
    return amounts


def _readings(text: str) -> _Readings:
    money = _MONEY.fullmatch(unicodedata.normalize("NFKC", text).replace("’", "'"))
    if not money:
        return _Readings(None, None, "")
    before, digits, after = money.groups("")
    currency, point = f"{before} {after}".strip(), _number(digits, ".")
    # A workbook's number reads the same either way, so it says nothing of the amounts typed beside it.
    return _Readings(point, point if isinstance(text, Figure) else _number(digits, ","), currency)


def _number(digits: str, mark: str) -> float | None:
    if not _NUMBERS[mark].fullmatch(digits):
        return None
    return float(digits.translate(_TO_PYTHON[mark]))
