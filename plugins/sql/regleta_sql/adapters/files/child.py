"""The child process: it copies data files into databases, or queries those copies."""

import os
import pickle
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import duckdb

from regleta_sql.adapters.files import statement
from regleta_sql.adapters.files.loading import Loaded, load
from regleta_sql.adapters.files.process import (
    LENGTH_BYTES,
    MAX_PROCESS_BYTES,
    WORKING_BYTES,
    Contents,
    Load,
    OutOfMemory,
    Query,
    framed,
)
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import QueryResult
from regleta_sql.domain.schema import Column, Dialect, Table

_quote = Dialect("DuckDB").quote


def _connect(database: Path | str, **more: str | int) -> duckdb.DuckDBPyConnection:
    config: dict[str, str | int] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{WORKING_BYTES}B",
        "threads": min(os.cpu_count() or 1, 4),
    }
    connection = duckdb.connect(database, config={**config, **more})
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


def _copy(request: Load) -> Contents:
    names: dict[tuple[str, str], None] = {}

    def hides(table: str, column: str) -> bool:
        names[table, column] = None
        return request.hidden.covers("main", table) or request.hidden.covers_column("main", table, column)

    tempfile.tempdir = str(request.scratch)
    try:
        with _connect(request.target, temp_directory=str(request.scratch / "spill")) as connection:
            tables = [_describe(connection, loaded) for loaded in load(connection, request.source, hides)]
    except (SqlError, MemoryError, duckdb.OutOfMemoryException):
        raise
    except Exception as error:
        # Its own words could quote a hidden value.
        raise SqlError(f"{request.source.name} could not be read ({type(error).__name__}).") from error
    return Contents(tuple(tables), tuple(names))


def _describe(connection: duckdb.DuckDBPyConnection, loaded: Loaded) -> Table:
    rows = connection.sql(f"FROM main.{_quote(loaded.name)}")
    columns = tuple(
        Column(name, str(kind), nullable=True, comment=loaded.reasons.get(name))
        for name, kind in zip(rows.columns, rows.types, strict=True)
    )
    comment = " ".join(loaded.notes) or None
    return Table(loaded.name, "table", columns, comment=comment, row_estimate=len(rows))


class _Reader:
    """A connection to the copies. Being locked, it is replaced when they change."""

    def __init__(self) -> None:
        self._tables: tuple[tuple[str, Path], ...] | None = None
        self._connection = _connect(":memory:")

    def run(self, query: Query) -> QueryResult:
        if query.tables != self._tables:
            self._open(query.tables)
        # A cursor is a session of its own, so not even a random seed is left for the next query.
        with self._connection.cursor() as session:
            session.execute("BEGIN TRANSACTION READ ONLY")
            return statement.run(session, query)

    def _open(self, tables: tuple[tuple[str, Path], ...]) -> None:
        self._tables = None
        self._connection.close()
        connection = self._connection = _connect(":memory:", temp_directory="")
        for name, path in tables:
            literal, copy = str(path).replace("'", "''"), _quote(path.stem)
            connection.execute(f"ATTACH IF NOT EXISTS '{literal}' AS {copy} (READ_ONLY)")
            connection.execute(f"CREATE VIEW {_quote(name)} AS FROM {copy}.main.{_quote(name)}")
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        self._tables = tables


def _receive(requests: SimpleQueue[Load | Query]) -> None:
    """In a thread, so that the gateway's end stops a request that is running."""
    try:
        while length := int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)):
            requests.put(pickle.loads(sys.stdin.buffer.read(length)))
    finally:
        os._exit(0)


def _serve() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))
    # DuckDB draws a progress bar on standard output.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    requests: SimpleQueue[Load | Query] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    reader = _Reader()
    while True:
        request = requests.get()
        answer: Contents | QueryResult | SqlError
        try:
            answer = _copy(request) if isinstance(request, Load) else reader.run(request)
        except (MemoryError, duckdb.OutOfMemoryException):
            answer = OutOfMemory()
        except SqlError as error:
            answer = error
        except duckdb.Error as error:
            answer = statement.translated(error)
        answers.write(framed(answer))
        answers.flush()


if __name__ == "__main__":
    _serve()
