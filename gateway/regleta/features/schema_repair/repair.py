"""Checks a tool's JSON Schema by the rules of its draft, and repairs the faults whose meaning is plain.

jsonschema's own check takes over a millisecond for a typical tool, which is too slow for thousands.
"""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from regleta.errors import quoted
from regleta.mounts.listing import InvalidSchema, Schema

_LATEST = 2020
_DRAFT = re.compile(r"json-schema\.org/draft(?:-0([3467])|/(2019)-09)/schema")
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_ANCHOR = re.compile(r"[A-Za-z_][-A-Za-z0-9._]*$")
_ANCHOR_2019 = re.compile(r"[A-Za-z][-A-Za-z0-9.:_]*$")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_LONGEST_CHECKED_PATTERN = 2000
_LONGEST_TYPE_NAME = 40

_OTHER_TYPE_NAMES = {
    "string": "str text",
    "integer": "int int32 int64 long",
    "number": "float float32 float64 double decimal",
    "boolean": "bool",
    "object": "dict dictionary map",
    "array": "list tuple",
    "null": "none nonetype",
}
_TYPES = {name: meant for meant, others in _OTHER_TYPE_NAMES.items() for name in (meant, *others.split())}
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}

_ABSENT: Any = object()
"""What a rule gives for a keyword that says nothing, and is dropped."""


def repaired(schema: Schema) -> Schema:
    """The same object if it is valid, else a valid copy. Raises `InvalidSchema` if that takes a guess."""
    declared = _DRAFT.search(str(schema.get("$schema")))
    draft = int(declared[1] or declared[2]) if declared else _LATEST
    try:
        if draft < 6:
            if _valid_before_draft_6(schema, draft):
                return schema
            # Usually it mixes in later forms. Draft 7 has those, and means the same by the rest.
            schema, draft = schema | {"$schema": _DRAFT_7}, 7
        result: Schema = _Checker(schema, draft).schema(schema)
    except RecursionError:
        raise InvalidSchema("It nests too deeply.") from None
    return result


def _valid_before_draft_6(schema: Schema, draft: int) -> bool:
    from jsonschema import Draft3Validator, Draft4Validator  # Slow to import, and these drafts are rare.

    validator = Draft3Validator if draft == 3 else Draft4Validator
    return bool(validator(validator.META_SCHEMA).is_valid(schema))


class _Checker:
    """Each method is the rule for some keywords. It returns a valid value itself, or else its repair."""

    def __init__(self, root: Schema, draft: int) -> None:
        self._root = root
        self._draft = draft

    def schema(self, given: Any) -> Any:
        if not isinstance(given, dict):
            return given if isinstance(given, bool) else self.schema(_shorthand(given))
        node = self._without_older_forms(given)
        changes = {}
        for keyword, value in node.items():
            if (known := _KEYWORDS.get(keyword)) and known[1] <= self._draft <= known[2]:
                try:
                    checked = _ABSENT if value is None else known[0](self, value)
                except InvalidSchema as error:
                    error.path.insert(0, keyword)
                    raise
                if checked is not value:
                    changes[keyword] = checked
        return _changed(node, changes)

    def _without_older_forms(self, node: Schema) -> Schema:
        """The repairs that involve more than one keyword."""
        changes: Schema = {}
        for exclusive, inclusive in _BOUNDS.items():
            if isinstance(flag := node.get(exclusive), bool):
                moves = flag and inclusive in node
                changes |= {exclusive: node[inclusive], inclusive: _ABSENT} if moves else {exclusive: _ABSENT}
        if self._draft == _LATEST and isinstance(items := node.get("items"), list):
            if "prefixItems" in node:
                raise InvalidSchema("It has both prefixItems and a list of items.")
            rest = node.get("additionalItems", _ABSENT)
            changes |= {"prefixItems": items or _ABSENT, "items": rest, "additionalItems": _ABSENT}
        if self._draft >= 2019 and isinstance(uri := node.get("$id"), str) and uri.partition("#")[2]:
            base, _, fragment = uri.partition("#")
            changes["$id"] = base or _ABSENT
            if _ANCHOR.match(fragment):
                changes["$anchor"] = fragment
        if isinstance(properties := node.get("properties"), dict) and (
            marked := [
                n for n, it in properties.items() if isinstance(it, dict) and it.get("required") is True
            ]
        ):
            listed = node.get("required")
            if isinstance(listed, list | str | bool | None):
                names = [listed] if isinstance(listed, str) else listed if isinstance(listed, list) else []
                changes["required"] = names + marked
        return _changed(node, changes)

    def schemas(self, value: Any) -> Any:
        if isinstance(value, dict) and value:
            return [self.schema(value)]
        if not (isinstance(value, list) and value):
            raise InvalidSchema("It must be a list of at least one schema.")
        by_index = dict(enumerate(value))
        checked = self._each(by_index, _Checker.schema)
        return value if checked is by_index else list(checked.values())

    def items(self, value: Any) -> Any:
        if isinstance(value, list):
            return self.schemas(value) if value else _ABSENT
        return self.schema(value)

    def named_schemas(self, value: Any) -> Any:
        return self._each(value, _Checker.schema)

    def named_lists(self, value: Any) -> Any:
        return self._each(value, _Checker.names)

    def dependencies(self, value: Any) -> Any:
        return self._each(value, _Checker._dependency)

    def vocabulary(self, value: Any) -> Any:
        return self._each(value, _Checker.flag)

    def _dependency(self, value: Any) -> Any:
        return self.names(value) if isinstance(value, list | str) else self.schema(value)

    def _each(self, members: Any, rule: "_Rule") -> Any:
        if members == []:
            return {}  # PHP and Lua write an empty object so.
        if not isinstance(members, dict):
            raise InvalidSchema("It must be an object.")
        changes = {}
        for name, member in members.items():
            try:
                if (checked := rule(self, member)) is not member:
                    changes[name] = checked
            except InvalidSchema as error:
                error.path.insert(0, str(name))
                raise
        return _changed(members, changes)

    def types(self, value: Any) -> Any:
        if isinstance(value, str) and value in _OTHER_TYPE_NAMES:
            return value
        given = value.split("|") if isinstance(value, str) else value
        if not (isinstance(given, list) and given and all(isinstance(it, str | None) for it in given)):
            raise InvalidSchema("It must be the name of a type, or a list of them.")
        names = [str(name).strip().lower() for name in given]
        if "any" in names:
            return _ABSENT
        for name, written in zip(names, given, strict=True):
            if name not in _TYPES:
                shown = quoted(written) if len(written) <= _LONGEST_TYPE_NAME else "It"
                raise InvalidSchema(f"{shown} is not one of the types {', '.join(_OTHER_TYPE_NAMES)}.")
        meant = list(dict.fromkeys(_TYPES[name] for name in names))
        return value if meant == value else meant[0] if len(meant) == 1 else meant

    def required(self, value: Any) -> Any:
        # A property's own `required: true` has already joined its parent's list.
        return _ABSENT if isinstance(value, bool) else self.names(value)

    def names(self, value: Any) -> Any:
        if value == {}:
            return []
        names = [value] if isinstance(value, str) and value.lower() not in ("", "true", "false") else value
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise InvalidSchema("It must be a list of property names.")
        return names if len(set(names)) == len(names) else list(dict.fromkeys(names))

    def values(self, value: Any) -> Any:
        if not isinstance(value, list):
            raise InvalidSchema("It must be a list.")
        return value

    def examples(self, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    def number(self, value: Any) -> Any:
        number = _unquoted(value)
        if isinstance(number, bool) or not isinstance(number, int | float):
            raise InvalidSchema("It must be a number.")
        return _ABSENT if isinstance(number, float) and not math.isfinite(number) else number

    def divisor(self, value: Any) -> Any:
        if (number := self.number(value)) is not _ABSENT and number <= 0:
            raise InvalidSchema("It must be more than 0.")
        return number

    def count(self, value: Any) -> Any:
        if (number := self.number(value)) is not _ABSENT and (number < 0 or number % 1):
            raise InvalidSchema("It must be a whole number, 0 or more.")
        return number

    def flag(self, value: Any) -> Any:
        if not isinstance(flag := _unquoted(value), bool):
            raise InvalidSchema("It must be true or false.")
        return flag

    def text(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise InvalidSchema("It must be a string.")
        return value

    def prose(self, value: Any) -> Any:
        """It constrains nothing, so any value can stand as its text."""
        if isinstance(value, list) and all(isinstance(line, str) for line in value):
            return "\n".join(value)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def pattern(self, value: Any) -> Any:
        if len(self.text(value)) <= _LONGEST_CHECKED_PATTERN and _is_broken_pattern(value):
            raise InvalidSchema("It is not a regular expression.")
        return value

    def anchor(self, value: Any) -> Any:
        if not (_ANCHOR if self._draft == _LATEST else _ANCHOR_2019).match(self.text(value)):
            raise InvalidSchema("It must be a plain name.")
        return value

    def recursive_anchor(self, value: Any) -> Any:
        return self.anchor(value) if self._draft == _LATEST else self.flag(value)

    def reference(self, value: Any) -> Any:
        """A pointer into a tuple follows the tuple's repair."""
        if not self.text(value).startswith("#/") or self._draft != _LATEST or "tems" not in value:
            return value
        steps = value.split("/")
        node: Any = self._root
        with suppress(LookupError, TypeError, ValueError):
            for index, step in enumerate(steps[1:], 1):
                if isinstance(node, dict) and isinstance(node.get("items"), list):
                    steps[index] = {"items": "prefixItems", "additionalItems": "items"}.get(step, step)
                key = step.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        return value if (moved := "/".join(steps)) == value else moved


_Rule = Callable[[_Checker, Any], Any]

# The rule, the first and the last draft whose metaschema has it, and its keywords.
_RULES: list[tuple[_Rule, int, int, str]] = [
    (_Checker.schema, 6, _LATEST, "additionalProperties contains not propertyNames"),
    (_Checker.schema, 6, 2019, "additionalItems"),
    (_Checker.schema, 7, _LATEST, "if then else"),
    (_Checker.schema, 2019, _LATEST, "contentSchema unevaluatedItems unevaluatedProperties"),
    (_Checker.schemas, 6, _LATEST, "allOf anyOf oneOf"),
    (_Checker.schemas, _LATEST, _LATEST, "prefixItems"),
    (_Checker.items, 6, _LATEST, "items"),
    (_Checker.named_schemas, 6, _LATEST, "definitions patternProperties properties"),
    (_Checker.named_schemas, 2019, _LATEST, "$defs dependentSchemas"),
    (_Checker.named_lists, 2019, _LATEST, "dependentRequired"),
    (_Checker.dependencies, 6, _LATEST, "dependencies"),
    (_Checker.vocabulary, 2019, _LATEST, "$vocabulary"),
    (_Checker.types, 6, _LATEST, "type"),
    (_Checker.required, 6, _LATEST, "required"),
    (_Checker.values, 6, _LATEST, "enum"),
    (_Checker.examples, 6, _LATEST, "examples"),
    (_Checker.number, 6, _LATEST, "minimum maximum exclusiveMinimum exclusiveMaximum"),
    (_Checker.divisor, 6, _LATEST, "multipleOf"),
    (_Checker.count, 6, _LATEST, "minItems maxItems minLength maxLength minProperties maxProperties"),
    (_Checker.count, 2019, _LATEST, "minContains maxContains"),
    (_Checker.flag, 6, _LATEST, "uniqueItems"),
    (_Checker.flag, 7, _LATEST, "readOnly"),
    (_Checker.flag, 2019, _LATEST, "deprecated writeOnly"),
    (_Checker.text, 6, _LATEST, "$id $schema format"),
    (_Checker.text, 7, _LATEST, "contentEncoding contentMediaType"),
    (_Checker.text, 2019, _LATEST, "$recursiveRef"),
    (_Checker.text, _LATEST, _LATEST, "$dynamicRef"),
    (_Checker.prose, 6, _LATEST, "description title"),
    (_Checker.prose, 7, _LATEST, "$comment"),
    (_Checker.pattern, 6, _LATEST, "pattern"),
    (_Checker.anchor, 2019, _LATEST, "$anchor"),
    (_Checker.anchor, _LATEST, _LATEST, "$dynamicAnchor"),
    (_Checker.recursive_anchor, 2019, _LATEST, "$recursiveAnchor"),
    (_Checker.reference, 6, _LATEST, "$ref"),
    (_Checker.text, 6, _LATEST, "x-mcp-header"),
]
_KEYWORDS = {name: (rule, first, last) for rule, first, last, names in _RULES for name in names.split()}


def _changed(node: dict[Any, Any], changes: dict[Any, Any]) -> dict[Any, Any]:
    return (
        {key: value for key, value in (node | changes).items() if value is not _ABSENT} if changes else node
    )


def _shorthand(value: Any) -> Schema:
    """The schema that something else in a schema's place stands for."""
    if value is None or value == []:
        return {}
    if isinstance(value, str) and value.lower() in (*_TYPES, "any"):
        return {"type": value}
    raise InvalidSchema('It must be a schema, such as {"type": "string"}.')


def _unquoted(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value.lower())
    return value


def _is_broken_pattern(pattern: str) -> bool:
    """Dialects differ, so only what none of them reads counts: an open bracket, or a leading `*`."""
    bare = _ESCAPE_OR_CLASS.sub("_", pattern)
    if bare.count("(") == bare.count(")") and "[" not in bare and not bare.startswith(("*", "+", "?")):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return True
    return False
