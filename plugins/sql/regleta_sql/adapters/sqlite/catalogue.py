"""Reads the tables and views of a SQLite database into the domain's model."""

import sqlite3
from itertools import groupby
from operator import itemgetter
from typing import Literal

from regleta_sql.domain.schema import Column, ForeignKey, Table

_TABLES = r"""
    SELECT name, type FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY name COLLATE NOCASE
"""
# table_info would leave out generated columns. A virtual table's own controls are `hidden = 1`.
_COLUMNS = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden != 1 ORDER BY cid'
_FOREIGN_KEYS = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'


def read_tables(connection: sqlite3.Connection) -> tuple[Table, ...]:
    # Shadow tables are the storage of virtual ones. Before SQLite 3.37 this pragma gives no rows.
    shadows = {name for _, name, kind, *_ in connection.execute("PRAGMA table_list") if kind == "shadow"}
    listed = connection.execute(_TABLES).fetchall()
    return tuple(_table(connection, name, kind) for name, kind in listed if name not in shadows)


def _table(connection: sqlite3.Connection, name: str, kind: Literal["table", "view"]) -> Table:
    try:
        columns = connection.execute(_COLUMNS, [name]).fetchall()
    except sqlite3.OperationalError as error:
        # A stale view or a missing module spoils one table. A lock or an interruption spoils the call.
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_ERROR:
            raise
        return Table(name, kind, problem=str(error))
    key = sorted((position, column) for column, _, _, position in columns if position)
    return Table(
        name,
        kind,
        columns=tuple(Column(column, declared, not required) for column, declared, required, _ in columns),
        primary_key=tuple(column for _, column in key),
        foreign_keys=_foreign_keys(connection, name),
    )


def _foreign_keys(connection: sqlite3.Connection, table: str) -> tuple[ForeignKey, ...]:
    keys = []
    for (_, target), rows in groupby(connection.execute(_FOREIGN_KEYS, [table]), itemgetter(0, 1)):
        _, _, columns, target_columns = zip(*rows, strict=True)
        keys.append(ForeignKey(columns, target, tuple(filter(None, target_columns))))
    return tuple(keys)
