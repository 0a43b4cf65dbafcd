"""Runs one of an agent's queries in DuckDB, and gives its values and errors as the other engines do."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from regleta_sql.adapters.files.guard import checked
from regleta_sql.adapters.files.process import Query
from regleta_sql.adapters.postgres import values as postgres
from regleta_sql.domain.errors import SqlError, UnknownName, echoed
from regleta_sql.domain.results import QueryResult, collect

_UNKNOWN_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist')
_UNKNOWN_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "(.+?)"(?: not| was not|$)')


def _as_in_postgres(oid: int) -> Callable[[str], object]:
    """DuckDB writes these types as PostgreSQL does, but for two words."""

    def load(text: str) -> object:
        if " (BC)" in text:
            text = f"{text.replace(' (BC)', '')} BC"
        return postgres.Type(oid).load(text.replace("month", "mon").encode())

    return load


# The driver would give infinity as the year 9999, a month as 30 days, and 1.1 as 1.100000023841858.
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "date": _as_in_postgres(postgres.DATE),
    "timestamp": _as_in_postgres(postgres.TIMESTAMP),
    "time": _as_in_postgres(postgres.TIME),
    "interval": _as_in_postgres(postgres.INTERVAL),
    "float": float,
    "bignum": int,
    "uuid": str,
    "union": str,
    "variant": str,
}


def run(session: duckdb.DuckDBPyConnection, query: Query) -> QueryResult:
    sql, values = checked(session, query.sql, query.params, [name for name, _ in query.tables])
    if query.explain:
        plans = session.execute(f"EXPLAIN (FORMAT text) {sql}", values).fetchall()
        return collect(["plan"], ([line] for _, plan in plans for line in plan.splitlines()), query.limits)
    # A subquery's columns are renamed where two share a name.
    names = [name for name, *_ in session.execute(f"DESCRIBE (\n{sql}\n)", values).fetchall()]
    types = [kind for _, kind, *_ in session.execute(f"FROM (\n{sql}\n) LIMIT 0", values).description]
    columns = ", ".join(f"#{number}::{_fetched_as(kind)}" for number, kind in enumerate(types, start=1))
    session.execute(f"SELECT {columns} FROM (\n{sql}\n) LIMIT {query.limits.max_rows + 1}", values)
    rows = (list(map(_value, row, types)) for row in iter(session.fetchone, None))
    return collect(names, rows, query.limits)


def translated(error: duckdb.Error) -> SqlError:
    # The later lines repeat the statement, and suggest names that the caller may not be allowed to learn.
    message = re.split(r"\n|Did you mean|Candidate ", str(error))[0].strip()
    if found := _UNKNOWN_TABLE.search(message):
        return UnknownName("table", found[1])
    if found := _UNKNOWN_COLUMN.search(message):
        return UnknownName("column", found[1])
    return SqlError(echoed(message))


def _loader(kind: DuckDBPyType) -> Callable[[str], object] | None:
    """By the first word, which a type shares with its variants in zone and precision."""
    return _FROM_TEXT.get(re.split("[ _]", kind.id)[0])


def _members(kind: DuckDBPyType) -> dict[str, Any]:
    return dict(kind.children) if kind.id in ("list", "array", "map", "struct") else {}


def _fetched_as(kind: DuckDBPyType) -> DuckDBPyType:
    members = _members(kind)
    match kind.id:
        case "list" | "array":
            return duckdb.list_type(_fetched_as(members["child"]))
        case "map":
            return duckdb.map_type(duckdb.sqltypes.VARCHAR, _fetched_as(members["value"]))
        case "struct":
            return duckdb.struct_type({name: _fetched_as(member) for name, member in members.items()})
        case "tuple" | "enum" | "null":
            return duckdb.sqltypes.VARCHAR
        case _:
            return duckdb.sqltypes.VARCHAR if _loader(kind) else kind


def _value(raw: Any, kind: DuckDBPyType) -> object:
    if raw is None:
        return None
    members = _members(kind)
    match kind.id:
        case "list" | "array":
            return [_value(item, members["child"]) for item in raw]
        case "map":
            return {key: _value(item, members["value"]) for key, item in raw.items()}
        case "struct":
            return {name: _value(item, members[name]) for name, item in raw.items()}
        case "decimal":
            # A file's amounts are numbers to whoever saved it, so only one that JSON would round is a string.
            return float(raw) if Decimal(repr(float(raw))) == raw else raw
        case "varchar" if str(kind) == "JSON":
            return postgres.Type(postgres.JSON).load(raw.encode())
        case _:
            return load(raw) if (load := _loader(kind)) else raw
