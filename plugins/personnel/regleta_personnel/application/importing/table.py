"""A file's rows as a table: where the header is, and which rows are people."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from regleta_personnel.application.importing.findings import Findings
from regleta_personnel.application.importing.headers import header_key, meanings
from regleta_personnel.domain.errors import PersonnelError
from regleta_personnel.domain.text import fold

HEADER_WITHIN = 50
MAX_ROWS = 500_000
MAX_COLUMNS = 500

_TOTAL = re.compile(r"(grand |gran |suma )?(total(s|es)?|sum|suma)\b")
_NO_VALUE = frozenset({"", "NULL", "null", "\\N", "N/A", "n/a", "N/D", "n/d", "-", "--", "–", "—"})

Rows = Sequence[Sequence[str]]


class Cell(NamedTuple):
    row: int
    text: str


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    row_numbers: Sequence[int]
    texts: Sequence[str]

    def cells(self) -> list[Cell]:
        """The cells that hold a value, each on one line."""
        pairs = zip(self.row_numbers, self.texts, strict=True)
        return [Cell(row, " ".join(text.split())) for row, text in pairs if text not in _NO_VALUE]


def header_scores(rows: Rows, mapped: Collection[str]) -> list[int]:
    """For each of the first rows, how many headers it has that are known, or that the user mapped."""
    keys = set(map(header_key, mapped))
    return [
        sum(bool(meanings(cell)) or header_key(cell) in keys for cell in set(row[:MAX_COLUMNS]) if cell)
        for row in rows[:HEADER_WITHIN]
    ]


def read_columns(rows: Rows, mapped: Collection[str], findings: Findings) -> list[Column]:
    """Rows are numbered from 1, as a spreadsheet shows them."""
    if not any(cell.strip() for row in rows for cell in row):
        raise PersonnelError("The file is empty.")
    if len(rows) > MAX_ROWS or max(map(len, rows)) > MAX_COLUMNS:
        raise PersonnelError(f"The file has more than {MAX_ROWS:,} rows or {MAX_COLUMNS} columns. Split it.")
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
    body = _body(rows, start, headers, findings)
    if not body:
        raise PersonnelError("The file has a header but no people.")
    numbers = list(body)
    columns = zip(_distinct(headers), headers, zip(*body.values(), strict=True), strict=True)
    return [Column(name, numbers, texts) for name, header, texts in columns if header or any(texts)]


def _body(rows: Rows, start: int, headers: list[str], findings: Findings) -> dict[int, list[str]]:
    width = len(headers)
    tidied = enumerate(map(_tidy, rows[start + 1 :]), start + 2)
    body = {number: cells for number, cells in tidied if any(cells) and cells != headers}
    if body and _is_total(body[last := max(body)]):
        findings.notes.append(f"Row {last} holds totals and was skipped.")
        del body[last]
    # Even an empty cell too many means that values have shifted, unless every row ends in one.
    longest = max(width, min(map(len, body.values()), default=0))
    for number, cells in body.items():
        if len(cells) > longest or any(cells[width:]):
            findings.error(number, f"{len(cells)} cells for {width} columns. Does a value need quotes?")
        elif len(cells) < width and any(headers[len(cells) :]):
            findings.warn(number, f"{len(cells)} cells for {width} columns; the rest were read as empty.")
        cells[:] = cells[:width] + [""] * (width - len(cells))
    return body


def _is_total(cells: Sequence[str]) -> bool:
    """One label and otherwise figures: a person who works in Total Rewards has a name too."""
    labels = [cell for cell in cells if sum(map(str.isalpha, cell)) > sum(map(str.isdigit, cell))]
    first = next(filter(None, cells))
    return labels == [first] and bool(_TOTAL.match(fold(first)))


def _tidy(row: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFC", cell.replace("\0", "")).strip() for cell in row]


def _distinct(headers: Sequence[str]) -> list[str]:
    names: list[str] = []
    for position, header in enumerate(headers, 1):
        name = " ".join(header.split()) or f"column {position}"
        while name in names:
            name = f"{name} (column {position})"
        names.append(name)
    return names
