"""Many rows to a statement: after each one the thread waits for the GIL, which a busy gateway holds."""

from collections.abc import Sequence
from contextlib import closing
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


def copy_rows(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """Rows that cannot conflict. PostgreSQL's driver takes several times as long over an INSERT of them."""
    if connection.dialect.name != "postgresql":
        insert_rows(connection, table, columns, rows)
        return
    with (
        closing(connection.connection.cursor()) as cursor,
        cursor.copy(f"COPY {table.name} ({','.join(columns)}) FROM STDIN") as copy,
    ):
        for row in rows:
            copy.write_row(row)
