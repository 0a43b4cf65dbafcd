"""Reads a few values of each column, which show a model how dates, codes and names are written."""

from collections.abc import Iterable
from contextlib import suppress

import anyio

from regleta_sql.application.port import Database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.names import sql_name
from regleta_sql.domain.results import Limits
from regleta_sql.domain.samples import Samples, pick_values, worth_sampling
from regleta_sql.domain.schema import Table

_ALL_TABLES_SECONDS = 2
_ONE_TABLE = Limits(max_rows=30, timeout=1, max_bytes=200_000)
_MOST_COLUMNS = 100


async def read_samples(database: Database, tables: Iterable[Table]) -> dict[Table, Samples]:
    """Samples are a help, so a table that is slow or refused goes without them."""
    found = {}
    with anyio.move_on_after(_ALL_TABLES_SECONDS):
        for table in tables:
            with anyio.move_on_after(_ONE_TABLE.timeout), suppress(SqlError):
                found[table] = await _read(database, table)
    return found


async def _read(database: Database, table: Table) -> Samples:
    names = [column.name for column in table.columns if worth_sampling(column)][:_MOST_COLUMNS]
    if not names:
        return {}
    columns, source = ", ".join(map(database.dialect.quote, names)), sql_name(table, database.dialect)
    sql = f"SELECT {columns} FROM {source} LIMIT {_ONE_TABLE.max_rows}"
    rows = (await database.query(sql, None, _ONE_TABLE)).rows
    return {name: pick_values(row[place] for row in rows) for place, name in enumerate(names)}
