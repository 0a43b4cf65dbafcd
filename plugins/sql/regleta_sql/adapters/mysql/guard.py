"""Refuses what a read-only transaction lets through: files, locks, names read as text and hidden tables."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from regleta_sql.adapters.mysql.catalogue import SYSTEM_SCHEMAS
from regleta_sql.adapters.mysql.statements import FILE_NAME_PREFIX, Token, folded
from regleta_sql.domain.errors import CatalogueClosed, QuotedName, SqlError, UnknownName
from regleta_sql.domain.schema import Hidden

QUERIES = ("SELECT", "WITH", "VALUES", "TABLE", "(")
READS = (*QUERIES, "SHOW", "DESCRIBE", "DESC", "EXPLAIN")
WRITES = ("INSERT", "UPDATE", "DELETE", "REPLACE")
DEFINITIONS = ("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE")

_FILES = "reaches the server's files or programs"
_LOCKS = "takes or frees locks"
_SETTINGS = "changes the server's settings"
_FUNCTIONS = {
    **dict.fromkeys(("LOAD_FILE", "SYS_EXEC", "SYS_EVAL", "SYS_GET", "SYS_SET"), _FILES),
    **dict.fromkeys(("GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS"), _LOCKS),
}
# Server plugins bring whole families of administrative functions.
_FUNCTION_FAMILIES = {
    "SERVICE_GET_": _LOCKS,
    **dict.fromkeys(("SPIDER_DIRECT_", "SPIDER_BG_", "SPIDER_COPY_"), "runs SQL on other servers"),
    **dict.fromkeys(
        (
            "GROUP_REPLICATION_",
            "ASYNCHRONOUS_CONNECTION_",
            "AUDIT_LOG_FILTER_",
            "KEYRING_KEY_",
            "VERSION_TOKENS_",
        ),
        _SETTINGS,
    ),
}
_EXPORTS = dict.fromkeys((("INTO", "OUTFILE"), ("INTO", "DUMPFILE")), _FILES)
_TABLE_LOCATIONS = dict.fromkeys((("DATA", "DIRECTORY"), ("INDEX", "DIRECTORY")), _FILES)
_LOCKING_READS = dict.fromkeys((("FOR", "UPDATE"), ("FOR", "SHARE"), ("LOCK", "IN")), _LOCKS)
_PASSWORD_TABLES = ("USER", "GLOBAL_PRIV", "PASSWORD_HISTORY", "SERVERS", "SLAVE_MASTER_INFO")
_DEFINITION_MODIFIERS = ("OR", "REPLACE", "UNIQUE", "FULLTEXT", "SPATIAL", "ONLINE", "IGNORE")
_ENGINES_WITH_OUTSIDE_DATA = ("CONNECT", "FEDERATED", "FEDERATEDX", "SPIDER", "S3", "SPHINX")

_STARTS_A_CONDITION = ("WHERE", "HAVING", "ON", "WHEN", "AND", "OR", "XOR", "NOT", "(")
_COMPARES = ("=", "<", ">", "!", "IS", "IN", "NOT", "LIKE", "BETWEEN", "REGEXP", "RLIKE")
_COMPUTES = ("+", "-", "*", "/", "%")
_AGGREGATES = ("SUM", "AVG", "MIN", "MAX", "COUNT", "GROUP_CONCAT", "STDDEV", "VARIANCE")
_OF_A_COLUMN = ("LOWER", "UPPER", "TRIM", "LENGTH", "COALESCE", "IFNULL", "ISNULL", "ABS", "ROUND")

BEFORE_TABLES = ("FROM", "JOIN", "STRAIGHT_JOIN", "TABLE")
# Reserved words only: any other could be an alias in the middle of the list of tables.
_AFTER_TABLES = ("SELECT", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT")
_FUNCTIONS_WITH_FROM = ("EXTRACT", "TRIM", "SUBSTRING", "SUBSTR")
_SHOWN_OF_ONE_TABLE = ("CREATE", "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS")


def verb(tokens: list[Token]) -> str:
    return tokens[0].keyword if tokens else ""


def check_read(tokens: list[Token], verbs: Collection[str]) -> None:
    if verb(tokens) not in verbs:
        allowed = ", ".join(word for word in verbs if word != "(")
        raise SqlError(f"Refused: this tool is read-only, and takes a statement that starts with {allowed}.")
    _check_reach(tokens, _EXPORTS | _LOCKING_READS)
    if any(token.keyword == "INTO" for token in tokens):
        raise SqlError("Refused: this tool is read-only, and INTO stores a result. Leave it out.")
    opening = [token.keyword for token in tokens[:3]]
    if opening[:2] == ["SHOW", "GRANTS"] or opening == ["SHOW", "CREATE", "USER"]:
        raise SqlError("Refused: the answer would show the hash of a password.")


def check_write(tokens: list[Token]) -> None:
    if verb(tokens) in DEFINITIONS:
        _check_definition(tokens)
    elif verb(tokens) not in (*WRITES, *QUERIES):
        raise SqlError(
            f"Refused: execute takes {', '.join(WRITES)} and definitions of tables, indexes and views. "
            "It begins and commits the transaction itself."
        )
    _check_reach(tokens, _EXPORTS | _TABLE_LOCATIONS)


def _check_definition(tokens: list[Token]) -> None:
    subject = next((token.keyword for token in tokens[1:] if token.keyword not in _DEFINITION_MODIFIERS), "")
    if verb(tokens) != "TRUNCATE" and subject not in ("TABLE", "INDEX", "VIEW"):
        raise SqlError(f"Refused: execute can {verb(tokens)} only a TABLE, INDEX or VIEW.")
    values = [folded(token.text.strip("'\"`[]")) for token in tokens if token.keyword != "="]
    for option, value in pairwise(values):
        if option == "ENGINE" and (value in _ENGINES_WITH_OUTSIDE_DATA or "\\" in value):
            raise SqlError(f"Refused: the {value} engine reaches files or other servers.")


def _check_reach(tokens: list[Token], phrases: dict[tuple[str, str], str]) -> None:
    for token, following in pairwise(tokens):
        if reason := phrases.get((token.keyword, following.keyword)):
            raise SqlError(f"Refused: {token.keyword} {following.keyword} {reason}.")
        if following.keyword == ":=" or (token.keyword == "INTO" and following.kind == "variable"):
            raise SqlError(
                "Refused: variables cannot be set. Use a CTE, or a window function like ROW_NUMBER()."
            )
        if following.keyword == "(" and token.identifier:
            _check_function(folded(token.identifier))
    for schema, dot, table in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if dot.keyword == "." and _plain(schema) == "MYSQL" and _plain(table) in _PASSWORD_TABLES:
            raise SqlError(f"Refused: mysql.{_plain(table).lower()} holds passwords or their hashes.")


def _plain(token: Token) -> str:
    return folded((token.identifier or "").removeprefix(FILE_NAME_PREFIX))


def _check_function(name: str) -> None:
    families = (reason for prefix, reason in _FUNCTION_FAMILIES.items() if name.startswith(prefix))
    if reason := _FUNCTIONS.get(name) or next(families, None):
        raise SqlError(f"Refused: {name}() {reason}.")


def check_double_quotes(tokens: list[Token]) -> None:
    """Refuses text in double quotes where a column was surely meant.

    Without ANSI_QUOTES the server reads `WHERE "status" <> 'keep'` as two texts, which is true of every row.
    Double quotes are also a usual way to write text here, so `WHERE name = "Ana"` has to keep working.
    """
    words = ["", "", *(token.keyword for token in tokens), ""]
    takes_a_column = _AGGREGATES + (_OF_A_COLUMN if verb(tokens) in ("UPDATE", "DELETE") else ())
    for position, token in enumerate(tokens):
        # Dates, numbers and patterns do not start like a name.
        if token.kind != "string" or token.text[0] != '"' or not token.text[1].isidentifier():
            continue
        function, before, _, after = words[position : position + 4]
        if (
            (before in _STARTS_A_CONDITION and after in _COMPARES)
            or (before == "(" and function in takes_a_column)
            or before in ("BY", "DISTINCT", "WHERE", *_COMPUTES)
            or after in _COMPUTES
        ):
            raise QuotedName(token.text[1:-1])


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
    for position in table_positions(tokens) if is_query else range(len(tokens)):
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


def table_positions(tokens: list[Token]) -> Iterator[int]:
    brackets, expected, previous = [_Bracket()], False, ""
    for position, token in enumerate(tokens):
        word, bracket = token.keyword, brackets[-1]
        if word in ("(", "{"):
            brackets.append(_Bracket(expected, previous in _FUNCTIONS_WITH_FROM and not expected))
        elif word in (")", "}"):
            brackets, expected = brackets[:-1] or brackets, False
        elif word in BEFORE_TABLES and not (word == "FROM" and bracket.from_is_argument):
            bracket.lists_tables = expected = True
        elif word in _AFTER_TABLES and previous not in ("FOR", "WITHIN"):
            bracket.lists_tables = bracket.from_is_argument = expected = False
        elif word == ",":
            expected = bracket.lists_tables
        elif expected and word != ".":
            yield position
            expected = previous == "{"  # ODBC's `{ OJ a LEFT JOIN b }`
        previous = word
