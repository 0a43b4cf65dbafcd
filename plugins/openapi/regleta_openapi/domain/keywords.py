"""The keywords of one schema that hold no other schema, as valid JSON Schema 2020-12."""

import json
import re
import reprlib
from typing import Any

Schema = dict[str, Any]

_TYPES = ("null", "boolean", "object", "array", "number", "string", "integer")
_NUMBER = (int, float)
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("title", "description", "format", "contentEncoding", "contentMediaType"), (str,)),
    **dict.fromkeys((*_EXCLUSIVE, *_EXCLUSIVE.values(), "multipleOf"), _NUMBER),
    **dict.fromkeys((*_COUNTS, "minContains", "maxContains"), (int,)),
    **dict.fromkeys(("uniqueItems", "deprecated"), (bool,)),
    **dict.fromkeys(("enum", "examples"), (list,)),
    "dependentRequired": (dict,),
}


def plain_keywords(source: Schema, dropped: list[str]) -> Schema:
    """A keyword that is unknown, or has the wrong kind of value, is left out: clients refuse such tools.

    `dropped` gains each numeric constraint that is.
    """
    schema = {}
    for key, value in source.items():
        kinds = _KINDS.get(key, ())
        if kinds and type(value) not in kinds:
            value = _unquoted(value)
        if key in ("const", "default") or (type(value) in kinds and _is_in_range(key, value)):
            schema[key] = value
        # In OpenAPI 3.0 an exclusive bound is a flag.
        elif int in kinds and not (key in _EXCLUSIVE.values() and isinstance(value, bool)):
            dropped.append(f"{key}: {reprlib.repr(source[key])}")
    declared = source.get("type")
    if types := [name for name in _TYPES if name in (declared if isinstance(declared, list) else [declared])]:
        schema["type"] = types if len(types) > 1 else types[0]
    if "enum" in schema:
        schema["enum"] = [_of_type(each, types) for each in schema["enum"]]
    for key in schema.keys() & {"const", "default"}:
        schema[key] = _of_type(schema[key], types)
    for bound, exclusive in _EXCLUSIVE.items():
        if is_true(source.get(exclusive)) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if "example" in source:
        schema.setdefault("examples", [source["example"]])
    if is_pattern(source.get("pattern")):
        schema["pattern"] = source["pattern"]
    return schema


def add_note(schema: Schema, note: str) -> Schema:
    schema["description"] = f"{schema.get('description', '')} {note}".strip()
    return schema


def is_true(flag: Any) -> bool:
    return flag is True or flag == "true"


def _is_in_range(key: str, value: Any) -> bool:
    return bool(value > 0 if key == "multipleOf" else key not in _COUNTS or value >= 0)


def _unquoted(value: Any) -> Any:
    """Real specs have "1000" and 1000.0 where they mean 1000."""
    if isinstance(value, str) and _LITERAL.fullmatch(value):
        value = json.loads(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _of_type(value: Any, types: list[str]) -> Any:
    """No argument could equal a 200 that is declared a string, or a "200" that is declared a number."""
    is_text, is_literal = "string" in types, not {"integer", "number", "boolean"}.isdisjoint(types)
    if is_text and not is_literal and isinstance(value, int | float):
        return json.dumps(value)
    return _unquoted(value) if is_literal and not is_text and isinstance(value, str) else value


def is_pattern(text: Any) -> bool:
    try:
        re.compile(text)
    except (re.error, TypeError, OverflowError):
        return False
    return True


def or_null(schema: Schema) -> Schema:
    """What OpenAPI 3.0's `nullable` means."""
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const"}:
        return {"anyOf": [schema, {"type": "null"}]}
    if types := schema.get("type"):
        schema["type"] = list(dict.fromkeys([*([types] if isinstance(types, str) else types), "null"]))
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema
