"""Lets through one query that reads the mount's tables, judged by DuckDB's own parser.

The connection cannot reach a file or change a setting. But a SELECT can still call a table function that
turns on logging, or shows where the copies are.
"""

import json
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

import duckdb

from regleta_sql.domain.errors import CatalogueClosed, SqlError, UnknownName
from regleta_sql.domain.results import Params

_READ_ONLY = "Refused: files are read-only, so send a SELECT. For its plan, use the tool explain."
_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_CATALOGUE = re.compile(r"(?:duckdb|pg|pragma|sqlite)_.*|information_schema", re.DOTALL)
_REFUSED_FUNCTIONS = re.compile(
    r"pg_(?!typeof).*|current_setting|format_type|get_block_size|json_serialize_plan|write_log"
)
_SHORT_DECIMAL = re.compile(r"-?\d{1,15}\.\d{1,9}")
# After a name or a value, a colon belongs to a slice, a struct or a lambda.
_PLACEHOLDER = re.compile(rb"""(?<![\w:'")\]]):([A-Za-z_\x80-\xff][\w\x80-\xff]*)""")


def checked(
    session: duckdb.DuckDBPyConnection, sql: str, params: Params, tables: Collection[str]
) -> tuple[str, dict[str, object]]:
    """The query in a form that can stand in brackets, and the values to bind to it."""
    sql, values = _with_placeholders(sql, params or {})
    statements = session.extract_statements(sql)
    if not statements:
        raise SqlError("sql holds no statement. Send one, such as a SELECT.")
    if len(statements) > 1:
        raise SqlError("Refused: send one statement at a time.")
    if statements[0].type.name == "MULTI":
        raise SqlError("Refused: a PIVOT must list its values, as in ON year IN (2024, 2025).")
    if statements[0].type != duckdb.StatementType.SELECT:
        raise SqlError(_READ_ONLY)
    if statements[0].named_parameters != set(values):
        raise SqlError("Write each placeholder as :name, and give its value in params.")
    ((tree,),) = session.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    known = {name.lower() for name in tables}
    try:
        json.loads(tree, object_hook=lambda node: _check(node, known))
    except RecursionError:
        raise SqlError("The query is nested too deeply.") from None
    return sql, values


def _with_placeholders(sql: str, params: Mapping[str, object]) -> tuple[str, dict[str, object]]:
    if re.search("[\0\ud800-\udfff]", sql):
        raise SqlError("sql holds a NUL or half of a surrogate pair. Remove it.")
    text = bytearray(sql.encode())
    tokens = [(start, kind.name) for start, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    for edge in (0, -1):
        while tokens and text[tokens[edge][0]] == ord(";"):
            text[tokens.pop(edge)[0]] = ord(" ")
    operators = {start for start, kind in tokens if kind == "operator"}
    # DuckDB's own names ignore letter case.
    aliases: dict[str, str] = {}

    def rename(found: re.Match[bytes]) -> bytes:
        if found.start() not in operators:
            return found[0]
        if (name := found[1].decode()) not in params:
            raise SqlError(f"params has no value for :{name[:100]}. Give it there, with no colon.")
        return f"${aliases.setdefault(name, f'p{len(aliases) + 1}')}".encode()

    sql = _PLACEHOLDER.sub(rename, bytes(text)).decode()
    return sql, {alias: _as_written(params[name]) for name, alias in aliases.items()}


def _as_written(value: object) -> object:
    """0.21 is an exact decimal, as it is in SQL: a double would make amounts round the wrong way."""
    if isinstance(value, list):
        return list(map(_as_written, value))
    if isinstance(value, float) and _SHORT_DECIMAL.fullmatch(repr(value)):
        return Decimal(repr(value))
    return value


def _check(node: dict[str, Any], tables: Collection[str]) -> dict[str, Any]:
    kind = node["type"] if isinstance(node.get("type"), str) else ""
    if node.get("error") or (kind.endswith("_NODE") and kind not in _QUERY_NODES):
        raise SqlError(_READ_ONLY)
    if kind == "SHOW_REF" and not node["query"]:
        raise CatalogueClosed
    if kind == "TABLE_FUNCTION" and node["function"].get("function_name", "").lower() not in _TABLE_FUNCTIONS:
        raise SqlError(
            "Refused: each file is a table already, which list_tables shows. "
            f"The table functions are {', '.join(_TABLE_FUNCTIONS)}."
        )
    if kind == "FUNCTION" and _REFUSED_FUNCTIONS.fullmatch(name := node["function_name"].lower()):
        raise SqlError(f"Refused: {name[:100]}() concerns DuckDB itself, not the data.")
    if kind == "BASE_TABLE":
        _check_table(node["qualified_name"]["path"], tables)
    return node


def _check_table(path: list[str], tables: Collection[str]) -> None:
    *qualifiers, name = map(str.lower, path)
    if any(map(_CATALOGUE.fullmatch, qualifiers if name in tables else [*qualifiers, name])):
        raise CatalogueClosed
    # DuckDB would take any other name with a dot for a file's.
    if qualifiers not in ([], ["main"]) or ("." in name and name not in tables):
        raise UnknownName("table", ".".join(path))
