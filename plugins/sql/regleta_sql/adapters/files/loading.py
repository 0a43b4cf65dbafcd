"""Loads one data file into typed DuckDB tables, without its hidden columns."""

import csv
import glob
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import duckdb
from duckdb import DuckDBPyConnection
from python_calamine import CalamineError

from regleta_sql.adapters.files.cells import Conversion, conversions
from regleta_sql.adapters.files.formats import Sheet, read_csv, read_json_lines
from regleta_sql.adapters.files.grids import Grid
from regleta_sql.adapters.files.workbooks import read_workbook
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Dialect

_quote = Dialect("DuckDB").quote
_TEXT = "temp.main.regleta_text"
_TOTAL = r"(?i)((grand |sub-?)?total(s|e|es)?|totaal|sum|suma|summe|gesamt|gesamtsumme)( general)?:?"


@dataclass(frozen=True)
class Loaded:
    """A table that was made. Nothing here quotes a cell."""

    name: str
    notes: tuple[str, ...] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)
    """By column: why it stayed text, or how it was read."""


def load(connection: DuckDBPyConnection, path: Path, hides: Callable[[str, str], bool]) -> list[Loaded]:
    """Makes the file's tables. `hides(table, column)` is asked of every column, and of nested keys."""
    try:
        return [table for table in _tables(connection, path, hides) if table]
    except SqlError as error:
        raise SqlError(f"Cannot read {path.name}: {error}") from error
    except (
        OSError,
        UnicodeError,
        RuntimeError,
        csv.Error,
        BadZipFile,
        zlib.error,
        CalamineError,
        duckdb.Error,
    ) as error:
        raise SqlError(f"Cannot read {path.name}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """In our own words, as a library's may quote a hidden value."""
    match error:
        case OSError(strerror=str(reason)):
            return f"{reason}."
        case UnicodeError():
            return "it is not valid text. Save it as UTF-8."
        case csv.Error():
            return f"a quote is not closed, or a cell has over {csv.field_size_limit():,} characters."
        case duckdb.CatalogException():
            return "another file or sheet gives a table of the same name. Rename one."
        case duckdb.OutOfMemoryException():
            return "it needs more memory than is allowed."
    return "it is damaged, has a password, or is not in the format that its name says."


def _tables(
    connection: DuckDBPyConnection, path: Path, hides: Callable[[str, str], bool]
) -> list[Loaded | None]:
    hidden = lru_cache(maxsize=10_000)(partial(hides, path.stem))
    match path.suffix.lower():
        case ".parquet":
            return [_load_parquet(connection, path, hidden)]
        case ".xlsx":
            sheets = read_workbook(path)
        case ".jsonl" | ".ndjson":
            sheets = [read_json_lines(path, hidden)]
        case _:
            sheets = [read_csv(path)]
    if not sheets:
        raise SqlError("it is empty.")
    # The first of several tables does not get the stem, or January would pass for the whole year.
    main, *rivals = [sheet for sheet in sheets if not sheet.one_column] or sheets
    tables = []
    for sheet in sheets:
        full_name = f"{path.stem}_{sheet.name}" if sheet.name else path.stem
        name = path.stem if sheet is main and not rivals else full_name
        # What is hidden under either name stays hidden when sheets come and go.
        hidden_here = partial(_hidden_in_any, hides, {path.stem, full_name})
        tables.append(_load_sheet(connection, name, sheet, hidden_here))
    return tables


def _hidden_in_any(hides: Callable[[str, str], bool], tables: set[str], column: str) -> bool:
    return sum(hides(table, column) for table in tables) > 0


def _load_parquet(connection: DuckDBPyConnection, path: Path, hides: Callable[[str], bool]) -> Loaded | None:
    file = [glob.escape(str(path))]
    source = "read_parquet(?, hive_partitioning = false)"
    columns = connection.execute(f"FROM {source} LIMIT 0", file).description
    # The schema lists each column, followed by the fields nested in it.
    fields = iter(connection.execute("SELECT name, num_children FROM parquet_schema(?)", file).fetchall()[1:])

    def next_is_hidden() -> bool:
        name, children = next(fields)
        return sum([hides(name), *(next_is_hidden() for _ in range(children or 0))]) > 0

    shown = ", ".join(_quote(column[0]) for column in columns if not next_is_hidden())
    if not shown:
        return None
    connection.execute(f"CREATE TABLE {_quote(path.stem)} AS SELECT {shown} FROM {source}", file)
    return Loaded(path.stem)


def _load_sheet(
    connection: DuckDBPyConnection, table: str, sheet: Sheet, hides: Callable[[str], bool]
) -> Loaded | None:
    grid = Grid(sheet)
    titles = [" ".join(title.split()) for title in grid.header]
    names = _unique(titles if grid.named else [""] * len(titles))
    shown = {f"c{at}": name for at, name in enumerate(names) if not sum(map(hides, {name, *grid.titles(at)}))}
    if not shown:
        return None
    try:
        _stage(connection, grid, list(shown))
        for at, title in enumerate(titles):
            if not title and f"c{at}" in shown and not _count(connection, f"c{at} IS NOT NULL"):
                del shown[f"c{at}"]
        if not shown:
            return None
        if sheet.separator and len(titles) > 1:
            _note_swallowed_rows(connection, sheet, list(shown), len(titles))
        source, converted = _without_totals(connection, sheet, list(shown))
        columns = dict(zip(shown.values(), converted, strict=True))
        selected = ", ".join(f"{column.sql} AS {_quote(name)}" for name, column in columns.items())
        connection.execute(f"CREATE TABLE {_quote(table)} AS SELECT {selected} FROM {source}")
    finally:
        connection.execute(f"DROP TABLE IF EXISTS {_TEXT}")
    reasons = {name: column.comment for name, column in columns.items() if column.comment}
    return Loaded(table, tuple(sheet.notes), reasons)


def _unique(titles: list[str]) -> list[str]:
    written = {title.casefold() for title in titles}
    names: dict[str, str] = {}
    for position, title in enumerate(titles, 1):
        name = stem = title or f"column_{position}"
        copy = 1
        while name.casefold() in names or (name != title and name.casefold() in written):
            copy += 1
            name = f"{stem}_{copy}"
        names[name.casefold()] = name
    return list(names.values())


def _stage(connection: DuckDBPyConnection, grid: Grid, columns: list[str]) -> None:
    """Copies the rows into a table of text, through a regular CSV file: DuckDB's fastest way in."""
    # A first cell that is never empty keeps a row of NULLs from being a blank line.
    positions = [int(column[1:]) for column in columns]
    with TemporaryDirectory(prefix="regleta-") as folder:
        path = Path(folder, "rows.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(["r", *[row[at].strip() for at in positions]] for row in grid.rows())
        connection.execute(
            f"CREATE TEMP TABLE regleta_text AS SELECT {', '.join(columns)} FROM read_csv(?, columns = ?, "
            "auto_detect = false, header = false, delim = ',', quote = '\"', escape = '\"', "
            "new_line = '\\r\\n')",
            [glob.escape(str(path)), dict.fromkeys(["r", *columns], "VARCHAR")],
        )


def _count(connection: DuckDBPyConnection, condition: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {_TEXT} WHERE {condition}").fetchall()[0][0])


def _note_swallowed_rows(
    connection: DuckDBPyConnection, sheet: Sheet, columns: list[str], width: int
) -> None:
    """Two stray quotes make valid CSV, in which one cell holds the rows between them."""
    separator = f"chr({ord(sheet.separator or ',')})"
    swallowed = " OR ".join(
        f"CASE WHEN chr(10) IN {cell} THEN len(split({cell}, {separator})) - 1 "
        f"= (len(split({cell}, chr(10))) - 1) * {width - 1} END"
        for cell in columns
    )
    if count := _count(connection, swallowed):
        sheet.notes.append(f"Rows with a cell that seems to hold other rows, between stray quotes: {count}.")


def _without_totals(
    connection: DuckDBPyConnection, sheet: Sheet, columns: list[str]
) -> tuple[str, list[Conversion]]:
    """The rows to keep, and their types. A total goes only if it adds up, as a firm may be called Total."""
    convert = partial(
        conversions, connection, columns=columns, stored_numbers={f"c{at}" for at in sheet.stored_numbers}
    )
    if sheet.header is not None:
        return _TEXT, convert(_TEXT)
    label = f"coalesce({', '.join(columns)}, '')"
    labelled = f"regexp_full_match({label}, '{_TOTAL}')"
    # As in "North Total", which Excel's subtotals write.
    worded = rf"regexp_matches({label}, '\b{_TOTAL}(\s|$)')"
    unlabelled = (
        f"(rowid > 2 AND rowid = (SELECT max(rowid) FROM {_TEXT}) AND {columns[0]} IS NULL "
        rf"AND NOT regexp_matches(concat({', '.join(columns)}), '\pL'))"
    )
    suspects = _count(connection, worded)
    for total in (labelled, f"(rowid > 1 AND {worded})", unlabelled) if suspects else (unlabelled,):
        if not (found := _count(connection, total)):
            continue
        rest = f"(FROM {_TEXT} WHERE NOT {total})"
        converted = convert(rest)
        checks = [
            f"(SELECT nullif(sum({number}), 0) FROM {rest}) IN (arg_max({number}, rowid), sum({number}))"
            for number in (column.sql for column in converted if column.is_number)
        ]
        [(sums,)] = connection.execute(
            f"SELECT [{', '.join(checks)}] FROM {_TEXT} WHERE {total} LIMIT 1"
        ).fetchall()
        # A row of totals may hold averages too.
        if sums.count(True) >= max(1, sums.count(False)):
            sheet.notes.append(f"Rows that total the others, which are left out: {found}.")
            return rest, converted
    if suspects:
        sheet.notes.append(
            f"Rows that may be totals, and are kept, so that sums may count twice: {suspects}."
        )
    return _TEXT, convert(_TEXT)
