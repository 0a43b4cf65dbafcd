"""Checks and foreign keys' actions, from SHOW CREATE TABLE.

MariaDB's information_schema keeps them from a user who may only SELECT.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pymysql import MySQLError

from regleta_sql.adapters.mysql.session import Session

# The server writes these words in capitals, and escapes with backslashes in any mode.
_STRING = r"'(?>[^'\\]|\\.|'')*+'"
_NAME = r'(?>`[^`]*+`)++|(?>"[^"]*+")++'
_ACTION = r"RESTRICT|CASCADE|SET NULL|SET DEFAULT|NO ACTION"
_PART = re.compile(
    rf"""CONSTRAINT\ (?P<key>{_NAME}|\w+)\ FOREIGN\ KEY | (?P<check>\bCHECK\ \() | {_STRING} | {_NAME} | [()]
    | ON\ (?P<event>DELETE|UPDATE)\ (?P<action>(?-x:{_ACTION}))""",
    re.VERBOSE | re.DOTALL,
)
_NOT_ENFORCED = re.compile(r" /\*!\d+ NOT ENFORCED")
_ESCAPES = {"''": "'", "\\\\": "\\", "\\n": "\n", "\\r": "\r", "\\0": "\0"}
_FIRST_CLIENT_ERROR = 2000


@dataclass
class Definition:
    checks: list[str] = field(default_factory=list)
    actions: dict[tuple[str, str], str] = field(default_factory=dict)
    """By the key's name, and DELETE or UPDATE."""


def read_definition(session: Session, schema: str, table: str) -> Definition:
    quote = session.dialect.quote
    try:
        return _parsed(session.fetch(f"SHOW CREATE TABLE {quote(schema)}.{quote(table)}")[0][1])
    except MySQLError as error:
        # The user may read only some of its columns, or the table is broken or gone.
        if not 0 < error.args[0] < _FIRST_CLIENT_ERROR:
            raise
        return Definition()


def members(column_type: str) -> tuple[str, ...]:
    """Of an enum or set."""
    literals = re.findall(_STRING, column_type) if column_type.startswith(("enum(", "set(")) else ()
    return tuple(
        re.sub(r"''|\\.", lambda escape: _ESCAPES.get(escape[0], escape[0]), text[1:-1]) for text in literals
    )


def quoted_names(expression: str) -> Iterator[str]:
    for part in re.finditer(f"{_STRING}|({_NAME})", expression):
        if part[1]:
            yield _unquoted(part[1])


def _parsed(text: str) -> Definition:
    found, key = Definition(), ""
    # For each open parenthesis, where its check starts, if it is one's.
    opened: list[int | None] = []
    for part in _PART.finditer(text):
        if part["key"]:
            key = _unquoted(part["key"])
        elif part["event"] and part["action"] != "NO ACTION":
            found.actions[key, part["event"]] = part["action"]
        elif part["check"] or part[0] == "(":
            opened.append(part.end() if part["check"] else None)
        elif part[0] == ")" and opened:
            start = opened.pop()
            if start and not _NOT_ENFORCED.match(text, part.end()):
                found.checks.append(text[start : part.start()])
    return found


def _unquoted(name: str) -> str:
    mark = name[0]
    return name[1:-1].replace(mark * 2, mark) if mark in '`"' else name
