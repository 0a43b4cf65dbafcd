"""OpenAI's rules for function tools, checked without the help of the code that exports them."""

import re
from collections import Counter

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
# Value constraints are left out: some models refuse them.
_KEYWORDS = {"type", "description", "title", "enum", "const", "anyOf", "$ref", "$defs"}
_KEYWORDS_OF_TYPE = {"object": {"properties", "required", "additionalProperties"}, "array": {"items"}}
_MOST = {"properties": 5_000, "enum values": 1_000, "characters of names and values": 120_000}
_MOST_LEVELS = 10
_LONG_ENUM, _MOST_CHARACTERS_IN_LONG_ENUM = 250, 15_000

_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD_UNNAMED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")


def problems(tool_definition):
    """Why the API would refuse a tool, in the shape of Responses or of Chat Completions."""
    function = tool_definition.get("function", tool_definition)
    root, name = function.get("parameters"), function.get("name")
    found = []
    if tool_definition.get("type") != "function":
        found.append("the tool's type is not function")
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        found.append(f"bad name {name!r}")
    if not isinstance(function.get("description", ""), str):
        found.append("the description is not text")
    if not isinstance(function.get("strict"), bool):
        found.append("strict is not stated")
    if not isinstance(root, dict) or root.get("type") != "object" or "anyOf" in root:
        return [*found, "the root is not a plain object"]
    if "properties" not in root:
        found.append("the root has no properties")
    schemas = list(_walk(root, "#"))
    for where, schema in schemas:
        if "array" in _types(schema) and "items" not in schema:
            found.append(f"{where}: an array without items")
        if function.get("strict"):
            found += [f"{where}: {fault}" for fault in _faults(schema, root)]
    if function.get("strict"):
        found += _excesses(root, [schema for _, schema in schemas if isinstance(schema, dict)])
    return found


def _walk(schema, where):
    yield where, schema
    if not isinstance(schema, dict):
        return
    for keyword, value in schema.items():
        if keyword in _HOLD_NAMED and isinstance(value, dict):
            for name, inner in value.items():
                yield from _walk(inner, f"{where}/{keyword}/{name}")
        elif keyword in _HOLD_UNNAMED and isinstance(value, list):
            for index, inner in enumerate(value):
                yield from _walk(inner, f"{where}/{keyword}/{index}")
        elif keyword in _HOLD_UNNAMED and isinstance(value, dict):
            yield from _walk(value, f"{where}/{keyword}")


def _types(schema):
    stated = schema.get("type", []) if isinstance(schema, dict) else []
    return stated if isinstance(stated, list) else [stated]


def _faults(schema, root):
    if not isinstance(schema, dict):
        yield "not a schema"
        return
    types = _types(schema)
    allowed = _KEYWORDS.union(*(_KEYWORDS_OF_TYPE.get(str(each), ()) for each in types))
    yield from (f"{keyword} is refused" for keyword in schema if keyword not in allowed)
    yield from (f"unknown type {each!r}" for each in types if each not in _TYPES)
    if not (types or "anyOf" in schema or "$ref" in schema):
        yield "no type"
    for keyword in ("enum", "anyOf"):
        if keyword in schema and not (isinstance(schema[keyword], list) and schema[keyword]):
            yield f"{keyword} lists nothing"
    if "$ref" in schema and len(schema) > 1:
        yield "$ref has siblings"
    if "$ref" in schema and _target(schema["$ref"], root) is None:
        yield "$ref leads nowhere"
    if "items" in schema and not isinstance(schema["items"], dict):
        yield "items is not one schema"
    if "object" in types:
        if schema.get("additionalProperties") is not False:
            yield "an open object"
        if not isinstance(schema.get("properties"), dict):
            yield "an object without properties"
        elif sorted(schema.get("required", [])) != sorted(schema["properties"]):
            yield "required does not list exactly the properties"


def _target(reference, root):
    if reference == "#":
        return root
    name = re.fullmatch(r"#/\$defs/([^/]+)", str(reference))
    return name and root.get("$defs", {}).get(name[1].replace("~1", "/").replace("~0", "~"))


def _excesses(root, schemas):
    totals = Counter()
    for schema in schemas:
        properties, enum = schema.get("properties", {}), schema.get("enum", [])
        texts = [*properties, *schema.get("$defs", {}), *enum, schema.get("const", "")]
        totals["properties"] += len(properties)
        totals["enum values"] += len(enum)
        totals["characters of names and values"] += sum(len(str(text)) for text in texts)
        if len(enum) > _LONG_ENUM and sum(len(str(each)) for each in enum) > _MOST_CHARACTERS_IN_LONG_ENUM:
            yield "too many characters in one enum"
    yield from (f"too many {what}" for what, most in _MOST.items() if totals[what] > most)
    if max(map(_levels, [root, *root.get("$defs", {}).values()])) > _MOST_LEVELS:
        yield "too many levels"


def _levels(schema):
    """Objects and arrays as written. A reference is not followed, since recursion is allowed."""
    if not isinstance(schema, dict):
        return 0
    inner = [*schema.get("properties", {}).values(), schema.get("items")]
    own = 1 + max(map(_levels, inner)) if "properties" in schema or "items" in schema else 0
    return max([own, *map(_levels, schema.get("anyOf", []))])
