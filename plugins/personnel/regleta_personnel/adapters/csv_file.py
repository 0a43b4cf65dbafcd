"""CSV as rows of text. A spreadsheet that opens one takes a cell for a formula by its first sign."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import IO

from regleta_personnel.application.exporting import ExportRow, ExportValue
from regleta_personnel.application.importing.header_row import HEADER_WITHIN, header_scores
from regleta_personnel.application.importing.limits import check_size
from regleta_personnel.application.importing.progress import ShowProgress, counting_rows
from regleta_personnel.application.importing.table import Rows
from regleta_personnel.domain.errors import PersonnelError, quoted

_SEPARATORS = ",;\t|"
# A spreadsheet that expects semicolons or tabs starts a new cell at one, even inside our quotes.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"""(?:[^\S\t\r\n]|['"])*[-=+@－＝＋＠]"""
# An apostrophe marks text. One that is part of the text, where it would pass for the mark, gets a mark too.
_NEEDS_MARK = re.compile(rf"{_CELL_START}(?={_FORMULA})|^(?='+\d+\Z)")
_MARK = re.compile(rf"{_CELL_START}'(?={_FORMULA})|^'(?='*\d+\Z)")
# How some systems keep a spreadsheet from dropping the zeros of 007.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


def read_csv(content: bytes, encoding: str, mapped: Collection[str], progress: ShowProgress) -> Rows:
    """The separator is the one that splits a row into the most headers, known or `mapped`."""
    text = _decode(content, encoding)
    lines = io.StringIO(text, newline="")
    separator = max(_SEPARATORS, key=lambda separator: _score(lines, separator, mapped))
    lines = io.StringIO(_without_padding(text, separator), newline="")
    marked = "'" in text or '="' in text
    rows: list[list[str]] = []
    count, width = counting_rows(progress), 0
    try:
        # Strict, or a quote that is never closed would swallow every row after it.
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            rows.append([_unmarked(cell) for cell in row] if marked else row)
            width = max(width, len(row))
            check_size(len(rows), width)
            count(len(rows))
    except csv.Error as error:
        raise PersonnelError(f"Row {len(rows) + 1} is not valid CSV ({error}). Check its quotes.") from error
    return rows


def write_csv(rows: Iterable[ExportRow], file: IO[bytes], encoding: str = "utf-8-sig") -> None:
    """Excel needs the byte-order mark to read UTF-8."""
    csv.writer(codecs.getwriter(encoding)(file)).writerows(map(_cell, row) for row in rows)


def _cell(value: ExportValue) -> str:
    if isinstance(value, str):
        return _NEEDS_MARK.sub("'", value.replace("\0", "").strip())
    if value is None or isinstance(value, date):
        return str(value or "")
    # With exactly three decimals, 24.125 would be read back as thousands.
    return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value).removesuffix(".0"))


def _unmarked(cell: str) -> str:
    if cell.startswith("=") and (formula := _TEXT_FORMULA.fullmatch(cell)):
        return formula[1]
    return _MARK.sub("", cell) if "'" in cell else cell


def _without_padding(text: str, separator: str) -> str:
    """The csv module skips spaces before a quoted cell, but refuses them after it."""
    edge = rf"[{separator}\r\n]"
    if not re.search(rf'" ++(?:{edge}|\Z)', text):
        return text
    return re.sub(rf'(?:^|(?<={edge}))( *+"[^"]*+(?:""[^"]*+)*+")(?: ++(?={edge}|\Z))?', r"\1", text)


def _decode(content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise PersonnelError(
            f"{quoted(encoding)} is not an encoding. Try utf-8, cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise PersonnelError(
            f"The file is not {encoding} text. Name its encoding: Excel on Windows saves CSV for "
            "--encoding cp1252, and Unicode text for --encoding utf-16."
        ) from error


def _score(lines: io.StringIO, separator: str, mapped: Collection[str]) -> int:
    lines.seek(0)
    rows: list[list[str]] = []
    # The rows before a fault still count; the full reading will report it.
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEADER_WITHIN))
    return max(header_scores(rows, mapped), default=0)
