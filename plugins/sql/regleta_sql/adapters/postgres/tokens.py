"""SQL cut into tokens where PostgreSQL cuts it, given that standard_conforming_strings is on."""

import re
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from regleta_sql.domain.errors import SqlError

_LETTER = r"A-Za-z_\x80-\U0010ffff"
# A string goes on after a line break, and keeps its rules for backslashes.
_CONTINUATION = r"'(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+'"
_TOKEN = re.compile(
    rf"""
      (?P<comment> --[^\n\r]*+ | /\* )
    | (?P<string> [eE]'(?:[^'\\]|\\.|''|{_CONTINUATION})*+'? | '(?:[^']|'')*+'? )
    | (?P<dollars> \$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$ )
    | (?P<quoted> (?:[uU]&)?"(?:[^"]|"")*+"? )
    | (?P<word> [{_LETTER}][{_LETTER}0-9$]*+ )
    | (?P<symbol> \$[0-9]++ | [0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)? | [^ \t\n\r\f\v] )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_UNICODE_ESCAPE = re.compile(r"\\(?:\\|([0-9a-fA-F]{4})|\+(0[0-9a-fA-F]{5}|10[0-9a-fA-F]{4}))")
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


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


def scan(sql: str) -> Iterator[Token]:
    position = 0
    while found := _TOKEN.search(sql, position):
        kind, position = str(found.lastgroup), found.end()
        if found[0] == "/*":
            position = _comment_end(sql, found.start())
        elif kind == "dollars":
            closing = sql.find(found[0], position)
            position = len(sql) if closing < 0 else closing + len(found[0])
        yield Token(kind, sql[found.start() : position], found.start())


def significant(sql: str) -> list[Token]:
    tokens: list[Token] = []
    for token in scan(sql):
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
