"""A CSV file as rows of text."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from regleta_personnel.application.importing.table import HEADER_WITHIN, MAX_ROWS, Rows, header_scores
from regleta_personnel.domain.errors import PersonnelError, quoted

MAX_BYTES = 100_000_000

_SEPARATORS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_csv(path: Path, encoding: str, mapped: Collection[str]) -> Rows:
    """The separator is the one that splits a row into the most headers, known or `mapped`."""
    text = io.StringIO(_read_text(path, encoding), newline="")
    separator = max(_SEPARATORS, key=lambda separator: _score(text, separator, mapped))
    text.seek(0)
    rows: list[list[str]] = []
    try:
        # Strict, or a quote that is never closed would swallow every row after it.
        for row in islice(
            csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True), MAX_ROWS + 1
        ):
            rows.append(row)
    except csv.Error as error:
        raise PersonnelError(f"Row {len(rows) + 1} is not valid CSV ({error}). Check its quotes.") from error
    return rows


def _read_text(path: Path, encoding: str) -> str:
    if path.suffix.lower() in _WORKBOOKS:
        raise PersonnelError(f"{path} is a workbook. Save the staff sheet as CSV and import that.")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise PersonnelError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB. Split it.")
        return content.decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise PersonnelError(f"Cannot read {path}: {error.strerror}.") from error
    except LookupError as error:
        raise PersonnelError(
            f"{quoted(encoding)} is not an encoding. Try utf-8, cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise PersonnelError(
            f"{path} is not {encoding} text. Name its encoding: Excel on Windows saves CSV for "
            "--encoding cp1252, and Unicode text for --encoding utf-16."
        ) from error


def _score(text: io.StringIO, separator: str, mapped: Collection[str]) -> int:
    text.seek(0)
    rows: list[list[str]] = []
    # The rows before a fault still count; the full reading will report it.
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(text, delimiter=separator, skipinitialspace=True), HEADER_WITHIN))
    return max(header_scores(rows, mapped), default=0)
