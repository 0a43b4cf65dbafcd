"""Writes forms as a strict schema, and checks it against OpenAI's limits."""

from collections import Counter
from collections.abc import Iterator

from regleta.openai.forms import (
    Array,
    Choice,
    Encoded,
    Form,
    NotStrict,
    Record,
    Scalar,
    Schema,
    choices_in,
    joined,
)

_MAX_LEVELS = 10
_MAX_PROPERTIES = 5000
_MAX_ENUM_VALUES = 1000
_MAX_CHARACTERS = 120_000
_LONG_ENUM, _LONG_ENUM_CHARACTERS = 250, 15_000

# A shorter enum is repeated, because a model reads it best in its place.
_SHARED_ENUM = 20


class Writer:
    def __init__(self, root: Record) -> None:
        self._root = root
        self._uses = _count_uses(root)
        self._references: dict[Form, str] = {root: "#"}
        self._definitions: dict[str, Schema] = {}
        self._heights: dict[Form, int] = {}

    def write(self, description: str) -> Schema:
        schema = _described(self._body(self._root), description)
        if self._definitions:
            schema["$defs"] = self._definitions
        _check_limits(schema)
        return schema

    def _choice(self, choice: Choice, *, optional: bool = False) -> Schema:
        forms = {
            f: said for f, said in choice.forms.items() if not (isinstance(f, Scalar) and f.type == "null")
        }
        nullable = optional or choice.takes_null
        if not forms:
            return _described({"type": "null"}, choice.description)
        description = choice.description
        if len(forms) == 1:
            [(form, said)] = forms.items()
            branches, description = [self._form(form)], joined([description, said])
        else:
            branches = [_described(self._form(form), said) for form, said in forms.items()]
        if len(branches) == 1 and not nullable:
            return _described(branches[0], description)
        if len(branches) == 1 and (only := branches[0]).get("type") not in (None, "object", "array"):
            listed = {"enum": [*only["enum"], None]} if "enum" in only else {}
            return _described({"type": [only["type"], "null"]} | listed, description)
        return _described({"anyOf": branches + ([{"type": "null"}] if nullable else [])}, description)

    def _form(self, form: Form) -> Schema:
        if form not in self._references:
            if self._uses[form] == 1 or not _worth_sharing(form):
                return self._body(form)
            name = f"shape{len(self._references)}"
            self._references[form] = f"#/$defs/{name}"
            self._definitions[name] = self._body(form)
        return {"$ref": self._references[form]}

    def _body(self, form: Form) -> Schema:
        if isinstance(form, Encoded):
            return {"type": "string"}
        if isinstance(form, Scalar):
            return {"type": form.type} | ({} if form.values is None else {"enum": list(form.values)})
        if isinstance(form, Array):
            body: Schema = {"type": "array", "items": self._choice(form.items)}
        else:
            fields = {
                name: self._choice(c, optional=name not in form.required) for name, c in form.fields.items()
            }
            body = {
                "type": "object",
                "properties": fields,
                "required": list(fields),
                "additionalProperties": False,
            }
        # A shared form is read once, but may be used again at a deeper level.
        inner = (self._heights.get(child, 0) for choice in choices_in(form) for child in choice.forms)
        self._heights[form] = 1 + max(inner, default=0)
        check_level(self._heights[form])
        return body


def _described(schema: Schema, description: str) -> Schema:
    if not description:
        return schema
    # A reference may have nothing beside it.
    return ({"anyOf": [schema]} if "$ref" in schema else schema) | {"description": description}


def _worth_sharing(form: Form) -> bool:
    if isinstance(form, Array):
        return any(isinstance(item, Array | Record) for item in form.items.forms)
    return isinstance(form, Record) or (isinstance(form, Scalar) and len(form.values or ()) > _SHARED_ENUM)


def _count_uses(root: Record) -> Counter[Form]:
    uses = Counter[Form]([root])
    pending: list[Form] = [root]
    while pending:
        for choice in choices_in(pending.pop()):
            pending += (form for form in choice.forms if form not in uses)
            uses.update(choice.forms.keys())
    return uses


def check_level(level: int) -> None:
    """OpenAI does not say whether an array is a level, so here it is one."""
    _check(level, _MAX_LEVELS, "levels of nesting")


def _check_limits(strict: Schema) -> None:
    nodes = list(_nodes(strict))
    names = [name for node in nodes for name in node.get("properties", ())]
    enums = [[str(value) for value in node["enum"]] for node in nodes if "enum" in node]
    if any(mark in name for name in names for mark in '"\n\r'):
        raise NotStrict("one of its property names has a double quote or a line break")
    _check(len(names), _MAX_PROPERTIES, "properties")
    _check(sum(map(len, enums)), _MAX_ENUM_VALUES, "enum values")
    words = [*names, *strict.get("$defs", ()), *(value for enum in enums for value in enum)]
    _check(sum(map(len, words)), _MAX_CHARACTERS, "characters of names and enum values")
    for enum in enums:
        if any(mark in value for value in enum for mark in '"\n\r'):
            raise NotStrict("one of its enum or const values has a double quote or a line break")
        if len(enum) > _LONG_ENUM:
            _check(
                sum(map(len, enum)),
                _LONG_ENUM_CHARACTERS,
                f"characters in an enum of over {_LONG_ENUM} values",
            )


def _check(count: int, most: int, what: str) -> None:
    if count > most:
        raise NotStrict(f"it has more than {most:,} {what}")


def _nodes(node: Schema) -> Iterator[Schema]:
    yield node
    inner = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    for child in inner + ([node["items"]] if "items" in node else []):
        yield from _nodes(child)
