"""Reads the tables and views of a SQLite database into the domain's model."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Literal

from regleta_sql.adapters.sqlite.connection import DIALECT
from regleta_sql.adapters.sqlite.definition import (
    TABLE,
    Member,
    comments,
    index_condition,
    index_parts,
    members,
    view_comment,
)
from regleta_sql.adapters.sqlite.guard import hidden_names, shadow_tables
from regleta_sql.domain.remarks import without_remarks_on
from regleta_sql.domain.schema import Column, ForeignKey, Hidden, Index, Table

_TABLES = r"""
    SELECT name, type, rootpage, sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY name COLLATE NOCASE
"""
# table_info would leave out generated columns. A virtual table's own controls are `hidden = 1`.
_COLUMNS = """
    SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?) WHERE hidden != 1 ORDER BY cid
"""
_FOREIGN_KEYS = """
    SELECT id, "table", nullif(on_delete, 'NO ACTION'), nullif(on_update, 'NO ACTION'), "from", "to"
    FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq
"""
_INDEXES = """
    SELECT list.name, list."unique", part.name
    FROM pragma_index_list(?) AS list, pragma_index_xinfo(list.name) AS part
    WHERE list.origin != 'pk' AND part.key ORDER BY list.name, part.seqno
"""
_INDEX_DEFINITIONS = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
_COUNTED_ROWS = 10_000


def read_tables(connection: sqlite3.Connection, hidden: Hidden) -> tuple[Table, ...]:
    concealed = hidden_names(connection, hidden)
    left_out = concealed | {name.lower() for name in shadow_tables(connection)}
    indexes = dict(connection.execute(_INDEX_DEFINITIONS))
    tables = {
        name.lower(): _table(connection, name, kind, definition, indexes, hidden, stored=bool(page))
        for name, kind, page, definition in connection.execute(_TABLES).fetchall()
        if name.lower() not in left_out
    }
    resolved = (replace(table, foreign_keys=tuple(_resolved(table, tables))) for table in tables.values())
    return without_remarks_on(hidden, concealed, resolved)


def _table(
    connection: sqlite3.Connection,
    name: str,
    kind: Literal["table", "view"],
    definition: str,
    index_definitions: dict[str, str],
    hidden: Hidden,
    *,
    stored: bool,
) -> Table:
    try:
        columns = connection.execute(_COLUMNS, [name]).fetchall()
        rows = _row_estimate(connection, name, hidden) if stored else None
    except sqlite3.OperationalError as error:
        # A stale view or a missing module spoils one table. A lock or an interruption spoils the call.
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_ERROR:
            raise
        return Table(name, kind, problem=str(error))
    remarks = comments(definition) if stored else {}
    declared = list(members(definition)) if stored else [Member()] * len(columns)
    key = sorted((position, column) for column, *_, position in columns if position)
    return Table(
        name,
        kind,
        columns=tuple(
            Column(
                column,
                data_type,
                not required,
                default,
                remarks.get(position),
                generated=member.generated,
                identity=member.identity,
                collation=member.collation,
            )
            for position, ((column, data_type, required, default, _), member) in enumerate(
                zip(columns, declared, strict=False)
            )
        ),
        primary_key=tuple(column for _, column in key),
        foreign_keys=tuple(_foreign_keys(connection, name)),
        indexes=tuple(_indexes(connection, name, index_definitions)),
        comment=view_comment(definition) if kind == "view" else remarks.get(TABLE),
        row_estimate=rows,
        checks=tuple(check for member in declared for check in member.checks),
    )


def _foreign_keys(connection: sqlite3.Connection, table: str) -> Iterator[ForeignKey]:
    keys = groupby(connection.execute(_FOREIGN_KEYS, [table]), itemgetter(0, 1, 2, 3))
    for (_, target, on_delete, on_update), rows in keys:
        *_, columns, target_columns = zip(*rows, strict=True)
        yield ForeignKey(
            columns, target, tuple(filter(None, target_columns)), on_delete=on_delete, on_update=on_update
        )


def _resolved(table: Table, visible: dict[str, Table]) -> Iterator[ForeignKey]:
    """A key spells its target in any letter case, and may name one that is hidden or gone."""
    for key in table.foreign_keys:
        if target := visible.get(key.target.lower()):
            yield replace(key, target=target.name, target_columns=key.target_columns or target.primary_key)


def _indexes(connection: sqlite3.Connection, table: str, definitions: dict[str, str]) -> Iterator[Index]:
    for (name, unique), rows in groupby(connection.execute(_INDEXES, [table]), itemgetter(0, 1)):
        # The index of a UNIQUE constraint has no definition, and no expressions.
        definition = definitions.get(name, "")
        written = index_parts(definition)
        parts = (column or written[position] for position, (*_, column) in enumerate(rows))
        yield Index(name, tuple(parts), bool(unique), where=index_condition(definition))


def _row_estimate(connection: sqlite3.Connection, table: str, hidden: Hidden) -> int | None:
    """A count if the table is small, else what ANALYZE found, else the span of its row ids."""

    def number(sql: str, *values: str) -> int:
        return int(connection.execute(sql, values).fetchone()[0] or 0)

    source = DIALECT.quote(table)
    counted = number(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT {_COUNTED_ROWS})")
    if counted < _COUNTED_ROWS:
        return counted
    # There may be no statistics, and no row ids.
    with suppress(sqlite3.OperationalError):
        analyzed = number("SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = ?", table)
        if analyzed >= counted:
            return analyzed
    # The span is judged by the file's size, which depends on hidden values.
    if hidden.columns:
        return None
    with suppress(sqlite3.OperationalError):
        span = number(f"SELECT (SELECT max(_rowid_) FROM {source}) - (SELECT min(_rowid_) FROM {source}) + 1")
        # Ids such as timestamps are far apart, and span more rows than the file could hold.
        if span < number("SELECT page_count * page_size / 8 FROM pragma_page_count, pragma_page_size"):
            return span
    return None
