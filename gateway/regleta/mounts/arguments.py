"""Short answers to wrong arguments, where an `MCPServer` would say too much or nothing."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from regleta.calls import Result
from regleta.errors import CallFailed, nearest, quoted

_HEADING = re.compile(r"Error executing tool .+?: \d+ validation errors? for \S+Arguments\n")
_PROBLEM = re.compile(r"^(\S.*)\n  (.*?) \[type=", re.MULTILINE)
_UNION_MEMBER = re.compile(r"\.(int|float|str|bool|(list|dict)\[.*\])$")
_MOST_NAMED = 10
_MOST_LISTED = 40
# With one of these, `properties` is not the whole of what a schema takes.
_DECLARED_ELSEWHERE = frozenset({"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"})


def refuse_undeclared(given: Collection[str], schema: Mapping[str, Any]) -> None:
    """The SDK drops an unknown argument, so a filter or a `dry_run` would go unheeded."""
    declared = schema.get("properties", ())
    unknown = [name for name in given if name not in declared]
    if not unknown or _invites_more(schema):
        return
    if patterns := schema.get("patternProperties"):
        unknown = [name for name in unknown if not any(re.search(it, name) for it in patterns)]
        if not unknown:
            return
    named = unknown[:_MOST_NAMED]
    message = f"Wrong arguments, so the call has not run. There is no {', '.join(map(quoted, named))}."
    unused = [name for name in declared if name not in given]
    if meant := next(filter(None, (nearest(name, unused) for name in named)), None):
        raise CallFailed(f"{message} Did you mean {meant!r}?")
    listed = ", ".join(list(declared)[:_MOST_LISTED]) + (" and more" if len(declared) > _MOST_LISTED else "")
    raise CallFailed(f"{message} The tool takes {listed or 'no arguments'}.")


def _invites_more(schema: Mapping[str, Any]) -> bool:
    others = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
    if schema.get("additionalProperties") is False:
        return False
    free_form = "properties" not in schema and "patternProperties" not in schema
    return others not in (None, False) or free_form or not _DECLARED_ELSEWHERE.isdisjoint(schema)


def shorten_rejection(result: Result) -> None:
    """The SDK answers with pydantic's whole report: types, inputs and links."""
    for block in result["content"]:
        if heading := _HEADING.match(block.get("text", "")):
            found = _PROBLEM.findall(block["text"], heading.end())
            # A union fails once for each of its members; the last says enough.
            if problems := {_UNION_MEMBER.sub("", path): problem for path, problem in found}:
                block["text"] = "Wrong arguments. " + " ".join(f"{k}: {v}." for k, v in problems.items())
