"""JSON as editors save it, with comments and trailing commas.

They are blanked, which keeps every position true. A JSON5 parser would read "C:\\Users" as "C:Users".
"""

import json
import re
from pathlib import Path
from typing import Any

from regleta.errors import RegletaError

_STRING = r'("(?:[^"\\\n]++|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])")


def parse(text: str, file: Path) -> Any:
    try:
        return json.loads(without_trailing_commas(without_comments(text)))
    except json.JSONDecodeError as error:
        where = f"at line {error.lineno}, column {error.colno}"
        raise RegletaError(f"{file} is not valid JSON: {error.msg.removesuffix(' at')} ({where}).") from None
    except (RecursionError, ValueError):
        raise RegletaError(f"{file} is nested too deeply, or holds too long a number.") from None


def without_comments(text: str) -> str:
    return _blanked(_COMMENT, text)


def without_trailing_commas(text: str) -> str:
    """Of a text that has no comments."""
    return _blanked(_TRAILING_COMMA, text)


def comments_in(text: str) -> list[str]:
    return [found[0] for found in _COMMENT.finditer(text) if not found[1]]


def _blanked(extra: re.Pattern[str], text: str) -> str:
    return extra.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
