"""Finds the tables that a statement names, and refuses the hidden ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from regleta_sql.adapters.mysql.catalogue import SYSTEM_SCHEMAS
from regleta_sql.adapters.mysql.guard import QUERIES, verb
from regleta_sql.adapters.mysql.tokens import FILE_NAME_PREFIX, Token, folded
from regleta_sql.domain.errors import CatalogueClosed, SqlError, UnknownName
from regleta_sql.domain.hiding import Hidden

_BEFORE_TABLES = ("FROM", "JOIN", "STRAIGHT_JOIN", "TABLE")
# Reserved words only: any other could be an alias in the middle of the list of tables.
_AFTER_TABLES = ("SELECT", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT")
_FUNCTIONS_WITH_FROM = ("EXTRACT", "TRIM", "SUBSTRING", "SUBSTR")
_SHOWN_OF_ONE_TABLE = ("CREATE", "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS")


@dataclass
class _Bracket:
    lists_tables: bool = False
    from_is_argument: bool = False


def refuse_descriptions(tokens: list[Token]) -> None:
    """EXPLAIN describes a table too, when a name follows it."""
    explains = verb(tokens) in ("DESCRIBE", "DESC", "EXPLAIN")
    if verb(tokens) == "SHOW" or (explains and all(token.keyword != "SELECT" for token in tokens)):
        raise CatalogueClosed


def check_hidden(tokens: list[Token], hidden: Hidden, database: str) -> None:
    words = [token.keyword for token in tokens if token.keyword != "FULL"]
    if verb(tokens) == "SHOW" and not (words[1:] and words[1] in _SHOWN_OF_ONE_TABLE):
        raise CatalogueClosed
    if verb(tokens) == "SHOW" and words.count("FROM") + words.count("IN") > 1:
        raise SqlError("Refused: name the table as database.table, after a single FROM.")
    # Other statements name tables in too many places to list, so there every name counts as one.
    is_query = verb(tokens) in QUERIES and not {"UPDATE", "DELETE"} & set(words)
    for position in _table_positions(tokens) if is_query else range(len(tokens)):
        first, *rest = tokens[position : position + 3]
        schema, table = database, first.identifier
        if len(rest) == 2 and rest[0].keyword == "." and table is not None:
            schema, table = table, rest[1].identifier
        if table is None:
            continue
        schema, table = schema.removeprefix(FILE_NAME_PREFIX), table.removeprefix(FILE_NAME_PREFIX)
        if folded(schema).lower() in SYSTEM_SCHEMAS:
            raise CatalogueClosed
        if hidden.covers(schema, table):
            raise UnknownName("table", table if schema == database else f"{schema}.{table}")
    # A definition names the tables that its keys or its query use.
    if words[:2] == ["SHOW", "CREATE"]:
        raise CatalogueClosed


def _table_positions(tokens: list[Token]) -> Iterator[int]:
    brackets, expected, previous = [_Bracket()], False, ""
    for position, token in enumerate(tokens):
        word, bracket = token.keyword, brackets[-1]
        if word in ("(", "{"):
            brackets.append(_Bracket(expected, previous in _FUNCTIONS_WITH_FROM and not expected))
        elif word in (")", "}"):
            brackets, expected = brackets[:-1] or brackets, False
        elif word in _BEFORE_TABLES and not (word == "FROM" and bracket.from_is_argument):
            bracket.lists_tables = expected = True
        elif word in _AFTER_TABLES and previous not in ("FOR", "WITHIN"):
            bracket.lists_tables = bracket.from_is_argument = expected = False
        elif word == ",":
            expected = bracket.lists_tables
        elif expected and word != ".":
            yield position
            expected = previous == "{"  # ODBC's `{ OJ a LEFT JOIN b }`
        previous = word
