"""Splits SQL where the server would, which depends on the session's `sql_mode`, and binds `params`."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Params, as_json

# Old syntax that names a table by its file.
FILE_NAME_PREFIX = "#mysql50#"
_MAX_CONDITIONAL_COMMENTS = 4
_MOST_DECIMALS = 30
_LETTER = r"[0-9A-Za-z_$\x80-\U0010ffff]"
# With a quote or comment inside, where the comment ends would depend on whether the server runs it.
_PLAIN_CONDITIONAL = re.compile(r"/\*M?!(?>\d{5,6})?+(?!\d)((?>(?!/\*|--|\*/)[^'\"`\[#;])*+)\*/")


class Token(NamedTuple):
    kind: str
    """A group of `Syntax.pattern`. A `word` may be a keyword; a `name` or `quoted` one never is."""
    text: str
    start: int

    @property
    def keyword(self) -> str:
        """The word in capitals, or the punctuation mark."""
        return self.text.upper() if self.kind in ("word", "symbol") and self.text.isascii() else ""

    @property
    def identifier(self) -> str | None:
        if self.kind == "quoted":
            return self.text[1:-1].replace(self.text[-1] * 2, self.text[-1])
        return self.text if self.kind in ("word", "name") else None


@dataclass(frozen=True)
class Syntax:
    modes: frozenset[str]

    @property
    def backslash_escapes(self) -> bool:
        return "NO_BACKSLASH_ESCAPES" not in self.modes

    @property
    def pattern(self) -> re.Pattern[str]:
        strings, names = [_enclosed("'", "'", self.backslash_escapes)], [_enclosed("`", "`")]
        if "ANSI_QUOTES" in self.modes:
            names.append(_enclosed('"', '"'))
        else:
            strings.append(_enclosed('"', '"', self.backslash_escapes))
        if "MSSQL" in self.modes:
            names.append(_enclosed(r"\[", r"\]"))
        groups = {
            "conditional": r"/\*M?!.*?\*/",
            "blank": r"[ \t-\r]+|/\*.*?\*/|(?:#|--(?![^\x00-\x20\x7f]))[^\n\x00]*",
            "string": "|".join(strings),
            "quoted": "|".join(names),
            "variable": rf"@@?(?:{_LETTER}|\.)*",
            "placeholder": rf":(?![0-9]){_LETTER}+",
            # Some servers drop an exponent with no digits, and read on as if the number were not there.
            "malformed": rf"['\"`\x00]|/\*|(?:[0-9]++\.|(?<!{_LETTER})\.(?=[0-9]))[0-9]*+[eE](?![+-]?[0-9])",
            # These end without a space: the server reads `1e1INTO`, `1.INTO` and `\NINTO` as two tokens.
            "number": rf"(?:[0-9]++\.[0-9]*|(?<!{_LETTER})\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
            r"|[0-9]++[eE][+-]?[0-9]+|\\N",
            "member": rf"\.{_LETTER}+",
            "name": rf"{_LETTER}++(?=\.{_LETTER})",
            "word": rf"{_LETTER}+",
            "symbol": r":=|.",
        }
        return re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in groups.items()), re.DOTALL)


def tokenize(sql: str, syntax: Syntax) -> Iterator[Token]:
    for match in syntax.pattern.finditer(sql):
        kind, text, start = str(match.lastgroup), match[0], match.start()
        if kind == "malformed":
            raise SqlError(
                f"The SQL has an unclosed quote or comment, a bad number or a NUL at {sql[start:][:40]!r}."
            )
        if kind == "member":
            yield Token("symbol", ".", start)
            yield Token("name", text[1:], start + 1)
        elif kind != "blank":
            yield Token(kind, text, start)


def only_statement(sql: str, syntax: Syntax) -> str:
    """`sql` without the semicolons around it."""
    tokens = tokenize(sql, syntax)
    first = next((token for token in tokens if token.keyword != ";"), None)
    if first is None:
        raise SqlError("The SQL is empty. Send a statement.")
    end = next((token.start for token in tokens if token.keyword == ";"), len(sql))
    if any(token.keyword != ";" for token in tokens):
        raise SqlError("Refused: send one statement at a time.")
    return sql[first.start : end]


def readings(sql: str, syntax: Syntax) -> Iterator[list[Token]]:
    """Every way in which a server might read `sql`: it runs or skips each `/*! */` by its own version."""
    choices: list[list[list[Token]]] = [[[]]]
    for token in tokenize(sql, syntax):
        if token.kind != "conditional":
            choices[-1][0].append(token)
            continue
        plain = _PLAIN_CONDITIONAL.fullmatch(token.text)
        if not plain or len(choices) > 2 * _MAX_CONDITIONAL_COMMENTS:
            raise SqlError(
                f"Refused: at most {_MAX_CONDITIONAL_COMMENTS} /*! */ comments are allowed, with no quotes, "
                "comments or semicolons inside. Write their content as plain SQL."
            )
        choices += [[list(tokenize(plain[1], syntax)), []], [[]]]
    for parts in product(*choices):
        yield [token for part in parts for token in part]


def folded(identifier: str) -> str:
    """As the server compares its own functions' and schemas' names, which can ignore accents."""
    letters = unicodedata.normalize("NFD", identifier.replace("ß", "s"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).upper().rstrip()


def _enclosed(opening: str, closing: str, backslash_escapes: bool = False) -> str:
    inside = rf"[^{closing}\\]++|\\." if backslash_escapes else rf"[^{closing}]++"
    return rf"{opening}(?>{inside}|{closing}{closing})*+{closing}"


def bind(sql: str, params: Params, syntax: Syntax) -> str:
    """Puts `params` in place of `:name`, as literals: the driver has no other way to send a value."""
    if not params:
        return sql
    pieces, start = [], 0
    in_list, previous = [False], ""
    for token in tokenize(sql, syntax):
        if token.keyword == "(":
            in_list.append(previous == "IN")
        elif token.keyword == ")" and len(in_list) > 1:
            in_list.pop()
        elif token.keyword == "SELECT":
            in_list[-1] = False
        previous = token.keyword
        if token.kind == "placeholder":
            name = token.text[1:]
            if name not in params:
                raise SqlError(f"params has no value for :{name}.")
            if isinstance(params[name], list) and in_list[-1]:
                raise SqlError(
                    f"IN would compare with :{name} as one JSON text. Give each item a placeholder."
                )
            pieces += [sql[start : token.start], _literal(params[name], syntax)]
            start = token.start + len(token.text)
    # The spaces keep a value from joining its neighbour, as in `LIMIT:n`.
    return " ".join([*pieces, sql[start:]])


def _literal(value: object, syntax: Syntax) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return str(value)
        case float() if not math.isfinite(value):
            raise SqlError("MySQL has no NaN or infinity, so params cannot hold one.")
        case float():
            # As a person would write it: without an exponent it is an exact DECIMAL.
            plain = format(Decimal(repr(value)), "f")
            return plain if 0 < len(plain.partition(".")[2]) <= _MOST_DECIMALS else repr(value)
        case str():
            text = value.replace("\\", "\\\\") if syntax.backslash_escapes else value
            return "'" + text.replace("'", "''") + "'"
        case _:
            return _literal(as_json(value), syntax)
