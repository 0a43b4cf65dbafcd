"""Dates and statuses as people write them. The order of day and month is decided for the whole file."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Literal, NamedTuple

from regleta_personnel.application.importing.table import NO_FIGURE, Cell, Column, Findings
from regleta_personnel.application.importing.vocabulary import header_key, keys, month_numbers, pattern
from regleta_personnel.domain.employee import Status, quoted
from regleta_personnel.domain.search import fold

DateOrder = Literal["dmy", "mdy"]

_MONTHS = month_numbers()
_TIME = re.compile(
    r"(?<=\d)(t|,? )\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.? ?m\.?)? ?(z|utc|[+-]\d\d(:?\d\d)?)?$"
)
_FILLER = re.compile(rf"(?<=\d)(st|nd|rd|th|er|o)\b|°|\b({pattern('date_fillers')})\b")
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


class _DateReadings(NamedTuple):
    dmy: date | None
    mdy: date | None


def looks_like_date(text: str, or_day_count: bool) -> bool:
    return or_day_count if _DAY_COUNT.fullmatch(text) else any(_date_readings(text, date.max))


def is_no_date(text: str) -> bool:
    return bool(_NO_DATE.match(text)) or text.lower() in NO_FIGURE


def read_dates(
    columns: Mapping[str, Column], order: DateOrder | None, today: date, findings: Findings
) -> dict[str, dict[int, date]]:
    """For each field, the date in each row that has one."""
    read: dict[str, dict[str, _DateReadings]] = {}
    ambiguous: list[tuple[str, Cell, _DateReadings]] = []
    for field, column in columns.items():
        ahead = _YEARS_AHEAD[field]
        latest = date(today.year + ahead, 12, 31) if ahead else today
        given = (text for text in column.distinct if not is_no_date(text))
        read[field] = {text: _date_readings(text, latest) for text in given}
        if counts := [text for text, both in read[field].items() if both.dmy and _DAY_COUNT.fullmatch(text)]:
            findings.notes.append(
                f"Numbers in {quoted(column.header)} were read as Excel's count of days: "
                f"{min(counts)} is {read[field][min(counts)].dmy}."
            )
        unsure = {text: both for text, both in read[field].items() if both.dmy != both.mdy}
        cells = (Cell(row, text) for row, text in column.values.items() if text in unsure)
        ambiguous += [(column.header, cell, unsure[cell.text]) for cell in cells]
    order = order or _infer_order(ambiguous, findings)
    if order and ambiguous:
        findings.notes.append(f"Dates were read {'day' if order == 'dmy' else 'month'} first.")
    dates: dict[str, dict[int, date]] = {field: {} for field in columns}
    for field, column in columns.items():
        for row, text in column.values.items():
            if (both := read[field].get(text)) is None:
                continue
            if day := getattr(both, order) if order else both.dmy or both.mdy:
                dates[field][row] = day
            else:
                findings.error(row, f"{quoted(text)} {_date_problem(both, order)}", column.header)
    return dates


def _date_problem(readings: _DateReadings, order: DateOrder | None) -> str:
    if any(readings):
        return f"is not a date in {order} order."
    return "is not a date. Write it like 2024-12-31."


def _infer_order(dates: list[tuple[str, Cell, _DateReadings]], findings: Findings) -> DateOrder | None:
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


def _date_readings(text: str, latest: date) -> _DateReadings:
    if count := _DAY_COUNT.fullmatch(text):
        day = _DAY_ZERO + timedelta(int(count[1]))
        return _DateReadings(day, day) if day <= latest and text[0] != "0" else _DateReadings(None, None)
    bare = _FILLER.sub(" ", _TIME.sub("", fold(text)))
    packed = _PACKED.fullmatch(bare)
    parts = packed.groups() if packed else _PART.findall(bare)
    if len(parts) != 3:
        return _DateReadings(None, None)
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        only = _date(first, _MONTHS.get(second, second), third, latest)
    elif first in _MONTHS:
        only = _date(third, _MONTHS[first], second, latest)
    elif second in _MONTHS:
        only = _date(third, _MONTHS[second], first, latest)
    else:
        return _DateReadings(_date(third, second, first, latest), _date(third, first, second, latest))
    return _DateReadings(only, only)


def _date(year: str, month: str, day: str, latest: date) -> date | None:
    try:
        if len(year) == 2:
            recent = date(2000 + int(year), int(month), int(day))
            return recent if recent <= latest else recent.replace(year=recent.year - 100)
        return date(int(year), int(month), int(day)) if int(year) >= _EARLIEST_YEAR else None
    except (ValueError, OverflowError):
        return None


_ACTIVE = keys("active")
_INACTIVE = keys("inactive")
_KINDS_OF_EMPLOYMENT = keys("kinds_of_employment")
_YES = keys("yes")
_NO = keys("no")
_ASKS_FOR_A_STATE = re.compile(rf"(?<!active)({pattern('state_headers')})")
_CODE_AND_LABEL = re.compile(r"\w{1,2} ?[-:] (.+)|(.+) \(\w{1,2}\)")
_SHORTEST_WORD = 3
_QUALIFIER = re.compile(r" ?[-–:(,/] ?")


def is_flag(text: str) -> bool:
    return header_key(text) in _YES | _NO


def yes_or_no(text: str) -> bool | None:
    return header_key(text) in _YES if is_flag(text) else None


def is_kind_of_employment(text: str) -> bool:
    return header_key(text) in _KINDS_OF_EMPLOYMENT


def status_of(text: str, header: str) -> Status | None:
    """`Terminated - Voluntary` goes by its first part, unless another says the opposite."""
    if whole := _status_of(text, header):
        return whole
    first, *others = _QUALIFIER.split(text)
    if len(first) < _SHORTEST_WORD or is_flag(first):
        return None
    status = _status_of(first, header)
    return status if all(_status_of(other, header) in (None, status) for other in others) else None


def _status_of(text: str, header: str) -> Status | None:
    labelled = header_key(text) not in _ACTIVE and _CODE_AND_LABEL.fullmatch(text)
    key, question = header_key(labelled[1] or labelled[2] if labelled else text), header_key(header)
    if key in ("t", "f") and not _ASKS_FOR_A_STATE.search(question):
        # Under Status, T is for terminated.
        key = "true" if key == "t" else "false"
    if key == "r" and question.startswith("est"):
        # Reingreso. Under an English header it may be Retired.
        return "active"
    if key in _YES or key in _NO:
        return "inactive" if (key in _YES) == (question in _INACTIVE) else "active"
    return "active" if key in _ACTIVE else "inactive" if key in _INACTIVE else None


def read_statuses(column: Column, findings: Findings) -> dict[int, Status]:
    known: dict[str, Status | None] = {
        text: "active" if is_kind_of_employment(text) else status_of(text, column.header)
        for text in column.distinct
    }
    statuses = {}
    for row, text in column.values.items():
        if status := known[text]:
            statuses[row] = status
        else:
            findings.error(row, f"{quoted(text)} is not a status. Write active or inactive.", column.header)
    if (blank := len(column.texts) - len(column.values)) and {*statuses.values()} == {"active"}:
        findings.notes.append(
            f"Rows with no {quoted(column.header)}, active unless they have a leaving date: {blank}."
        )
    return statuses
