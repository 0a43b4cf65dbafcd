"""`hide_columns` rests on the account's grants. This finds the grants that would break it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from regleta_sql.adapters.mysql.catalogue import SYSTEM_SCHEMAS
from regleta_sql.adapters.mysql.column_grants import ALL_ROWS, is_granted_whole, tables_named
from regleta_sql.adapters.mysql.definition import quoted_names
from regleta_sql.adapters.mysql.session import Session
from regleta_sql.adapters.mysql.statements import Syntax, bind, tokenize
from regleta_sql.domain.hiding import without_columns
from regleta_sql.domain.schema import Hidden, Schema, Table

_Key = tuple[str, str]

_COLUMNS = "COLUMN_NAME, FIND_IN_SET('select', PRIVILEGES), GENERATION_EXPRESSION, COLUMN_DEFAULT"
_ENGINES_OVER_OTHER_TABLES = ("MRG_MYISAM", "FEDERATED", "SPIDER", "CONNECT")
_SEQUENCE = re.compile(r"(?:next|last)val\(`[^`]*`\.`[^`]*`\)")
_FUNCTIONS = f"""
    SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_TYPE FROM information_schema.ROUTINES
    WHERE ROUTINE_TYPE IN ('FUNCTION', 'PACKAGE') AND ROUTINE_SCHEMA <> 'sys' {ALL_ROWS}
"""
# The server keeps definitions in one form, whatever the session's mode.
_STORED = Syntax(frozenset())


def column_names(session: Session) -> list[tuple[str, str, str]]:
    return [(schema, table, name) for schema, table, name in _rows(session, "COLUMNS", "COLUMN_NAME", None)]


def remedies(session: Session, hidden: Hidden, tables: Collection[_Key] | None = None) -> list[str]:
    """The statements that would make the setting hold, for these tables or for all."""
    quote = session.dialect.quote
    [[current]] = session.fetch("SELECT CURRENT_USER()")
    account = "@".join(map(quote, current.rsplit("@", 1)))
    columns = _columns(session, tables)
    statements = []
    for (schema, table), rows in columns.items():
        name, withheld = f"{quote(schema)}.{quote(table)}", _withheld((schema, table), rows, hidden)
        readable = [column for column, may_read, *_ in rows if may_read]
        if withheld.intersection(readable):
            kept = ", ".join(quote(column) for column in readable if column not in withheld)
            select = f"SELECT ({kept}), " if kept else ""
            statements += [
                f"REVOKE ALL ON {name} FROM {account};",
                f"GRANT {select}REFERENCES ON {name} TO {account};",
            ]
    for schema, table, kind, engine in _rows(session, "TABLES", "TABLE_TYPE, ENGINE", tables):
        key = (schema, table)
        if any(may_read for _, may_read, *_ in columns[key]) and (
            (engine or "").upper() in _ENGINES_OVER_OTHER_TABLES
            or (kind == "VIEW" and not _is_harmless_view(session, key, hidden))
        ):
            statements.append(f"REVOKE ALL ON {quote(schema)}.{quote(table)} FROM {account};")
    # What a function reads cannot be told, and the server lists only those that the account may use.
    statements += [
        f"REVOKE EXECUTE ON {kind} {quote(schema)}.{quote(name)} FROM {account};"
        for schema, name, kind in session.fetch(_FUNCTIONS)
    ]
    return list(dict.fromkeys(statements))


def without_hidden_columns(schema: Schema, hidden: Hidden, database: str) -> Schema:
    """REFERENCES shows a column to the account, though not its values."""

    def covered(place: str | None, table: str, columns: Iterable[str]) -> list[str]:
        return [column for column in columns if hidden.covers_column(place or database, table, column)]

    def trimmed(table: Table) -> Table:
        keys = (
            it for it in table.foreign_keys if not covered(it.target_schema, it.target, it.target_columns)
        )
        rows = [[column.name, True, column.generated, column.default] for column in table.columns]
        names = _withheld((table.schema or database, table.name), rows, hidden)
        return without_columns(replace(table, foreign_keys=tuple(keys)), names)

    return replace(schema, tables=tuple(map(trimmed, schema.tables)))


def _withheld(key: _Key, rows: list[list[Any]], hidden: Hidden) -> set[str]:
    """The hidden columns, and those computed from one that is hidden or that the account cannot see."""
    withheld = {column for column, *_ in rows if hidden.covers_column(*key, column)}
    sources = {
        # A default may copy another column, as in DEFAULT (salary * 12).
        column: set(quoted_names(formula or _SEQUENCE.sub("", default or "")))
        for column, _, formula, default in rows
    }
    known = {column.casefold() for column, *_ in rows}
    while True:
        safe = known - {column.casefold() for column in withheld}
        derived = {name for name, used in sources.items() if {it.casefold() for it in used} - safe}
        if derived <= withheld:
            return withheld
        withheld |= derived


def _is_harmless_view(session: Session, view: _Key, hidden: Hidden) -> bool:
    """True if its definition shows that it reads only tables which the account may read whole."""
    definition = "".join(row[2] or "" for row in _rows(session, "VIEWS", "VIEW_DEFINITION", [view]))
    tokens = list(tokenize(definition, _STORED))
    # A stored function's name is in quotes, unlike a built-in one's.
    if not tokens or any(name.kind == "quoted" and after.keyword == "(" for name, after in pairwise(tokens)):
        return False
    sources = tables_named(tokens, view[0])
    kinds = [kind for *_, kind in _rows(session, "TABLES", "TABLE_TYPE", sources)]
    columns = _columns(session, sources)
    return kinds == ["BASE TABLE"] * len(sources) and all(
        is_granted_whole(session, *key) and not _withheld(key, columns[key], hidden) for key in sources
    )


def _columns(session: Session, tables: Collection[_Key] | None) -> defaultdict[_Key, list[list[Any]]]:
    grouped = defaultdict(list)
    for schema, table, *row in _rows(session, "COLUMNS", _COLUMNS, tables):
        grouped[schema, table].append(row)
    return grouped


def _rows(session: Session, view: str, fields: str, tables: Collection[_Key] | None) -> Iterator[list[Any]]:
    select = f"SELECT TABLE_SCHEMA, TABLE_NAME, {fields} FROM information_schema.{view} WHERE"
    if tables is None:
        yield from session.fetch(f"{select} TABLE_SCHEMA NOT IN {SYSTEM_SCHEMAS} {ALL_ROWS}")
    # One at a time, so that the server opens no other table.
    for schema, table in tables or ():
        sql = f"{select} TABLE_SCHEMA = :schema AND TABLE_NAME = :table {ALL_ROWS}"
        yield from session.fetch(bind(sql, {"schema": schema, "table": table}, session.syntax))
