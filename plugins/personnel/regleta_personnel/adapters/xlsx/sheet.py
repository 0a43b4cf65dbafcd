"""One sheet as rows of text."""

from collections.abc import Sequence
from dataclasses import dataclass

from openpyxl.utils.cell import column_index_from_string, range_boundaries

from regleta_personnel.adapters.xlsx.numbers import Renderer, plain
from regleta_personnel.adapters.xlsx.parts import Attributes, PartReader, unescaped
from regleta_personnel.application.importing.limits import MAX_BYTES, check_size
from regleta_personnel.application.importing.other_rows import UNCALCULATED
from regleta_personnel.domain.errors import PersonnelError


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
