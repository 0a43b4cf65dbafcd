"""Tables written as text: CSV, TSV, Markdown and SQL schemas. A column's name says what bare values are."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle, zip_longest
from typing import NamedTuple

MOST_COLUMNS = 500

# A name is short, and has neither a long number nor the punctuation of code.
_NAME = r"(?>[^\n,;\t|={}\d]|\d(?!\d\d)){0,64}+"
_HEADER = re.compile(
    rf"^{_NAME}([,;\t|]){_NAME}(?:\1{_NAME}){{0,{MOST_COLUMNS - 2}}}+(?<![.:,(])(?<![.:,(]\r)\n", re.MULTILINE
)
# Markdown escapes a separator within a cell, and the others quote the cell.
_CELLS = {
    "|": re.compile(r"(?>[^|\\\n]++|\\.?)*+"),
    **{separator: re.compile(rf'(?> *+(?>"[^"]*+")++)?+[^{separator}\n]*+') for separator in ",;\t"},
}
_RULE = re.compile(r"[-+|: ]+\r?\n")
_JOINED_RULE = re.compile(r"\| \|((?> ?:?-++:? ?\|)++)(?= \|)")
_MARKDOWN_CELL = re.compile(r"((?>[^|\\\n]++|\\.)*+)\|")
# As in `"phone" TEXT, -- e.g. "4155550132"`.
_COMMENTED_COLUMN = re.compile(r'\n[ \t]++("[^"\n]{1,64}"|`[^`\n]{1,64}`|\w{1,64}) [^\n]{1,200}? -- (.*)')
_SAMPLE = re.compile(r'"((?>[^"\\]++|\\.)*+)"|(\d[\d.]*+)')
_LONGEST_HEADER = 4096
_PADDING = " \r\"'`*"


class Cell(NamedTuple):
    column: str
    start: int
    end: int


def cells(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    """Those of the columns whose name is wanted, without their quotes and padding."""
    yield from _in_lines(text, is_wanted)
    yield from _in_one_line(text, is_wanted)
    for column in _COMMENTED_COLUMN.finditer(text) if " -- " in text else ():
        if is_wanted(name := column[1].strip(_PADDING)):
            for sample in _SAMPLE.finditer(text, *column.span(2)):
                yield from _cell(name, sample, sample.lastindex or 0)


def may_hold_a_table(text: str) -> bool:
    return "\n" in text or "| |" in text


def _in_lines(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    position = 0
    while header := _HEADER.search(text, position):
        names = [name.strip(_PADDING) for name in header[0][:-1].split(header[1])]
        wanted = {index for index, name in enumerate(names) if is_wanted(name)}
        position = (_RULE.match(text, header.end()) or header).end()
        row_at, cell_at = _row(header[1], len(names)).match, _CELLS[header[1]].match
        while row := row_at(text, position):
            for index in range(max(wanted, default=-1) + 1):
                if cell := cell_at(text, position):
                    position = cell.end() + 1
                    if index in wanted:
                        yield from _cell(names[index], cell, 0)
            position = row.end()


def _in_one_line(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    """Markdown whose lines have been joined, as in a search's excerpt."""
    rules = list(_JOINED_RULE.finditer(text))
    for rule, following in zip_longest(rules, rules[1:]):
        before = text[max(rule.start() - _LONGEST_HEADER, 0) : rule.start()]
        columns = rule[1].count("|")
        names = [name.strip(_PADDING) for name in before.rsplit("|", columns)[-columns:]]
        position, end = rule.end(), following.start() if following else len(text)
        # The space between two rows reads as one more cell. An excerpt may have lost the first names.
        for name in cycle([""] * (1 + columns - len(names)) + names):
            if not (cell := _MARKDOWN_CELL.match(text, position, end)):
                break
            position = cell.end()
            if is_wanted(name):
                yield from _cell(name, cell, 1)


def _cell(column: str, match: re.Match[str], group: int) -> Iterator[Cell]:
    if value := match[group].strip(_PADDING):
        start = match.start(group) + match[group].index(value)
        yield Cell(column, start, start + len(value))


@cache
def _row(separator: str, columns: int) -> re.Pattern[str]:
    cell = _CELLS[separator].pattern
    return re.compile(rf"{cell}(?:[{separator}]{cell}){{{columns - 1}}}(?:\n|\Z)")
