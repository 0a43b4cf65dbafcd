"""Finds the table in a sheet: its header, and its rows without the titles above and the remarks below."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from statistics import median_high, median_low

from regleta_sql.adapters.files.formats import HEAD_ROWS, MAX_COLUMNS, Sheet
from regleta_sql.domain.errors import SqlError

_DATE = re.compile(r"\d{1,4}([./-])\d\d?\1\d{1,4}([ T].*)?")
_NUMBER = re.compile(r"[-+($€£ ]*\d[\d.,' ]*[-)%$€£ ]*")
_YEAR = re.compile(r"(19|20)\d\d")
_MAX_REMARKS = 10


class Grid:
    """A sheet's header, and its rows at the header's width. Adds to the sheet's notes what it leaves out."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._rows = iter(sheet.rows)
        self._start = 0
        self._other_headers: list[list[str]] = []
        self.named = True
        """False where the first row seems to be data. `header` holds it all the same."""
        self.header = self._find_header() if sheet.header is None else sheet.header
        if not self.header:
            raise SqlError("it is empty.")
        if len(self.header) > MAX_COLUMNS:
            raise SqlError(f"it has over {MAX_COLUMNS} columns.")

    def _find_header(self) -> list[str]:
        head = list(islice(self._rows, HEAD_ROWS))
        filled = [(at, [cell.strip() for cell in row]) for at, row in enumerate(head) if "".join(row).strip()]
        if not filled:
            return []
        rows = [row for _, row in filled]
        index = _header_index(rows)
        at, header = filled[index]
        self.named = not _is_data(header, rows[index + 1 : index + 6])
        self._other_headers = [row for row in rows[:index] if _count(row) > 1]
        if [_has_values(row) for row in rows[index + 1 : index + 3]] == [False, True]:
            self._other_headers.append(rows[index + 1])
        if not self.named:
            self._sheet.notes.append(f"Row {at + 1} looks like data and no header, so columns are numbered.")
        elif index:
            self._sheet.notes.append(f"The header is row {at + 1}; the rows above it are left out.")
        self._start = at + self.named
        self._rows = chain(head[self._start :], self._rows)
        return header

    def titles(self, position: int) -> set[str]:
        """All that may name a column, so that a header taken from the wrong row uncovers nothing hidden."""
        rows = [self.header, *self._other_headers]
        return {" ".join(row[position].split()) for row in rows if position < len(row)} - {""}

    def rows(self) -> Iterator[list[str]]:
        width = len(self.header)
        if self._sheet.header is not None:
            yield from self._rows
            return
        short = repeated = headings = 0
        after_gap = False
        last = self.header
        remarks: list[list[str]] = []
        for number, row in enumerate(self._rows, self._start + 1):
            if not "".join(row).strip():
                after_gap = True
                continue
            if row == self.header and self.named and width > 1:
                repeated += 1
                continue
            if after_gap:
                if width > 1 and len(remarks) < _MAX_REMARKS and _is_remark(row, last):
                    remarks.append(row[:1] + [""] * (width - 1))
                    continue
                headings += _count(row) > 1 and _has_values(last) and not _has_values(row)
                yield from remarks
                after_gap, remarks = False, []
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise SqlError(
                        f"row {number} has {len(row)} cells, and the header has {width}. "
                        "Name every column, and put a cell that holds the separator in quotes."
                    )
                short += len(row) < width
                row = row[:width] + [""] * (width - len(row))
            last = row
            yield row
        counts = {
            "Rows shorter than the header, whose last columns are NULL": short,
            "Rows that repeat the header, which are left out": repeated,
            "Rows that may head another table, which is read as part of this one": headings,
            "Lines of text below the table, which are left out": len(remarks),
        }
        self._sheet.notes.extend(f"{what}: {count}." for what, count in counts.items() if count)


def _header_index(rows: list[list[str]]) -> int:
    """The first row that spans the table, unless its neighbour is more like a header."""
    body = list(dropwhile(lambda row: _count(row) == 1, rows))
    if len(body) < 2 or median_low(map(_count, body)) == 1:
        body = rows
    reach = median_high(map(_reach, body))
    usual = median_high(map(_count, body))
    spanning = (
        index
        for index, row in enumerate(rows)
        if _reach(row) >= reach and _count(row) * 2 >= usual and not _is_label(row)
    )
    index = next(spanning, 0)
    row, below = rows[index], rows[index + 1 : index + 3]
    above = rows[index - 1]
    if index and _count(above) > 1 and not _has_values(above) and not _is_label(above):
        only_words = not any(map(_has_values, [row, *below]))
        nearly_spans = _count(above) == _reach(above) + 1 and _count(above) * 3 >= _count(row) * 2
        if (_has_values(row) and not below) or _is_data(row, below) or (only_words and nearly_spans):
            return index - 1  # Its last columns have no name.
    if [_has_values(each) for each in below] == [False, True] and _count(below[0]) > _count(row) + 1:
        return index + 1  # The row above it names groups of columns.
    return index


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether it has numbers or dates, other than years, and the same kinds of cell as a row below."""
    values = [cell for cell in row if _kind(cell) != "text" and not _YEAR.fullmatch(cell)]
    return bool(values) and any(
        all(_kind(one) == _kind(two) for one, two in zip(row, other, strict=False) if one and two)
        for other in below
    )


def _is_label(row: list[str]) -> bool:
    """As in `Exported:,2024-01-31`."""
    return _count(row) == 2 and [cell.endswith(":") for cell in row if cell] == [True, False]


def _is_remark(row: list[str], above: list[str]) -> bool:
    """Words alone in their row, unless they could be one more value of the first column, such as a name."""
    words = len(row[0].split())
    if words < 2 or _kind(row[0]) != "text" or "".join(row[1:]).strip():
        return False
    labelled = ":" in row[0] and ":" not in above[0]
    return labelled or _kind(above[0]) != "text" or words > len(above[0].split()) + 2


def _kind(cell: str) -> str:
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def _has_values(row: list[str]) -> bool:
    return any(_kind(cell) != "text" for cell in row)


def _count(row: list[str]) -> int:
    return sum(map(bool, row))


def _reach(row: list[str]) -> int:
    return max(position for position, cell in enumerate(row) if cell)
