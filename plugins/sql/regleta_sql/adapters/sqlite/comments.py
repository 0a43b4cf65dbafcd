"""SQLite has no COMMENT statement, but it keeps the comments that were written inside CREATE TABLE."""

import re

_TOKEN = re.compile(
    r"""--(?P<line>[^\n]*) | /\*(?P<block>.*?)\*/ | (?:"[^"]*")+ | (?:'[^']*')+ | `[^`]*` | \[[^\]]*\]
    | \w+ | [(),\n]""",
    re.DOTALL | re.VERBOSE,
)
_TABLE = -1


def read_comments(definition: str) -> tuple[str | None, dict[int, str]]:
    """The table's comment, and its columns' by position.

    A comment belongs to what its line declares, or to the next column if it has the line to itself.
    """
    if "--" not in definition and "/*" not in definition:
        return None, {}
    found: dict[int, str] = {}
    depth, position, between_columns, line_is_empty = 0, _TABLE, False, False
    for token in _TOKEN.finditer(definition):
        text = token[0]
        if token.lastgroup:
            owner = position + (between_columns and line_is_empty)
            found[owner] = " ".join(f"{found.get(owner, '')} {token[token.lastgroup]}".split())
            continue
        line_is_empty = text == "\n"
        depth += (text == "(") - (text == ")")
        if depth == 1 and text in "(,":
            between_columns = True
        elif between_columns and not line_is_empty:
            position, between_columns = position + 1, False
    return found.pop(_TABLE, None), found
