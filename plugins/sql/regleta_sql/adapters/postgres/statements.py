"""A call's text as tokens and statements, with its placeholders numbered as PostgreSQL wants them."""

import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Params

_LETTER = r"A-Za-z_\x80-\U0010ffff"
# A string goes on after a line break, and keeps its rules for backslashes.
_CONTINUATION = r"'(?>[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?>[ \t\n\r\f\v]|--[^\n\r]*+)*+'"
_TOKEN = re.compile(
    rf"""
      (?P<comment> --[^\n\r]*+ | /\* )
    | (?P<string> [eE]'(?>[^'\\]|\\.|''|{_CONTINUATION})*+'? | '(?>[^']|'')*+'? )
    | (?P<dollars> \$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$ )
    | (?P<quoted> (?:[uU]&)?"(?>[^"]|"")*+"? )
    | (?P<word> [{_LETTER}][{_LETTER}0-9$]*+ )
    | (?P<symbol> \$[0-9]++ | [0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)? | [^ \t\n\r\f\v] )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_UNICODE_ESCAPE = re.compile(r"\\(?:\\|([0-9a-fA-F]{4})|\+(0[0-9a-fA-F]{5}|10[0-9a-fA-F]{4}))")
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

# What precedes the colon tells a placeholder from a cast (a::int) and from a slice (a[1:n]).
_PLACEHOLDER = re.compile(r"(?<![\w:\])]):([^\W\d]\w*)")

MAX_TOKENS = 200_000
MAX_STATEMENTS = 1_000


class Token(NamedTuple):
    kind: str
    """The name of a group in `_TOKEN`."""
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def bare(self) -> str:
        """A keyword in lower case, or a symbol. Empty for whatever is quoted."""
        return self.text.translate(_FOLD) if self.kind in ("word", "symbol") else ""

    @property
    def name(self) -> str:
        """The identifier that this spells, or empty."""
        if self.kind != "quoted":
            return self.bare if self.kind == "word" else ""
        prefix, _, rest = self.text.partition('"')
        name = rest[:-1].replace('""', '"')
        if not prefix:
            return name
        units = _UNICODE_ESCAPE.sub(_unescape, name).encode("utf-16", "surrogatepass")
        return units.decode("utf-16", "replace")

    @property
    def literal(self) -> str | None:
        """A string's content, unless it may have escapes."""
        if self.kind == "dollars":
            tag = self.text.index("$", 1) + 1
            return self.text[tag:-tag]
        return self.text[1:-1].replace("''", "'") if self.text.startswith("'") else None


@dataclass(frozen=True)
class Statement:
    sql: str
    tokens: list[Token]
    values: list[object]
    """For $1, $2 and so on."""

    @property
    def verb(self) -> str:
        return next((token.bare for token in self.tokens if token.bare != "("), "")

    def after(self, prefix: str) -> "Statement":
        return Statement(prefix + self.sql, _significant(prefix + self.sql), self.values)


def split(sql: str, params: Params) -> list[Statement]:
    scanned = list(islice(_scan(sql), MAX_TOKENS + 1))
    if len(scanned) > MAX_TOKENS:
        raise SqlError(f"The SQL has over {MAX_TOKENS:,} words and symbols. Send a long list in params.")
    statements: list[Statement] = []
    for is_separator, run in groupby(scanned, lambda token: token.bare == ";"):
        tokens = list(run)
        if not is_separator and any(token.kind != "comment" for token in tokens):
            statements.append(_bind(sql[tokens[0].start : tokens[-1].end], params))
        if len(statements) > MAX_STATEMENTS:
            raise SqlError(f"There are too many statements. The limit is {MAX_STATEMENTS:,}.")
    if not statements:
        raise SqlError("The SQL is empty. Send a statement.")
    return statements


def _bind(sql: str, params: Params) -> Statement:
    if not params:
        return Statement(sql, _significant(sql), [])
    numbers: dict[str, int] = {}

    def numbered(found: re.Match[str]) -> str:
        if found[1] not in params:
            raise SqlError(f"params has no value for :{found[1][:100]}. Give it there, with no colon.")
        return f"${numbers.setdefault(found[1], len(numbers) + 1)}"

    pieces, position = [], 0
    # Strings, quoted names and comments hold no placeholders.
    for token in _scan(sql):
        if not token.bare:
            pieces += [_PLACEHOLDER.sub(numbered, sql[position : token.start]), token.text]
            position = token.end
    sql = "".join(pieces) + _PLACEHOLDER.sub(numbered, sql[position:])
    return Statement(sql, _significant(sql), [params[name] for name in numbers])


def _scan(sql: str) -> Iterator[Token]:
    """Cuts where PostgreSQL does, given that standard_conforming_strings is on."""
    position = 0
    while found := _TOKEN.search(sql, position):
        kind, position = str(found.lastgroup), found.end()
        if found[0] == "/*":
            position = _comment_end(sql, found.start())
        elif kind == "dollars":
            closing = sql.find(found[0], position)
            position = len(sql) if closing < 0 else closing + len(found[0])
        yield Token(kind, sql[found.start() : position], found.start())


def _significant(sql: str) -> list[Token]:
    tokens: list[Token] = []
    for token in _scan(sql):
        if token.bare == "uescape" and tokens and tokens[-1].text.lower().startswith('u&"'):
            raise SqlError("Refused: UESCAPE after a name. Write the name with backslash escapes, or none.")
        if token.kind != "comment":
            tokens.append(token)
    return tokens


def dotted_name(tokens: Sequence[Token], start: int) -> str:
    """The name that begins at an offset, as in `sales.orders`, or empty."""
    parts = []
    rest = (token for token in tokens if token.start >= start)
    for token in rest:
        if not token.name:
            break
        parts.append(token.name)
        if next(rest, token).bare != ".":
            break
    return ".".join(parts)


def _comment_end(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(sql)


def _unescape(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2]
    return chr(int(digits, 16)) if digits else "\\"
