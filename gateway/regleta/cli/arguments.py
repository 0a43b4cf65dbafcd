"""`KEY=VALUE` words as a tool's arguments. The tool's schema says which values are text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from regleta.errors import RegletaError, quoted, suggestion


def parse_arguments(words: Sequence[str], schema: Mapping[str, Any]) -> dict[str, Any]:
    from regleta.transports.messages import MAX_DEPTH, nests_too_deep

    properties = schema.get("properties", {})
    arguments = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise RegletaError(f"The argument {quoted(word)} is not of the form KEY=VALUE.")
        # Most servers would ignore a misspelt optional argument.
        if properties and key not in properties and not schema.get("additionalProperties"):
            hint = suggestion(key, properties) or f" It takes: {', '.join(properties)}."
            raise RegletaError(f"The tool has no argument {quoted(key)}.{hint}")
        arguments[key] = _value(text, _types(properties.get(key), schema.get("$defs", {})))
    if nests_too_deep({"params": {"arguments": arguments}}):
        raise RegletaError(f"The call nests deeper than {MAX_DEPTH} levels.")
    return arguments


def _value(text: str, types: set[str]) -> Any:
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    structured = (isinstance(value, dict) and "object" in types) or (
        isinstance(value, list) and "array" in types
    )
    return text if "string" in types and not structured else value


def _types(schema: Any, definitions: Mapping[str, Any]) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return _types(
            definitions.get(name), {key: value for key, value in definitions.items() if key != name}
        )
    declared = schema.get("type", [])
    types = {declared} if isinstance(declared, str) else set(declared)
    if any(isinstance(choice, str) for choice in schema.get("enum", ())):
        types.add("string")
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return types.union(*(_types(branch, definitions) for branch in branches))
