"""Takes fixed arguments out of a tool's input schema, wherever it declares them."""

from collections.abc import Collection
from copy import deepcopy
from itertools import count
from typing import Any

from regleta.mounts.listing import Schema
from regleta.pipeline.access import pointed_to, pointer_steps

_DEFINITIONS = ("$defs", "definitions")
_DEPENDENCIES = ("dependentRequired", "dependentSchemas", "dependencies")
# Not `if` or `not`: without their argument, these would say something else.
_SAME_OBJECT = ("allOf", "anyOf", "oneOf", "then", "else")
_NAMED = ("$id", "$anchor", "$dynamicAnchor")


def without_arguments(schema: Schema, names: Collection[str]) -> Schema:
    """A copy. A definition that also describes a nested object stays whole for that object."""
    shown = deepcopy(schema)
    for keyword in _DEFINITIONS:
        # Those that are still pointed to come back below. One with a name may be referred to by that.
        if kept := {key: it for key, it in shown.pop(keyword, {}).items() if _has_a_name(it)}:
            shown[keyword] = kept
    numbers = (n for n in count(1) if f"Part{n}" not in schema.get("$defs", ()))

    def define(copy: object) -> str:
        shown.setdefault("$defs", {})[key := f"Part{next(numbers)}"] = copy
        return f"#/$defs/{key}"

    parts, copies = [shown], dict[str, str]()
    for part in parts:
        if isinstance(target := pointed_to(schema, ref := part.get("$ref", "")), dict):
            if ref not in copies:
                parts.append({key: deepcopy(it) for key, it in target.items() if key not in _NAMED})
                copies[ref] = define(parts[-1])
            part["$ref"] = copies[ref]
        parts += _branches(part)
        _remove(part, names)

    nodes: list[Any] = [shown]
    for node in nodes:
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, dict):
            nodes += node.values()
            ref = node.get("$ref")
            if pointed_to(shown, ref) is None and (target := pointed_to(schema, ref)) is not None:
                nodes.append(copy := deepcopy(target))
                match pointer_steps(node["$ref"]):
                    case ["$defs" | "definitions" as keyword, key]:
                        shown.setdefault(keyword, {})[key] = copy
                    case _:  # Such as a pointer to the argument that has gone.
                        node["$ref"] = copies.get(f"moved {ref}") or define(copy)
                        copies[f"moved {ref}"] = node["$ref"]
    return shown


def _remove(part: Schema, names: Collection[str]) -> None:
    for name in names:
        for keyword in ("properties", *_DEPENDENCIES):
            part.get(keyword, {}).pop(name, None)
    others = (it for keyword in _DEPENDENCIES for it in part.get(keyword, {}).values())
    for required in (part.get("required"), *others):
        if isinstance(required, list):
            required[:] = [name for name in required if name not in names]
    # A fixed argument may be all that told the choices apart.
    if "oneOf" in part and "anyOf" not in part:
        part["anyOf"] = part.pop("oneOf")


def _branches(part: Schema) -> list[Schema]:
    found = [part.get(keyword) for keyword in _SAME_OBJECT]
    found += part.get("dependentSchemas", {}).values()
    return [it for one in found for it in (one if isinstance(one, list) else [one]) if isinstance(it, dict)]


def _has_a_name(definition: object) -> bool:
    return isinstance(definition, dict) and any(key in definition for key in _NAMED)
