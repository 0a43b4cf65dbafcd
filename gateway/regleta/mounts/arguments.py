"""Short answers to wrong arguments, where an `MCPServer` would say too much or nothing."""

import re
from collections.abc import Collection, Iterable, Mapping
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


def refuse_undeclared(given: Mapping[str, Any], schema: Mapping[str, Any]) -> None:
    """The SDK drops an unknown argument, so a filter or a `dry_run` would go unheeded."""
    _refuse_names(given, schema, "")
    # It drops a model's unknown fields too. A schema that says more is not the SDK's, and means what it says.
    if "$defs" in schema and "additionalProperties" not in schema:
        _check_members(given, schema, schema["$defs"], "")


def _check_members(value: object, schema: Mapping[str, Any], models: Mapping[str, Any], place: str) -> None:
    members: Iterable[tuple[object, object]] = ()
    if isinstance(value, Mapping):
        members, others = value.items(), schema.get("additionalProperties")
    elif isinstance(value, list):
        members, others = enumerate(value), schema.get("items")
    for name, member in members:
        if isinstance(member, dict | list) and (
            own := _resolved(schema.get("properties", {}).get(name, others), models)
        ):
            if isinstance(member, dict):
                _refuse_names(member, own, f"{place}{name}")
            _check_members(member, own, models, f"{place}{name}.")


def _resolved(schema: object, models: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The schema behind `Model` or `Model | None`. Other unions are left to the tool."""
    if isinstance(schema, dict) and "anyOf" in schema:
        choices = [choice for choice in schema["anyOf"] if choice != {"type": "null"}]
        schema = choices[0] if len(choices) == 1 else None
    if isinstance(schema, dict) and "$ref" in schema:
        schema = models.get(schema["$ref"].removeprefix("#/$defs/"))
    return schema if isinstance(schema, dict) else None


def _refuse_names(given: Collection[str], schema: Mapping[str, Any], place: str) -> None:
    declared = schema.get("properties", ())
    unknown = [name for name in given if name not in declared]
    if not unknown or _invites_more(schema):
        return
    if patterns := schema.get("patternProperties"):
        unknown = [name for name in unknown if not any(re.search(it, name) for it in patterns)]
        if not unknown:
            return
    named = unknown[:_MOST_NAMED]
    where = f" in {quoted(place)}" if place else ""
    message = f"Wrong arguments, so the call has not run. There is no {', '.join(map(quoted, named))}{where}."
    unused = [name for name in declared if name not in given]
    if meant := next(filter(None, (nearest(name, unused) for name in named)), None):
        raise CallFailed(f"{message} Did you mean {meant!r}?")
    listed = ", ".join(list(declared)[:_MOST_LISTED]) + (" and more" if len(declared) > _MOST_LISTED else "")
    raise CallFailed(f"{message} {'It' if place else 'The tool'} takes {listed or 'no arguments'}.")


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
