"""A plugin's settings schema as rows of a table."""

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]


def setting_rows(schema: Schema) -> Iterator[list[str]]:
    """Each setting's name, type, default and description."""
    definitions = schema.get("$defs", {})
    table = _resolved(schema, definitions)
    for name, field in table.get("properties", {}).items():
        if name in table.get("required", ()):
            default = "required"
        else:
            default = "" if field.get("default") is None else json.dumps(field["default"], ensure_ascii=False)
        yield [name, _type_of(field, definitions), default, field.get("description", "")]


def _resolved(field: Schema, definitions: Schema) -> Schema:
    found: Schema = definitions.get(field.get("$ref", "").rpartition("/")[2], field)
    return found


def _type_of(field: Schema, definitions: Schema) -> str:
    # Only one reference is followed, as a type may contain itself.
    if "$ref" in field:
        field, definitions = _resolved(field, definitions), {}
    if "enum" in field:
        return "|".join(map(str, field["enum"]))
    if choices := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_type_of(each, definitions) for each in choices if each.get("type") != "null")
    if isinstance(items := field.get("items"), dict) and items:
        return f"array of {_type_of(items, definitions)}"
    if field.get("writeOnly"):
        return "secret"
    return str(field.get("format") or field.get("type", "any"))
