"""Short answers to wrong arguments, where an `MCPServer` would say too much or nothing."""

import re
from collections.abc import Collection

from regleta.calls import Result
from regleta.errors import CallFailed, nearest, quoted

_HEADING = re.compile(r"Error executing tool .+?: \d+ validation errors? for \S+Arguments\n")
_PROBLEM = re.compile(r"^(\S.*)\n  (.*?) \[type=", re.MULTILINE)
_UNION_MEMBER = re.compile(r"\.(int|float|str|bool|(list|dict)\[.*\])$")
_MOST_CHECKED = 20


def refuse_misspelt(given: Collection[str], declared: Collection[str]) -> None:
    """The SDK drops an unknown argument, so a misspelt filter would give an unfiltered answer."""
    for name in [name for name in given if name not in declared][:_MOST_CHECKED]:
        if meant := nearest(name, (known for known in declared if known not in given)):
            raise CallFailed(f"Wrong arguments. There is no {quoted(name)}. Did you mean {meant!r}?")


def shorten_rejection(result: Result) -> None:
    """The SDK answers with pydantic's whole report: types, inputs and links."""
    for block in result["content"]:
        if heading := _HEADING.match(block.get("text", "")):
            found = _PROBLEM.findall(block["text"], heading.end())
            # A union fails once for each of its members; the last says enough.
            if problems := {_UNION_MEMBER.sub("", path): problem for path, problem in found}:
                block["text"] = "Wrong arguments. " + " ".join(f"{k}: {v}." for k, v in problems.items())
