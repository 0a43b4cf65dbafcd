"""Sets one value in a JSON text, and leaves every other character where it is."""

import json
import re
from collections.abc import Sequence
from typing import Any

from regleta.features.clients.importing import jsonc

_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)


def with_value(text: str, path: Sequence[str], value: Any) -> str:
    """`text` is a valid object, which may have comments and trailing commas."""
    uncommented = jsonc.without_comments(text)
    plain = jsonc.without_trailing_commas(uncommented)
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
        comments = "".join(margin + step + comment for comment in jsonc.comments_in(text[start:end]))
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
