"""From a file's rows to columns: which row is the header, and which are people and not totals or notes."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from regleta_personnel.application.importing.headers import NAME_PARTS, meanings
from regleta_personnel.application.importing.vocabulary import entries, header_key, pattern
from regleta_personnel.domain.employee import PersonnelError, quoted
from regleta_personnel.domain.search import fold

MAX_BYTES = 100_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 500
MAX_CELLS = 25_000_000

PROGRESS_ROWS = 10_000
"""An import shows its progress once in this many rows, so a short one shows none."""

_MAX_LISTED = 20

MAX_HEADER_ROW = 50

# Active, Manager and Office are headers, but also one person's values. Nobody's value is Employee ID.
_ID_WEIGHT = 3
_MAX_HEADER_LENGTH = 200

UNCALCULATED = "#UNCALCULATED!"
"""The text of a formula whose result the workbook does not have."""

_DIVIDER = re.compile(r"[-=_+|]*")
_TOTAL = f"({pattern('totals')})"
_ONLY_TOTAL = re.compile(rf"{_TOTAL}( ({pattern('total_of')}))?\W*")
# A spreadsheet's subtotals are called `Sales Total`.
_TOTAL_OF = re.compile(rf"^{_TOTAL}\b| (sub-?)?total\W*$")
_NOT_IN_A_NAME = re.compile(r"[\d:]")

_INVISIBLE = re.compile("[\\0\\u200b\\ufeff]")
_NO_VALUE = frozenset({"", *entries("empty")})
NO_FIGURE = frozenset(entries("no_figure"))
"""In lower case, what else is empty among dates and amounts."""

_EXPORTED_TEXTS = frozenset({"name", "email", "phone", "title", "department", "location"})
# What the export of every release has.
_EXPORTED = _EXPORTED_TEXTS | {"id", "manager_id", "hired_on", "left_on", "status", "salary", "birth_date"}


Rows = Sequence[Sequence[str]]

ShowProgress = Callable[[str], None]


class Figure(str):
    """A number from a workbook. Unlike one that was typed, its point is sure to be a decimal point."""

    __slots__ = ()


class Cell(NamedTuple):
    row: int
    text: str


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    row_numbers: Sequence[int]
    texts: Sequence[str]
    verbatim: bool = False
    """Whether this is text from our own export, which means just what it says."""

    @cached_property
    def values(self) -> dict[int, str]:
        """By row, the cells that hold a value, each on one line."""
        return {
            row: text if text.isprintable() and "  " not in text else " ".join(text.split())
            for row, text in zip(self.row_numbers, self.texts, strict=True)
            if text not in _NO_VALUE or (text and self.verbatim)
        }

    @cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(self.values.values())

    def is_unique(self) -> bool:
        return len(self.distinct) == len(self.texts)


class Finding(NamedTuple):
    row: int
    column: str
    text: str

    def __str__(self) -> str:
        return f"Row {self.row}{f', column {quoted(self.column)}' if self.column else ''}: {self.text}"


@dataclass
class Findings:
    """Errors are collected, not raised one by one, so that a file can be fixed in one go."""

    notes: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)

    def warn(self, row: int, text: str, column: str = "") -> None:
        self.warnings.append(Finding(row, column, text))

    def error(self, row: int, text: str, column: str = "") -> None:
        self.errors.append(Finding(row, column, text))

    def stop_on_errors(self) -> None:
        if self.errors:
            raise PersonnelError("\n  ".join(["The file has errors.", *listed(self.errors)]))


def listed(findings: Sequence[Finding]) -> list[str]:
    lines = [str(finding) for finding in sorted(findings)[:_MAX_LISTED]]
    return [*lines, f"And {len(findings) - _MAX_LISTED} more."] if len(findings) > _MAX_LISTED else lines


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise PersonnelError(
            f"The file has more than {MAX_ROWS:,} rows, {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. "
            "Split it."
        )


def row_counter(show: ShowProgress) -> Callable[[int], None]:
    """Call the result with the number of rows read so far, as often as is handy."""
    shown = 0

    def count(rows: int) -> None:
        nonlocal shown
        if rows >= shown + PROGRESS_ROWS:
            shown = rows - rows % PROGRESS_ROWS
            show(f"Read {shown:,} rows")

    return count


def read_columns(rows: Rows, mapped: Collection[str], findings: Findings) -> list[Column]:
    """Rows are numbered from 1, as a spreadsheet shows them."""
    if not any(cell.strip() for row in rows for cell in row):
        raise PersonnelError("The file is empty.")
    scores = header_scores(rows, mapped)
    if not any(scores):
        raise PersonnelError(
            f"None of the first {MAX_HEADER_ROW} rows has a known header, such as 'Employee ID' or 'Nombre'. "
            "Add a header row, or name the columns with --map COLUMN=FIELD."
        )
    start = scores.index(max(scores))
    if start:
        findings.notes.append(f"The header is row {start + 1}; what is above it was skipped.")
    headers = _clean_row(rows[start])
    body = _data_rows(rows, start, headers, findings)
    if not body:
        raise PersonnelError("The file has a header but no people.")
    names, numbers = _unique_names(headers), list(body)
    _align_rows(body, headers, names, findings)
    columns = zip(names, headers, zip(*body.values(), strict=True), strict=True)
    verbatim = _EXPORTED_TEXTS if is_export(names) else frozenset()
    return [
        Column(name, numbers, texts, name in verbatim)
        for name, header, texts in columns
        if header or any(texts)
    ]


def is_export(headers: Collection[str]) -> bool:
    return _EXPORTED.issubset(headers)


def _data_rows(rows: Rows, start: int, headers: list[str], findings: Findings) -> dict[int, list[str]]:
    cleaned = ((number, _clean_row(row)) for number, row in enumerate(rows, 1) if row and number > start + 1)
    body = {number: cells for number, cells in cleaned if not _is_divider(cells) and cells != headers}
    if _repeats_header(body.get(start + 2, []), headers):
        findings.notes.append(f"Row {start + 2} is a second header and was skipped.")
        del body[start + 2]
    _drop_summaries(body, headers, findings)
    return body


def _align_rows(body: dict[int, list[str]], headers: list[str], names: list[str], findings: Findings) -> None:
    width = len(headers)
    # Even an empty cell too many means that values have shifted, unless every row ends in one.
    longest = max(width, min(map(len, body.values())))
    for number, cells in body.items():
        if len(cells) > longest or any(cells[width:]):
            findings.error(number, f"{len(cells)} cells for {width} columns. Does a value need quotes?")
        elif len(cells) < width and any(headers[len(cells) :]):
            findings.warn(number, f"{len(cells)} cells for {width} columns; the rest were read as empty.")
        if len(cells) != width:
            cells[:] = cells[:width] + [""] * (width - len(cells))
        while UNCALCULATED in cells:
            position = cells.index(UNCALCULATED)
            problem = "The formula has no saved result. Open the workbook in a spreadsheet and save it."
            findings.error(number, problem, names[position])
            cells[position] = ""


def _clean_row(row: Sequence[str]) -> list[str]:
    return [cell if type(cell) is Figure else _clean_text(cell) for cell in row]


def _clean_text(text: str) -> str:
    if text.isascii():
        return text.replace("\0", "").strip()
    # Text pasted from a web page brings spaces that have no width.
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def _unique_names(headers: Sequence[str]) -> list[str]:
    names: list[str] = []
    for position, header in enumerate(headers, 1):
        name = " ".join(header.split()) or f"column {position}"
        while name in names:
            name = f"{name} (column {position})"
        names.append(name)
    return names


def header_scores(rows: Sequence[Sequence[str]], mapped: Collection[str]) -> list[int]:
    """For each of the first rows, how many headers it has that are known, or that the user mapped."""
    known = [_known(row, mapped) for row in rows[:MAX_HEADER_ROW]]
    return [len(cells) + _ID_WEIGHT * any("id" in fields for fields in cells) for cells in known]


def could_be_staff(rows: Sequence[Sequence[str]], mapped: Collection[str]) -> bool:
    """Whether a header names people and something about them, and has rows under it."""
    for row in rows[:-1]:
        cells = _known(row, mapped)
        if len(cells) > 1 and any(fields & {"id", "name", *NAME_PARTS} for fields in cells):
            return True
    return False


def _repeats_header(row: Sequence[str], headers: Sequence[str]) -> bool:
    """Some systems write a row of codes and under it a row of labels."""
    shared = [_fields(cell) & _fields(header) for cell, header in zip(row, headers, strict=False)]
    # Two of a person's values may be headers by chance, as Active is, but not most of them.
    half = sum(bool(_fields(header)) for header in headers) // 2
    return sum(map(bool, shared)) > max(1, half) and any(fields & {"id", *NAME_PARTS} for fields in shared)


def _known(row: Sequence[str], mapped: Collection[str]) -> list[set[str]]:
    keys = set(map(header_key, mapped))
    cells = {cell for cell in row[:MAX_COLUMNS] if 0 < len(cell) <= _MAX_HEADER_LENGTH}
    return list(filter(None, ({"id"} if header_key(cell) in keys else _fields(cell) for cell in cells)))


def _fields(header: str) -> set[str]:
    """Employee may head a column of ids, but is also a common value."""
    return {
        "loose id" if meaning.field == "id" and meaning.loose else meaning.field
        for meaning in meanings(header)
    }


def _is_divider(cells: Sequence[str]) -> bool:
    """Empty, or a line drawn with dashes."""
    return all(map(_DIVIDER.fullmatch, cells))


def is_code(text: str) -> bool:
    return " " not in text and any(map(str.isdigit, text))


def _drop_summaries(body: dict[int, list[str]], headers: Sequence[str], findings: Findings) -> None:
    ids, names = _positions(headers, {"id"}), _positions(headers, {"name", *NAME_PARTS})
    totals = [number for number, cells in body.items() if _is_total(cells, ids)]
    for number in totals:
        del body[number]
    first = next(iter(body.values()), [])
    codes = [position for position in ids if position < len(first) and is_code(first[position])]
    for number in list(body)[:0:-1]:
        filled = _filled(body[number])
        if ids and names and not filled.keys() & {*ids, *names} and all(map(_is_figure, filled.values())):
            totals.append(number)
        elif _is_footnote(filled, codes):
            findings.warn(number, f"{quoted(''.join(filled.values()))} was skipped as a footnote.")
        else:
            break
        del body[number]
    if totals:
        others = f", as were {len(totals) - 1} more like it" if totals[1:] else ""
        findings.notes.append(f"Row {min(totals)} holds totals and was skipped{others}.")


def _positions(headers: Sequence[str], fields: Collection[str]) -> list[int]:
    return [n for n, header in enumerate(headers) if any(m.field in fields for m in meanings(header))]


def _filled(cells: Sequence[str]) -> dict[int, str]:
    return {position: cell for position, cell in enumerate(cells) if cell}


def _is_total(cells: Sequence[str], ids: Collection[int]) -> bool:
    """One label and otherwise figures."""
    label = fold(next(filter(None, cells)))
    if not _TOTAL_OF.search(label):
        return False
    _, *figures = _filled(cells).items()
    # Suma Rao, and someone in Total Rewards, have an id beside them. A bare Total may have a count there.
    has_id = not ids or any(position in ids for position, _ in figures)
    if has_id and figures and not _ONLY_TOTAL.fullmatch(label):
        return False
    return all(_is_figure(cell) for _, cell in figures)


def _is_figure(cell: str) -> bool:
    return cell == UNCALCULATED or sum(map(str.isalpha, cell)) <= sum(map(str.isdigit, cell))


def _is_footnote(filled: dict[int, str], codes: Collection[int]) -> bool:
    """A lone text that can be neither someone's id nor their name."""
    if len(filled) != 1:
        return False
    [(position, text)] = filled.items()
    return not is_code(text) if position in codes else " " in text and bool(_NOT_IN_A_NAME.search(text))
