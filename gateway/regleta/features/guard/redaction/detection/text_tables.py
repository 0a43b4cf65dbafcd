"""Tables written as text: CSV, TSV and Markdown. A header says what the bare values below it are."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

MOST_COLUMNS = 500

# A name is short, and has neither a long number nor the punctuation of code.
_NAME = r"(?:[^\n,;\t|={}\d]|\d(?!\d\d)){0,64}+"
_HEADER = re.compile(
    rf"^{_NAME}([,;\t|]){_NAME}(?:\1{_NAME}){{0,{MOST_COLUMNS - 2}}}+(?<![.:,(])(?<![.:,(]\r)\n", re.MULTILINE
)
_RULE = re.compile(r"[-+|: ]+\r?\n")
_PADDING = " \r\"'`*"


class Cell(NamedTuple):
    column: str
    start: int
    end: int


def cells(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    """Those of the columns whose name is wanted, without their quotes and padding."""
    position = 0
    while header := _HEADER.search(text, position):
        names = [name.strip(_PADDING) for name in header[0][:-1].split(header[1])]
        wanted = [(group, name) for group, name in enumerate(names, 1) if is_wanted(name)]
        position = (_RULE.match(text, header.end()) or header).end()
        row_at = _row(header[1], len(names)).match
        while row := row_at(text, position):
            position = row.end()
            for group, name in wanted:
                if value := row[group].strip(_PADDING):
                    start = row.start(group) + row[group].index(value)
                    yield Cell(name, start, start + len(value))


@lru_cache(64)
def _row(separator: str, columns: int) -> re.Pattern[str]:
    """Markdown escapes a separator within a cell, and the others quote the cell."""
    cell = r"((?:[^|\\\n]++|\\.?)*+)" if separator == "|" else rf'((?: *+(?:"[^"]*+")++)?+[^{separator}\n]*+)'
    return re.compile(re.escape(separator).join([cell] * columns) + r"(?:\n|\Z)")
