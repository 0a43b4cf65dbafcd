"""The contract's rules for what a plugin declares: schemas, descriptions, annotations and names."""

import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from pydantic import BaseModel
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from regleta import naming
from regleta.catalogue import Entry, Section
from regleta.errors import reason
from regleta.mounts.listing import Definition, Kind


def settings_breaches(model: type[BaseModel]) -> Iterator[str]:
    try:
        problem = _schema_problem(model.model_json_schema())
    except Exception as error:
        problem = reason(error)
    if problem:
        yield (
            f"The settings have no valid JSON Schema ({problem}). "
            f"Give each field of {model.__name__} a type that a TOML file can hold."
        )


def definition_breaches(section: Section) -> Iterator[str]:
    for it in section.mount.listing.left_out:
        found = list(_schema_breaches(section.mount.listing.originals.get(it.name, {})))
        for breach in found or [f"is left out. {it.reason}"]:
            yield f"The {it.kind} {it.name!r} {breach}"
    for kind, entries in section.entries.items():
        for entry in entries:
            yield from (f"The {kind.noun} {entry.own_name!r} {breach}" for breach in _breaches(entry))


def _breaches(entry: Entry) -> Iterator[str]:
    if not entry.definition.get("description", "").strip():
        yield "has no description. Give its function a docstring, or pass description=."
    if not entry.kind.is_uri and entry.name != entry.full_name:
        room = entry.section.max_name_length - len(naming.full_name(entry.mount, ""))
        yield (
            f"would be renamed {entry.name!r}. "
            f"Name it with at most {room} ASCII letters, digits, underscores and hyphens."
        )
    if entry.kind is not Kind.TOOL:
        return
    if not entry.definition.get("annotations", {}).keys() & {"readOnlyHint", "destructiveHint"}:
        yield (
            "has no annotations that say whether it changes anything. Pass "
            "annotations=ToolAnnotations(read_only_hint=True), or set destructive_hint if it writes."
        )
    yield from _schema_breaches(entry.section.mount.listing.originals.get(entry.own_name, entry.definition))


def _schema_breaches(tool: Definition) -> Iterator[str]:
    for side, source in (("input", "parameters"), ("output", "return type")):
        if problem := _schema_problem(tool.get(f"{side}Schema", {})):
            yield f"has an invalid {side} schema ({problem}). Mend the annotations of its {source}."


def _schema_problem(schema: dict[str, Any]) -> str | None:
    try:
        json.dumps(schema, allow_nan=False)
        validator_for(schema, Draft202012Validator).check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        return f"at {error.json_path}: {error.message}"
    except Unresolvable as error:
        return f"the reference {error.ref!r} leads to nothing in the schema"
    except ValueError as error:
        return reason(error)
    return None


def _follow_references(schema: Resource[Any], resolver: Any) -> None:
    if isinstance(schema.contents, dict) and "$ref" in schema.contents:
        resolver.lookup(schema.contents["$ref"])
    for part in schema.subresources():
        _follow_references(part, resolver.in_subresource(part))
