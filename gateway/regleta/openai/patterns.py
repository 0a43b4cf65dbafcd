"""Matches a server's patterns in linear time. Python's `re` can take years, and holds up every thread."""

import re
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_LONGEST = 2000


def matches(pattern: str, text: str) -> bool | None:
    """None if it takes a backtracking engine to know."""
    if len(pattern) > _LONGEST or (conditions := _compiled(pattern)) is None:
        return None
    return all(condition.isinstance_python(text) == wanted for condition, wanted in conditions)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> list[tuple[SchemaValidator, bool]] | None:
    # To Rust, and to no server, `\<` and `\>` are the edges of a word.
    pattern = re.sub(r"\\([<>])|(\\.)", r"\1\2", pattern)
    try:
        return [
            (SchemaValidator(core_schema.str_schema(pattern=part, regex_engine="rust-regex")), wanted)
            for part, wanted in _conditions(pattern)
        ]
    except (SchemaError, UnicodeError):
        return None


def _conditions(pattern: str) -> list[tuple[str, bool]]:
    """`^(?=a)(?!b)c`, the usual use of lookaheads, as three patterns that must match or must not."""
    conditions, start, depth = [], 1, 0
    for token in _TOKEN.finditer(pattern) if pattern.startswith("^") else ():
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0] == "|":
            return [(pattern, True)]
        if depth == 0 and token[0] == ")" and pattern.startswith(("(?=", "(?!"), start):
            if pattern.startswith(("?", "*", "+", "{"), token.end()):
                return [(pattern, True)]
            conditions.append((f"^(?:{pattern[start + 3 : token.start()]})", pattern[start + 2] == "="))
            start = token.end()
    return [*conditions, (f"^{pattern[start:]}", True)] if conditions else [(pattern, True)]
