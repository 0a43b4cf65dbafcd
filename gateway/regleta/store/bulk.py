"""Many rows to a statement: after each one the thread waits for the GIL, which a busy gateway holds."""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import Connection, Table

_VALUES_PER_STATEMENT = 10_000


def insert_rows(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    ending: str = "",
) -> int:
    """Gives the number of rows that were written."""
    written = 0
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    row, size = f"({','.join([mark] * len(columns))})", _VALUES_PER_STATEMENT // len(columns)
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        written += connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({','.join(columns)}) VALUES {','.join([row] * len(batch))} {ending}",
            tuple(chain.from_iterable(batch)),
        ).rowcount
    return written
