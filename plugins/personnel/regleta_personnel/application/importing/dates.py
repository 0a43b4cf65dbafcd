"""Dates as people write them. Whether the day or the month comes first is decided for the whole file."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Literal, NamedTuple

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.table import NO_FIGURE, Cell, Column
from regleta_personnel.domain.errors import quoted
from regleta_personnel.domain.text import fold

DateOrder = Literal["dmy", "mdy"]

_MONTH_NAMES = """january enero, february febrero, march marzo, april abril, may mayo, june junio, july julio,
    august agosto, september septiembre setiembre, october octubre, november noviembre, december diciembre"""
_MONTHS = {
    name[:length]: str(number)
    for number, names in enumerate(_MONTH_NAMES.split(","), 1)
    for name in names.split()
    for length in (3, 4, None)
}
_TIME = re.compile(
    r"(?<=\d)(t|,? )\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.? ?m\.?)? ?(z|utc|[+-]\d\d(:?\d\d)?)?$"
)
_FILLER = re.compile(
    r"(?<=\d)(st|nd|rd|th)\b|\b(of|del?)\b|^[a-z]+day\b|^(lunes|martes|miercoles|jueves|viernes|sabado|domingo)"
)
_PART = re.compile(r"[0-9]+|[^0-9 ,./-]+")
_PACKED = re.compile(r"([0-9]{4})([0-9]{2})([0-9]{2})")
# A spreadsheet shows a date that has lost its format as the days since this one.
_DAY_ZERO = date(1899, 12, 30)
_DAY_COUNT = re.compile(r"([0-9]{5})([.,][0-9]+)?")
# What databases write for "no date" and "no end".
_NO_DATE = re.compile(
    r"[0 ./:-]+$|(0001|1753|1900)-01-01|0?1[./-]0?1[./-](0001|1753|1900)|99991231|2958465$"
    r"|1899-12-3[01]|(3[01].12|12.3[01]).1899|[^:]*\b(4712|9999)\b"
)
_EARLIEST_YEAR = 1900
# How far ahead a two-digit year may lie: a contract can end in years to come, a birth cannot.
_YEARS_AHEAD = {"birth_date": 0, "hired_on": 2, "left_on": 20}


class _Readings(NamedTuple):
    dmy: date | None
    mdy: date | None


def looks_like_date(text: str, or_day_count: bool) -> bool:
    return or_day_count if _DAY_COUNT.fullmatch(text) else any(_readings(text, date.max))


def read_dates(
    columns: Mapping[str, Column], order: DateOrder | None, today: date, findings: Findings
) -> dict[str, dict[int, date]]:
    """For each field, the date in each row that has one."""
    read: dict[str, dict[str, _Readings]] = {}
    open_to_order: list[tuple[str, Cell, _Readings]] = []
    for field, column in columns.items():
        ahead = _YEARS_AHEAD[field]
        latest = date(today.year + ahead, 12, 31) if ahead else today
        given = (text for text in column.distinct if not (_NO_DATE.match(text) or text.lower() in NO_FIGURE))
        read[field] = {text: _readings(text, latest) for text in given}
        if counts := [text for text, both in read[field].items() if both.dmy and _DAY_COUNT.fullmatch(text)]:
            findings.notes.append(
                f"Numbers in {quoted(column.header)} were read as Excel's count of days: "
                f"{min(counts)} is {read[field][min(counts)].dmy}."
            )
        unsure = {text: both for text, both in read[field].items() if both.dmy != both.mdy}
        cells = (Cell(row, text) for row, text in column.values.items() if text in unsure)
        open_to_order += [(column.header, cell, unsure[cell.text]) for cell in cells]
    order = order or _decide(open_to_order, findings)
    if order and open_to_order:
        findings.notes.append(f"Dates were read {'day' if order == 'dmy' else 'month'} first.")
    dates: dict[str, dict[int, date]] = {field: {} for field in columns}
    for field, column in columns.items():
        for row, text in column.values.items():
            if (both := read[field].get(text)) is None:
                continue
            if day := getattr(both, order) if order else both.dmy or both.mdy:
                dates[field][row] = day
            else:
                findings.error(row, f"{quoted(text)} {_problem(both, order)}", column.header)
    return dates


def _problem(readings: _Readings, order: DateOrder | None) -> str:
    if any(readings):
        return f"is not a date in {order} order."
    return "is not a date. Write it like 2024-12-31."


def _decide(dates: list[tuple[str, Cell, _Readings]], findings: Findings) -> DateOrder | None:
    day_first = [(header, cell) for header, cell, both in dates if not both.mdy]
    month_first = [(header, cell) for header, cell, both in dates if not both.dmy]
    if day_first and month_first:
        (header, odd), (_, usual) = (side[0] for side in sorted([day_first, month_first], key=len))
        problem = f"{quoted(odd.text)} and row {usual.row}'s {quoted(usual.text)} disagree on whether"
        findings.error(odd.row, f"{problem} the day or the month comes first.", header)
    elif day_first or month_first:
        return "dmy" if day_first else "mdy"
    elif dates:
        header, cell, _ = dates[0]
        problem = f"{quoted(cell.text)} may be day first or month first, and no other date settles it."
        findings.error(cell.row, f"{problem} Add --dates dmy or --dates mdy.", header)
    return None


def _readings(text: str, latest: date) -> _Readings:
    if count := _DAY_COUNT.fullmatch(text):
        day = _DAY_ZERO + timedelta(int(count[1]))
        return _Readings(day, day) if day <= latest and text[0] != "0" else _Readings(None, None)
    bare = _FILLER.sub(" ", _TIME.sub("", fold(text)))
    packed = _PACKED.fullmatch(bare)
    parts = packed.groups() if packed else _PART.findall(bare)
    if len(parts) != 3:
        return _Readings(None, None)
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        only = _date(first, _MONTHS.get(second, second), third, latest)
    elif first in _MONTHS:
        only = _date(third, _MONTHS[first], second, latest)
    elif second in _MONTHS:
        only = _date(third, _MONTHS[second], first, latest)
    else:
        return _Readings(_date(third, second, first, latest), _date(third, first, second, latest))
    return _Readings(only, only)


def _date(year: str, month: str, day: str, latest: date) -> date | None:
    try:
        if len(year) == 2:
            recent = date(2000 + int(year), int(month), int(day))
            return recent if recent <= latest else recent.replace(year=recent.year - 100)
        return date(int(year), int(month), int(day)) if int(year) >= _EARLIEST_YEAR else None
    except (ValueError, OverflowError):
        return None
