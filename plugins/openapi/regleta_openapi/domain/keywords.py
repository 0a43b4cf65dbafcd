"""The keywords of one schema that hold no other schema, as valid JSON Schema 2020-12."""

import re
from typing import Any

Schema = dict[str, Any]

_TYPES = ("null", "boolean", "object", "array", "number", "string", "integer")
_NUMBER = (int, float)
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("title", "description", "format", "contentEncoding", "contentMediaType"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBER),
    **dict.fromkeys((*_COUNTS, "minContains", "maxContains"), (int,)),
    **dict.fromkeys(("uniqueItems", "deprecated"), (bool,)),
    **dict.fromkeys(("enum", "examples"), (list,)),
    "dependentRequired": (dict,),
}


def plain_keywords(source: Schema) -> Schema:
    """A keyword that is unknown, or has the wrong kind of value, is left out: clients refuse such tools."""
    schema = {
        key: value
        for key, value in source.items()
        if key in ("const", "default") or type(value) in _KINDS.get(key, ())
    }
    for key in (*_COUNTS, "multipleOf"):
        if key in schema and (schema[key] < 0 or (key == "multipleOf" and not schema[key])):
            del schema[key]
    declared = source.get("type")
    if types := [name for name in _TYPES if name in (declared if isinstance(declared, list) else [declared])]:
        schema["type"] = types if len(types) > 1 else types[0]
    if declared == "string" and "enum" in schema:
        # YAML reads an unquoted 200 as a number, which no string would equal.
        schema["enum"] = [str(each) if type(each) in _NUMBER else each for each in schema["enum"]]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if source.get(exclusive) is True and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if "example" in source:
        schema.setdefault("examples", [source["example"]])
    if is_pattern(source.get("pattern")):
        schema["pattern"] = source["pattern"]
    return schema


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
