"""Closes what the server's column grants leave open.

The server checks the columns that a statement names, but not those that USING or NATURAL JOIN compare. It
also gives rows in the order of an index on a withheld column, and shows that column's statistics. So a table
that is granted in part is read only through a subquery of its granted columns. The subquery needs no more
than the account's own rights, and a table that is granted whole is never touched.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pymysql import MySQLError
from pymysql.constants import ER

from regleta_sql.adapters.mysql import guard
from regleta_sql.adapters.mysql.catalogue import SYSTEM_SCHEMAS
from regleta_sql.adapters.mysql.session import Session
from regleta_sql.adapters.mysql.statements import FILE_NAME_PREFIX, Token, bind, folded, readings, tokenize
from regleta_sql.domain.errors import SqlError

# Without it, sql_select_limit would cut our own queries, and the server would drop a subquery's ORDER BY.
ALL_ROWS = "LIMIT 18446744073709551615"

_NAME = r'`(?>[^`]|``)*+`|"(?>[^"]|"")*+"|[^ `".]++'
_COLUMN_GRANT = re.compile(rf"\)[A-Z, ]* ON (?:{_NAME})\.({_NAME}) TO ")
_OF_THE_TABLE = "TABLE_SCHEMA = :schema AND TABLE_NAME = :table"
_COLUMNS = f"""
    SELECT COLUMN_NAME FROM information_schema.COLUMNS
    WHERE {_OF_THE_TABLE} AND FIND_IN_SET('select', PRIVILEGES) ORDER BY ORDINAL_POSITION {ALL_ROWS}
"""
_INDEXES = (
    f"SELECT INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS WHERE {_OF_THE_TABLE} {ALL_ROWS}"
)
_WITHOUT_STATISTICS = (
    *("SCHEMATA", "TABLES", "VIEWS", "COLUMNS", "ROUTINES", "PARAMETERS", "KEY_COLUMN_USAGE"),
    *("TABLE_CONSTRAINTS", "REFERENTIAL_CONSTRAINTS", "CHECK_CONSTRAINTS", "CHARACTER_SETS", "COLLATIONS"),
)
_HINTS = ("USE", "FORCE", "IGNORE", "PARTITION")
_NO_ALIAS = (
    *("WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH", "FOR", "LOCK", "WITH"),
    *("JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "STRAIGHT_JOIN", "ON", "USING"),
    *("UNION", "EXCEPT", "INTERSECT", "SET", "RETURNING"),
)
_BEFORE_THE_TARGET = (*guard.WRITES, "LOW_PRIORITY", "HIGH_PRIORITY", "QUICK", "IGNORE", "INTO", "FROM")
_NOT_IN_A_WRITE = {
    "JOIN",
    "STRAIGHT_JOIN",
    "USING",
    "LIMIT",
    "RETURNING",
    "USE",
    "FORCE",
    "INDEX",
    "PARTITION",
}
_WHOLE_OR_ABSENT = (
    *(ER.BAD_FIELD_ERROR, ER.NO_SUCH_TABLE, ER.UNKNOWN_TABLE, ER.BAD_DB_ERROR, ER.WRONG_DB_NAME),
    *(ER.WRONG_TABLE_NAME, ER.TABLEACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR),
)
_DUPLICATE_KEY = (ER.DUP_ENTRY, 1586, 1761, 1762, 1859)


@dataclass(frozen=True)
class _Mention:
    """A name that may be a table's, from token `first` to token `last`."""

    schema: str
    table: str
    first: int
    last: int

    def refusal(self, advice: str) -> SqlError:
        return SqlError(f"Refused: only some columns of {self.table} may be read, so {advice}.")


def run(session: Session, statement: str, database: str, prefix: str = "", *, hiding: bool = False) -> int:
    """As `Session.run_exactly`, for an agent's statement."""
    names, every = _tables_with_column_grants(session), list(readings(statement, session.syntax))
    has_column_grants = bool(names)
    for tokens in every:
        if has_column_grants:
            _refuse_statistics(tokens, database)
        # SHOW GRANTS omits what `ana@localhost` gets from `ana@%`, so where it matters most, ask each table.
        if hiding or any(token.keyword in ("USING", "NATURAL") for token in tokens):
            names |= {table.casefold() for _, table in tables_named(tokens, database)}
    if not names:
        return session.run_exactly(prefix + statement, every[0])
    confined = _confined(session, statement, names, database)
    try:
        return session.run_exactly(prefix + confined, every[0])
    except MySQLError as error:
        # The server's message quotes the whole key, with its withheld columns.
        if has_column_grants and error.args and error.args[0] in _DUPLICATE_KEY:
            raise SqlError(f"Duplicate entry for a unique key (error {error.args[0]})") from None
        raise


def _tables_with_column_grants(session: Session) -> set[str]:
    """Asked for each statement, as grants change. Unlike information_schema, it includes the roles'."""
    return {
        (name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name).casefold()
        for [line] in session.fetch("SHOW GRANTS")
        for name in _COLUMN_GRANT.findall(line)
    }


def _confined(session: Session, statement: str, names: set[str], database: str) -> str:
    subqueries: dict[tuple[str, str], str | None] = {}

    def partly_granted(tokens: list[Token]) -> Iterator[tuple[_Mention, str]]:
        for mention in _mentions(tokens, database):
            if mention.table.casefold() in names:
                key = (mention.schema, mention.table)
                if key not in subqueries:
                    subqueries[key] = _subquery(session, *key)
                if subquery := subqueries[key]:
                    yield mention, subquery

    written = list(tokenize(statement, session.syntax))
    has_directives = "/*+" in statement or any(token.kind == "conditional" for token in written)
    for tokens in readings(statement, session.syntax):
        found = list(partly_granted(tokens))
        if found and has_directives:
            raise found[0][0].refusal("leave out /*! */ and /*+ */ comments")
    pieces, position = [], 0
    for start, end, text in _edits(written, found, session):
        pieces += [statement[position:start], text]
        position = end
    return "".join(pieces) + statement[position:]


def _mentions(tokens: list[Token], database: str) -> Iterator[_Mention]:
    for position, token in enumerate(tokens):
        if (name := token.identifier) is not None:
            before = tokens[position - 2] if position > 1 and tokens[position - 1].keyword == "." else None
            # In `FROM .orders` and `{ OJ .orders`, the word before the dot is no database.
            if before and (before.keyword in guard.BEFORE_TABLES or _word(tokens, position - 3) == "{"):
                before = None
            schema = before.identifier if before else None
            yield _Mention(
                (schema or database).removeprefix(FILE_NAME_PREFIX),
                name.removeprefix(FILE_NAME_PREFIX),
                position - 2 if schema else position,
                position,
            )


def tables_named(tokens: list[Token], database: str) -> set[tuple[str, str]]:
    """The schema and name of what a query reads, and of its CTEs."""
    places = set(guard.table_positions(tokens))
    return {
        (mention.schema, mention.table)
        for mention in _mentions(tokens, database)
        if mention.first in places and _word(tokens, mention.last + 1) != "."
    }


def _refuse_statistics(tokens: list[Token], database: str) -> None:
    of_indexes = guard.verb(tokens) == "SHOW" and any(
        _word(tokens, position).startswith(("INDEX", "KEYS")) for position in (1, 2)
    )
    qualified = {(it.schema, it.table) for it in _mentions(tokens, database) if it.first != it.last}
    if of_indexes or any(
        folded(schema).lower() in SYSTEM_SCHEMAS and folded(table) not in _WITHOUT_STATISTICS
        for schema, table in qualified | tables_named(tokens, database)
    ):
        raise SqlError(
            "Refused: the server's statistics could show columns that this account may not read. "
            "Use list_tables and describe_table."
        )


def is_granted_whole(session: Session, schema: str, table: str) -> bool:
    """Only an account that has the whole table is told that a column is not there."""
    return _probe(session, schema, table) == ER.BAD_FIELD_ERROR


def _probe(session: Session, schema: str, table: str) -> int:
    quote = session.dialect.quote
    try:
        session.fetch(f"SELECT `no such column` FROM {quote(schema)}.{quote(table)} LIMIT 0")
    except MySQLError as error:
        return int(error.args[0])
    return 0


def _subquery(session: Session, schema: str, table: str) -> str | None:
    """The table's granted columns, in an order that no other column decides. None if all are granted."""
    quote = session.dialect.quote
    name, about = f"{quote(schema)}.{quote(table)}", {"schema": schema, "table": table}
    if _probe(session, schema, table) in _WHOLE_OR_ABSENT:
        return None
    granted = [column for [column] in session.fetch(bind(_COLUMNS, about, session.syntax))]
    indexes = defaultdict(set)
    for index, column in session.fetch(bind(_INDEXES, about, session.syntax)):
        indexes[index].add(column)
    usable = [index for index, columns in indexes.items() if columns.issubset(granted)]
    select = f"SELECT {', '.join(map(quote, granted)) or 'NULL'} FROM {name}"
    if "PRIMARY" in usable:
        return f"({select} USE INDEX ({', '.join(map(quote, usable))}))"
    # The rows may be stored in a withheld key's order. Digests, unlike collations, leave no ties.
    order = ", ".join(f"SHA2({quote(column)}, 256)" for column in granted) or "NULL"
    return f"({select} ORDER BY {order} {ALL_ROWS})"


def _edits(
    tokens: list[Token], found: list[tuple[_Mention, str]], session: Session
) -> Iterator[tuple[int, int, str]]:
    """What to put where. A slip about an alias gives a syntax error, never the table itself."""
    verb, words = guard.verb(tokens), [token.keyword for token in tokens]
    if not found or (verb in guard.READS and verb not in guard.QUERIES and _only_describes(words)):
        return
    only_reads = verb in guard.READS and not {"UPDATE", "DELETE"} & set(words)
    places = set(guard.table_positions(tokens))
    target = next((at for at, word in enumerate(words) if word not in _BEFORE_THE_TARGET), 0)
    for mention, subquery in found:
        first, last = tokens[mention.first], tokens[mention.last]
        following = _word(tokens, mention.last + 1)
        if following == ".":
            # A subquery belongs to no database, so `shop.staff.id` becomes `staff.id`.
            yield first.start, last.start, ""
        elif verb in guard.WRITES and mention.first == target:
            if unsafe := _NOT_IN_A_WRITE.intersection(words):
                raise mention.refusal(f"change it without {min(unsafe)}")
        elif mention.first in places and _word(tokens, mention.first - 1) != "TABLE":
            has_alias = _has_alias(tokens, mention)
            alias = "" if has_alias else f" AS {session.dialect.quote(mention.table)}"
            yield first.start, last.start + len(last.text), f" {subquery}{alias} "
        elif mention.first in places or not only_reads:
            raise mention.refusal("name it only after a SELECT's FROM or JOIN, or as the one table to change")
        elif following == "(" or words[mention.last + 1 : mention.last + 3] == ["AS", "("]:
            raise mention.refusal("give the CTE another name")


def _only_describes(words: list[str]) -> bool:
    return not {"SELECT", "TABLE", *guard.WRITES}.intersection(words)


def _has_alias(tokens: list[Token], mention: _Mention) -> bool:
    after = mention.last + 1
    is_name = after < len(tokens) and tokens[after].identifier is not None
    has_alias = is_name and _word(tokens, after) not in (*_NO_ALIAS, *_HINTS)
    if _word(tokens, after + has_alias + (_word(tokens, after) == "AS")) in _HINTS:
        raise mention.refusal("leave out index hints and PARTITION")
    return has_alias


def _word(tokens: list[Token], position: int) -> str:
    return tokens[position].keyword if 0 <= position < len(tokens) else ""
