"""Saved queries, and the mistakes in one that show without a database."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Dialect

ParameterType = Literal["string", "integer", "number", "boolean", "date"]

_TOOL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
# `ask` is a prompt, but one rule of a policy would cover both.
_BUILT_IN = ("query", "explain", "execute", "list_tables", "describe_table", "ask")

_READS = ("SELECT", "WITH", "VALUES", "TABLE", "FROM", "PIVOT", "UNPIVOT")
# An engine will plan these inside a query, and refuse them only when it runs.
_WRITES = re.compile(
    r"(?<!\. )(?<!\bAS )\b(INTO|UPDATE|DELETE|FOR (KEY )?SHARE|(NEXT|SET)VAL(?= \()|NEXT VALUE FOR)\b"
)

_SQLITE_QUOTES = r"'[^']*+'|\"[^\"]*+\"|`[^`]*+`|\[[^\]]*+\]"
_MYSQL_QUOTES = r"'(?>[^'\\]|\\.)*+'|\"(?>[^\"\\]|\\.)*+\"|`[^`]*+`"
_STANDARD_QUOTES = r"[eE]'(?>[^'\\]|\\.|'')*+'|'[^']*+'|\"[^\"]*+\"|(?P<tag>\$\w*\$).*?(?P=tag)"
# What precedes the colon tells a placeholder from a cast (a::int), a slice (a[1:n]) and a key ({'a':b}).
_PLACEHOLDER = r"(?<![\w:\])']):(?P<parameter>[^\W\d]\w*)"


@dataclass(frozen=True)
class SavedQuery:
    name: str
    sql: str
    description: str
    parameters: Mapping[str, ParameterType]

    def problem(self, cause: object) -> str:
        return f"Saved query {self.name!r}: {cause}"


def validate(queries: Iterable[SavedQuery], dialect: Dialect) -> None:
    # `deny` and `approve` ignore letter case, so they could not tell such names apart.
    taken, problems = set(_BUILT_IN), []
    for query in queries:
        if cause := _name_mistake(query.name, taken) or _sql_mistake(query, dialect):
            problems.append(query.problem(cause))
        taken.add(query.name.lower())
    if problems:
        raise SqlError(" ".join(problems))


def typed_sql(query: SavedQuery, dialect: Dialect) -> str:
    """A date is bound as ISO text. That is SQLite's own form, and other engines must be told what it is."""

    def typed(token: re.Match[str]) -> str:
        is_date = query.parameters.get(token["parameter"]) == "date"
        return f"CAST({token[0]} AS DATE)" if is_date else token[0]

    return query.sql if _is_sqlite(dialect) else _tokens(dialect).sub(typed, query.sql)


def _name_mistake(name: str, taken: set[str]) -> str | None:
    if not _TOOL_NAME.fullmatch(name):
        return "A tool's name starts with a letter or digit, and has up to 64 of A-Z, a-z, 0-9, _ and -."
    return "The name is taken in this mount. Choose another." if name.lower() in taken else None


def _sql_mistake(query: SavedQuery, dialect: Dialect) -> str | None:
    tokens = [token for token in _tokens(dialect).finditer(query.sql) if not token["comment"]]
    words = " ".join(token[0].upper() if token["bare"] else "?" for token in tokens).strip("; ")
    if ";" in words:
        return "It has several statements. Save each as a query of its own."
    if words.lstrip("( ").partition(" ")[0] not in _READS:
        return "It must be a read-only query, such as a SELECT."
    if write := _WRITES.search(words):
        return f"It must be read-only, and {write[0]} writes or locks. If that is a name, quote it."
    used = {token["parameter"] for token in tokens if token["parameter"]}
    if undeclared := used - query.parameters.keys():
        return f"Its sql uses :{min(undeclared)}, which params does not declare."
    if unused := query.parameters.keys() - used:
        return f"params declares {min(unused)!r}, but its sql has no :{min(unused)}."
    return None


def _tokens(dialect: Dialect) -> re.Pattern[str]:
    """Enough to find an admin's mistakes. The engine's own guard still judges every call."""
    comments, quotes = r"--[^\n]*|/\*.*?\*/", _STANDARD_QUOTES
    if _is_sqlite(dialect):
        quotes = _SQLITE_QUOTES
    elif dialect.quote_mark == "`":
        comments, quotes = r"(?:#|--(?!\S))[^\n]*|/\*.*?\*/", _MYSQL_QUOTES
    return re.compile(rf"(?P<comment>{comments})|{quotes}|{_PLACEHOLDER}|(?P<bare>\w[\w$]*|\S)", re.DOTALL)


def _is_sqlite(dialect: Dialect) -> bool:
    return dialect.name.startswith("SQLite")
