"""A workbook stores dates and amounts as bare numbers. Only a cell's format says what one is."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from regleta_personnel.application.importing.table import Figure

Renderer = Callable[[str], str]

# Excel's own date formats for East Asia, which openpyxl does not list.
_LOCAL_DATES = (*range(27, 37), *range(50, 59))
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|(.)')
_CURRENCY = re.compile(r'\[\$([^\]-]*)[^\]]*\]|"\s*([A-Z]{3})\s*"|([$£¥\u20a0-\u20c0])')
_KEPT_DIGITS = 15


def builtin_format(number: int) -> str:
    return "yyyy-mm-dd" if number in _LOCAL_DATES else BUILTIN_FORMATS.get(number, "General")


def renderer(number_format: str, epoch: datetime) -> Renderer:
    """What turns a stored number into the text that a CSV file would have, with nothing rounded away."""
    positive = number_format.partition(";")[0]
    if is_date_format(positive):
        return partial(_moment, epoch, is_timedelta_format(positive))
    # Each place is a digit's (None) or a literal's, as in "E"0000 and 000-00-0000.
    places = [
        None if bare == "0" else quoted + escaped + bare for quoted, escaped, bare in _TOKEN.findall(positive)
    ]
    if places.count(None) > 1 and not any(
        bare in "#?.,%@[_*E" for *_, bare in _TOKEN.findall(positive) if bare
    ):
        return partial(_padded, places)
    if currency := "".join(map("".join, _CURRENCY.findall(positive))).strip():
        return lambda stored: Figure(f"{plain(stored)} {currency}")
    return plain


def plain(stored: str) -> str:
    if stored.isdigit():
        return stored
    text = f"{float(stored):.{_KEPT_DIGITS}G}"
    return text if text.isdigit() else Figure(text)


def _moment(epoch: datetime, is_duration: bool, stored: str) -> str:
    number = float(stored)
    try:
        return str(from_excel(number, epoch, is_duration)).removesuffix(" 00:00:00")
    except (OverflowError, ValueError):
        return plain(stored)


def _padded(places: list[str | None], stored: str) -> str:
    number = plain(stored)
    if not number.isdigit():
        return number
    digits = number.zfill(places.count(None))
    # The first place takes the digits that there is no place for.
    spare = len(digits) - places.count(None) + 1
    pieces = iter([digits[:spare], *digits[spare:]])
    return "".join(next(pieces) if literal is None else literal for literal in places)
