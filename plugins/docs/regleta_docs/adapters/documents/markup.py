"""Writing Markdown in which a document's text stays text.

Only what would make a heading or hide text is escaped, so that `snake_case` is still found as it is typed.
"""

import re
from collections.abc import Sequence

# What Markdown, or a site generator's dialect of it, takes for markup at the start of a line, item or quote.
_BLOCK_START = r"#{1,6}(?:\s|$)|[-=+]+[ \t]*$|```|~~~|<[A-Za-z/?!]|:::"
_BLOCK = re.compile(rf"^((?:[ \t>]|[-*+] |\d+[.)] )*)(?={_BLOCK_START})", re.MULTILINE)
_COMMENT = re.compile(r"<!--|\{/\*")
_INLINE = re.compile(r"[*`\\{]|<[A-Za-z/?!]|\]\(|&#?\w+;|\b_|_\b|^#+$")


def has_markup(text: str) -> bool:
    return bool(_BLOCK.search(text) or _COMMENT.search(text))


def escape_comments(text: str) -> str:
    return _COMMENT.sub(r"\\\g<0>", text)


def escape_line_starts(text: str) -> str:
    return _BLOCK.sub(r"\1\\", text)


def escape(text: str) -> str:
    return escape_line_starts(escape_comments(text))


def heading(level: int, text: str, anchor: str = "") -> str:
    """A word such as `__init__` or `List<T>` is set as code, or it would lose its punctuation."""
    words = [_code_span(word) if _INLINE.search(word) else word for word in text.split()]
    if not words:
        return ""
    if re.fullmatch(r"[\w.:-]+", anchor):
        words.append(f"{{#{anchor}}}")
    return " ".join(["#" * min(level, 6), *words])


def code_block(text: str) -> str:
    fence = _backticks(text, at_least=3)
    return f"{fence}\n{text}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """The cells are Markdown, and the first row is the header."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    if not (filled := [row for row in cells if any(row)]):
        return ""
    header, *body = filled
    width = max(map(len, filled))
    lines = [header + [""] * (width - len(header)), ["---"] * width, *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _code_span(text: str) -> str:
    ticks = _backticks(text, at_least=1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
