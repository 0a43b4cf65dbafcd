"""The second layer: refuses what a read-only transaction lets through, such as files and locks."""

from collections.abc import Collection
from itertools import pairwise

from regleta_sql.adapters.mysql.tokens import FILE_NAME_PREFIX, Token, folded
from regleta_sql.domain.errors import SqlError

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
