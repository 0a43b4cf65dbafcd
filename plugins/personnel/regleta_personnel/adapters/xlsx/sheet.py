"""A workbook's XML, parsed as it is unpacked, and a sheet's cells as the text that a CSV file would have."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NoReturn
from xml.parsers import expat
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import from_excel

from regleta_personnel.application.importing.table import MAX_BYTES, UNCALCULATED, Figure, check_size
from regleta_personnel.domain.employee import PersonnelError
from regleta_personnel.domain.pay import period_of

MAX_UNPACKED = 500_000_000

_MAX_ELEMENTS = 1_000_000
_MAX_DEPTH = 100
_CHUNK = 1 << 18
# How a workbook writes what XML cannot hold, and an underscore that would be taken for the same.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)

Attributes = dict[str, str]

Renderer = Callable[[str], str]

# Excel's own date formats for East Asia, which openpyxl does not list.
_LOCAL_DATES = (*range(27, 37), *range(50, 59))
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|(.)')
_CURRENCY = re.compile(r'\[\$([^\]-]*)[^\]]*\]|"\s*([A-Z]{3})\s*"|([$£¥\u20a0-\u20c0])')
_KEPT_DIGITS = 15


class PartReader:
    """Calls `opened` and `closed` for each element, named without its prefix."""

    def __init__(self) -> None:
        self._depth = 0
        self._characters: list[str] = []

    def opened(self, name: str, attributes: Attributes) -> None: ...

    def closed(self, name: str, text: str) -> None: ...

    def steps(self, archive: ZipFile, part: str) -> Iterator[None]:
        """Pauses after each chunk, for a caller that wants only the start."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_entities
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters.append
        with archive.open(part) as content:
            while chunk := content.read(_CHUNK):
                parser.Parse(chunk)
                yield
        parser.Parse(b"", True)

    def read(self, archive: ZipFile, part: str) -> None:
        deque(self.steps(archive, part), maxlen=0)

    def _start(self, name: str, attributes: Attributes) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError("its XML is nested too deeply")
        self._characters.clear()
        self.opened(name.partition(":")[2] if ":" in name else name, attributes)

    def _end(self, name: str) -> None:
        self._depth -= 1
        self.closed(name.partition(":")[2] if ":" in name else name, "".join(self._characters))


class _Elements(PartReader):
    def __init__(self, names: Collection[str]) -> None:
        super().__init__()
        self.names = names
        self.found: list[tuple[str, Attributes]] = []

    def opened(self, name: str, attributes: Attributes) -> None:
        if name in self.names:
            self.found.append((name, {key.rpartition(":")[2]: value for key, value in attributes.items()}))
            if len(self.found) > _MAX_ELEMENTS:
                raise PersonnelError(f"The workbook has more than {_MAX_ELEMENTS:,} styles or sheets.")


class _SharedStrings(PartReader):
    def __init__(self) -> None:
        super().__init__()
        self.strings: list[str] = []
        self._runs: list[str] = []

    def closed(self, name: str, text: str) -> None:
        if name == "t":
            self._runs.append(text)
        elif name == "rPh":
            # A guide to pronunciation, which is no part of the text.
            del self._runs[-1:]
        elif name == "si":
            self.strings.append(unescaped("".join(self._runs)))
            self._runs.clear()


def elements(archive: ZipFile, part: str, *names: str) -> list[tuple[str, Attributes]]:
    """The elements that have one of the names, in their order."""
    reader = _Elements(names)
    reader.read(archive, part)
    return reader.found


def shared_strings(archive: ZipFile, part: str) -> list[str]:
    reader = _SharedStrings()
    reader.read(archive, part)
    return reader.strings


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text


def _refuse_entities(*_: object) -> NoReturn:
    raise ValueError("its XML declares a document type")


def builtin_format(number: int) -> str:
    return "yyyy-mm-dd" if number in _LOCAL_DATES else BUILTIN_FORMATS.get(number, "General")


def renderer(number_format: str, epoch: datetime) -> Renderer:
    """Dates and amounts are stored as bare numbers, so the format decides the text. Nothing is rounded."""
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
    currency = "".join(map("".join, _CURRENCY.findall(positive))).strip()
    # As in 0.00"/hr" and 0" €/h".
    literal = "".join(quoted + escaped for quoted, escaped, _ in _TOKEN.findall(positive))
    period = period_of(literal.replace(currency, "")) or ""
    if currency or period:
        unit = f"{currency} {period.replace('_', ' ')}".strip()
        return lambda stored: Figure(f"{plain(stored)} {unit}")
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


@dataclass(frozen=True)
class Lookups:
    """What the sheets of a workbook share."""

    strings: Sequence[str]
    styles: Sequence[Renderer]
    recalculates: bool
    """Programs that write formulas without working them out set this, and save 0 as each result."""


class SheetReader(PartReader):
    """Goes by the cells that there are: the size that a sheet declares is often wrong."""

    def __init__(self, lookups: Lookups) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self._lookups = lookups
        self._row = self._column = self._width = self._size = 0
        self._cell: Attributes = {}
        self._stored: str | None = None
        self._is_formula = False
        self._runs: list[str] = []

    def table(self) -> list[list[str]]:
        for row in filter(None, self.rows):
            row += [""] * (self._width - len(row))
        return self.rows

    def opened(self, name: str, attributes: Attributes) -> None:
        if name == "c":
            self._cell, self._stored, self._is_formula = attributes, None, False
            letters = attributes.get("r", "").rstrip("0123456789")
            self._column = column_index_from_string(letters) if letters else self._column + 1
        elif name == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            if self._row < 1:
                raise ValueError("a row has no valid number")
        elif name == "mergeCell":
            self._fill_down(attributes["ref"])

    def closed(self, name: str, text: str) -> None:
        if name == "c":
            if value := self._value():
                self._put(self._row, self._column, value)
        elif name == "v":
            self._stored = text
        elif name == "t":
            self._runs.append(text)
        elif name == "rPh":
            del self._runs[-1:]
        elif name == "is":
            self._stored = "".join(self._runs)
            self._runs.clear()
        elif name == "f":
            self._is_formula = True

    def _value(self) -> str:
        stored, kind = self._stored, self._cell.get("t", "n")
        if self._is_formula:
            unsaved = stored is None or (not stored and kind != "str")
            if unsaved or (stored == "0" and self._lookups.recalculates):
                return UNCALCULATED
        if not stored:
            return ""
        if kind == "s":
            return self._lookups.strings[int(stored)]
        if kind == "n":
            style, styles = int(self._cell.get("s", 0)), self._lookups.styles
            return (styles[style] if style < len(styles) else plain)(stored)
        if kind == "b":
            return "TRUE" if stored in ("1", "true") else "FALSE"
        return stored.removesuffix("T00:00:00") if kind == "d" else unescaped(stored)

    def _put(self, row: int, column: int, text: str) -> None:
        if row > len(self.rows) or column > self._width:
            self._width = max(self._width, column)
            check_size(max(row, len(self.rows)), self._width)
            self.rows += [[] for _ in range(row - len(self.rows))]
        # Cells can share one long text, so a small file may still hold too much.
        self._size += len(text) + 1
        if self._size > MAX_BYTES:
            raise PersonnelError(f"The sheet has more than {MAX_BYTES // 1_000_000} MB of text. Split it.")
        cells = self.rows[row - 1]
        if column == len(cells) + 1:
            cells.append(text)
        else:
            cells += [""] * (column - len(cells))
            cells[column - 1] = text

    def _fill_down(self, merged: str) -> None:
        """A department merged down a column is that of every row. A title merged across is one cell."""
        column, top, _, bottom = range_boundaries(merged)
        if column and top and bottom and top <= len(self.rows):
            for text in filter(None, self.rows[top - 1][column - 1 : column]):
                for row in range(top + 1, min(bottom, len(self.rows)) + 1):
                    self._put(row, column, text if any(self.rows[row - 1]) else "")
