"""JSON as editors save it, with comments and trailing commas: reading it, and setting one value in it.

They are blanked, which keeps every position true. A JSON5 parser would read "C:\\Users" as "C:Users".
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regleta.errors import RegletaError
from regleta.settings.files import BACKSLASH_FIX, slip_in

_STRING = r'("(?>[^"\\\n]++|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])")


_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)


def parse(text: str, file: Path) -> Any:
    try:
        return json.loads(without_trailing_commas(without_comments(text)))
    except json.JSONDecodeError as error:
        where = f"at line {error.lineno}, column {error.colno}"
        problem = f"{error.msg.removesuffix(' at')} ({where})"
        raise RegletaError(f"{file} is not valid JSON: {problem}. {_fix(error)}") from None
    except (RecursionError, ValueError):
        raise RegletaError(f"{file} is nested too deeply, or holds too long a number.") from None


def _fix(error: json.JSONDecodeError) -> str:
    text, rest = error.doc, error.doc[error.pos :]
    line = text[text.rfind("\n", 0, error.pos) + 1 :].partition("\n")[0]
    fence = re.search(r"^```.*", text, re.MULTILINE)
    fixes = {
        BACKSLASH_FIX: "escape" in error.msg,
        "Close the quotes on the line that opens them, and write a tab as \\t.": "control" in error.msg,
        "The file ends too early. Close each quote, [ and {.": not rest.strip() or "Unterm" in error.msg,
        "This is a part of a file. Put { before it and } after it.": text.lstrip().startswith('"'),
        "Use double quotes, not single ones.": rest.startswith("'"),
        "A comment starts with //.": rest.startswith("#"),
        "The file must hold one { ... } and nothing else.": (
            "Extra" in error.msg or not text[: error.pos].strip()
        ),
        "Write true, false and null so, in lower case.": re.match(r"True|False|None", rest),
        "Add the comma or the closing bracket that is missing before it.": "','" in error.msg,
        'Write "name": value, with names and text in double quotes and one comma between items.': True,
    }
    slip = slip_in(line) or slip_in(rest[:1]) or (slip_in(fence[0]) if fence else "")
    return slip or next(fix for fix, applies in fixes.items() if applies)


def without_comments(text: str) -> str:
    return _blanked(_COMMENT, text)


def without_trailing_commas(text: str) -> str:
    """Of a text that has no comments."""
    return _blanked(_TRAILING_COMMA, text)


def comments_in(text: str) -> list[str]:
    return [found[0] for found in _COMMENT.finditer(text) if not found[1]]


def _blanked(extra: re.Pattern[str], text: str) -> str:
    return extra.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)


def with_value(text: str, path: Sequence[str], value: Any) -> str:
    """Sets one value in `text`, a valid object, and leaves every other character where it is."""
    uncommented = without_comments(text)
    plain = without_trailing_commas(uncommented)
    step = found[0] if (found := _INDENT.search(plain)) else "  "
    start, depth = plain.index("{"), 0
    while True:
        members, close = _members(plain, start)
        name, depth = path[depth], depth + 1
        if name not in members or depth == len(path) or plain[members[name][0]] != "{":
            break
        start = members[name][0]
    for outer in reversed(path[depth:]):
        value = {outer: value}
    margin = "\n" + step * depth
    spelt = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", margin)
    if name in members:
        start, end = members[name]
        comments = "".join(margin + step + comment for comment in comments_in(text[start:end]))
        return text[:start] + spelt[0] + comments + spelt[1:] + text[end:]
    last = len(uncommented[:close].rstrip())
    comma = "" if uncommented[last - 1] in "{," else ","
    remarks = text[last:close].rstrip()
    member = f"{margin}{json.dumps(name)}: {spelt}{margin.removesuffix(step)}"
    return text[:last] + comma + remarks + member + text[close:]


def _members(plain: str, start: int) -> tuple[dict[str, tuple[int, int]], int]:
    """Where each value of the object at `start` lies, and where the object closes."""
    decode = json.JSONDecoder().raw_decode
    members = {}
    position = _skip(plain, start + 1)
    while plain[position] != "}":
        name, position = decode(plain, position)
        begin = _skip(plain, position)
        members[name] = (begin, decode(plain, begin)[1])
        position = _skip(plain, members[name][1])
    return members, position


def _skip(plain: str, position: int) -> int:
    gap = _GAP.match(plain, position)
    return gap.end() if gap else position
