"""A file's rows as a table: its columns, and which rows are people."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.header_row import HEADER_WITHIN, header_scores, repeats_header
from regleta_personnel.application.importing.other_rows import UNCALCULATED, drop_summaries, is_rule
from regleta_personnel.domain.errors import PersonnelError

_INVISIBLE = re.compile("[\\0\\u200b\\ufeff]")
_NO_VALUE = frozenset(
    {"", "NULL", "null", "(null)", "\\N", "N/A", "n/a", "N/D", "n/d", "-", "--", "–", "—", "NO_MANAGER"}
)
NO_FIGURE = frozenset({"na", "nat", "none", "not provided", "not available", "no aplica"})
"""In lower case, what else is empty among dates and amounts. As text, NA may be North America."""

Rows = Sequence[Sequence[str]]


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

    @cached_property
    def values(self) -> dict[int, str]:
        """By row, the cells that hold a value, each on one line."""
        return {
            row: text if text.isprintable() and "  " not in text else " ".join(text.split())
            for row, text in zip(self.row_numbers, self.texts, strict=True)
            if text not in _NO_VALUE
        }

    @cached_property
    def distinct(self) -> frozenset[str]:
        return frozenset(self.values.values())

    def is_unique(self) -> bool:
        return len(self.distinct) == len(self.texts)


def read_columns(rows: Rows, mapped: Collection[str], findings: Findings) -> list[Column]:
    """Rows are numbered from 1, as a spreadsheet shows them."""
    if not any(cell.strip() for row in rows for cell in row):
        raise PersonnelError("The file is empty.")
    scores = header_scores(rows, mapped)
    if not any(scores):
        raise PersonnelError(
            f"None of the first {HEADER_WITHIN} rows has a known header, such as 'Employee ID' or 'Nombre'. "
            "Add a header row, or name the columns with --map COLUMN=FIELD."
        )
    start = scores.index(max(scores))
    if start:
        findings.notes.append(f"The header is row {start + 1}; what is above it was skipped.")
    headers = _tidy(rows[start])
    body = _people(rows, start, headers, findings)
    if not body:
        raise PersonnelError("The file has a header but no people.")
    names, numbers = _distinct(headers), list(body)
    _square(body, headers, names, findings)
    columns = zip(names, headers, zip(*body.values(), strict=True), strict=True)
    return [Column(name, numbers, texts) for name, header, texts in columns if header or any(texts)]


def _people(rows: Rows, start: int, headers: list[str], findings: Findings) -> dict[int, list[str]]:
    tidied = enumerate(map(_tidy, rows[start + 1 :]), start + 2)
    body = {number: cells for number, cells in tidied if not is_rule(cells) and cells != headers}
    if repeats_header(body.get(start + 2, []), headers):
        findings.notes.append(f"Row {start + 2} is a second header and was skipped.")
        del body[start + 2]
    drop_summaries(body, headers, findings)
    return body


def _square(body: dict[int, list[str]], headers: list[str], names: list[str], findings: Findings) -> None:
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


def _tidy(row: Sequence[str]) -> list[str]:
    return [cell if type(cell) is Figure else _tidy_text(cell) for cell in row]


def _tidy_text(text: str) -> str:
    if text.isascii():
        return text.replace("\0", "").strip()
    # Text pasted from a web page brings spaces that have no width.
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def _distinct(headers: Sequence[str]) -> list[str]:
    names: list[str] = []
    for position, header in enumerate(headers, 1):
        name = " ".join(header.split()) or f"column {position}"
        while name in names:
            name = f"{name} (column {position})"
        names.append(name)
    return names
