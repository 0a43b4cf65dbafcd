"""Reads CSV and JSON Lines files as rows of text."""

import codecs
import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from regleta_sql.domain.errors import SqlError

MAX_COLUMNS = 2000
HEAD_ROWS = 100
"""How far down the separator and the header are looked for."""


@dataclass
class Sheet:
    """One table's rows. What reading finds out is complete once `rows` is exhausted."""

    rows: Iterable[list[str]] = ()
    name: str = ""
    header: list[str] | None = None
    """None where it has to be found among the rows."""
    separator: str | None = None
    one_column: bool = False
    """As a workbook's sheet of notes is."""
    notes: list[str] = field(default_factory=list)
    stored_numbers: set[int] = field(default_factory=set)
    """The columns where the format itself holds a number, so that its point is a decimal point."""


def read_csv(path: Path) -> Sheet:
    encoding = _encoding(path)
    with path.open(encoding=encoding, newline="") as file:
        head = list(islice(file, HEAD_ROWS))
    if any("\0" in line for line in head):
        raise SqlError("it is not text. Save it as CSV in UTF-8.")
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', head[0], re.IGNORECASE) if head else None
    separator = declared[1] if declared else max("\t;|,", key=lambda mark: _fit(head, mark))

    def rows() -> Iterator[list[str]]:
        with path.open(encoding=encoding, newline="") as file:
            lines = chain([""], islice(file, 1, None)) if declared else file
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                yield from reader
            except csv.Error as error:
                raise SqlError(
                    f"a quote at or before line {reader.line_num} is stray or not closed ({error}). "
                    "Put the whole cell in quotes, and double the quotes inside it."
                ) from error

    notes = ["The file is not UTF-8, and was read as Windows-1252."] if encoding == "cp1252" else []
    return Sheet(rows(), separator=separator, notes=notes)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
    try:
        with path.open(encoding="utf-8", newline="") as text:
            while text.read(1 << 20):
                pass
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def _fit(lines: list[str], separator: str) -> tuple[float, bool]:
    """The share of rows that it cuts to one width. Commas lose a tie, as numbers and prose have them too."""
    rows = list(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, separator == ","
    lone_numbers = (re.fullmatch(r"\W*[\d.]+,\d+\W*", separator.join(row)) for row in rows[1:])
    if len(rows[0]) == 1 and all(lone_numbers):
        return -1, False  # One column, with decimal commas.
    return (max(widths.values()) + widths.total()) / len(rows), separator != ","


def read_json_lines(path: Path, hides: Callable[[str], bool]) -> Sheet:
    """Objects and lists become JSON text, without the keys that are hidden at any depth."""
    sheet = Sheet()
    positions: dict[str, int] = {}

    def shown(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items() if not hides(key)}
        return [shown(item) for item in value] if isinstance(value, list) else value

    def text(position: int, value: object) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Decimal):
            sheet.stored_numbers.add(position)
            return str(value)
        return "" if value is None else json.dumps(shown(value), ensure_ascii=False, default=float)

    # A key may first appear on the last line, so the header takes a pass of its own.
    for record in _records(path):
        for key in record:
            positions.setdefault(key, len(positions))
        if len(positions) > MAX_COLUMNS:
            raise SqlError(f"it has over {MAX_COLUMNS} different keys.")
    sheet.header = list(positions)
    sheet.rows = ([text(at, record.get(key)) for key, at in positions.items()] for record in _records(path))
    return sheet


def _records(path: Path) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object)
    with path.open(encoding=_encoding(path)) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            record = None
            with suppress(ValueError, RecursionError):
                record = decoder.decode(line)
            if not isinstance(record, dict):
                raise SqlError(f"line {number} is not one whole JSON object with each key once.")
            yield record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("A key is repeated.")
    return record
