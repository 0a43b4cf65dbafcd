"""Repairs the tool schemas that a client or a model provider would refuse. Most need no such look."""

from typing import Any

from regleta.mounts.listing import Schema

_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")


def repair_schema(schema: Schema) -> Schema:
    """The same object if it is valid, else a valid copy. Raises `InvalidSchema` if that takes a guess."""
    if _is_plain(schema, levels=32):
        return schema
    from regleta.features.schema_repair.repair import repaired

    return repaired(schema)


def _is_plain(schema: Any, levels: int) -> bool:
    """Whether it has only the commonest keywords, each in its usual form."""
    if not (isinstance(schema, dict) and levels):
        return isinstance(schema, bool)
    return all(_is_plain_keyword(keyword, value, levels - 1) for keyword, value in schema.items())


def _is_plain_keyword(keyword: str, value: Any, levels: int) -> bool:
    match keyword, value:
        case "type", _:
            return value in _TYPES
        case ("title" | "description" | "format", str()) | ("enum", list()) | ("default" | "const", _):
            return True
        case "properties" | "$defs", dict():
            return all(_is_plain(member, levels) for member in value.values())
        case "items" | "additionalProperties", _:
            return _is_plain(value, levels)
        case "anyOf", list([_, *_]):
            return all(_is_plain(member, levels) for member in value)
        case "required", list():
            return all(isinstance(name, str) for name in value) and len(set(value)) == len(value)
        case "minimum" | "maximum", _:
            return type(value) is int
        case "minLength" | "maxLength" | "minItems" | "maxItems", _:
            return type(value) is int and value >= 0
        case "$ref", str():
            return value.startswith("#/$defs/") and value.count("/") == 2
    return False
