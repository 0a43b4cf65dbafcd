"""An operation's parameters and body, gathered into the arguments of one tool."""

from collections.abc import Collection, Iterable
from typing import Any

from regleta_openapi.domain.addresses import PLACEHOLDER
from regleta_openapi.domain.errors import SpecError
from regleta_openapi.domain.headers import HEADER_NAME, header_key, is_reserved
from regleta_openapi.domain.keywords import Schema, add_note, is_true
from regleta_openapi.domain.names import Names
from regleta_openapi.domain.operations import Parameter
from regleta_openapi.domain.references import Node
from regleta_openapi.domain.schemas import Schemas

_FORM_STYLES = ("form", "spaceDelimited", "pipeDelimited", "deepObject")
# In the order in which they get a name that several want.
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": _FORM_STYLES,
    "header": ("simple",),
    "cookie": ("form",),
}

Supplied = Collection[tuple[str, str]]
"""The place and name of each value that the settings give."""


class Inputs:
    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas
        self.needs: set[str] = set()
        self._names = Names()
        self._properties: dict[str, Schema] = {}
        self._required: list[str] = []

    def add(self, name: str, place: str, schema: Schema, *, required: bool) -> str:
        """Returns the name of the new argument."""
        argument = self._names.take(name, f"{place}_{name}")
        if argument != name and place != "request":
            # `date<` and `date>` are cleaned to the same name, and a Japanese one to nothing.
            kind = "field" if place == "body" else "parameter"
            add_note(schema, f"The {place} {kind} `{name}`.")
        self._properties[argument] = schema
        if required:
            self._required.append(argument)
        return argument

    def input_schema(self) -> Schema:
        schema = {"type": "object", "properties": self._properties, "additionalProperties": False}
        extras = {"required": self._required, "$defs": self.schemas.definitions(self.needs)}
        return schema | {key: value for key, value in extras.items() if value}


def add_parameters(
    inputs: Inputs, path: str, declared: Iterable[Node], supplied: Supplied
) -> dict[str, Parameter]:
    """Of two declarations the later counts."""
    placeholders = PLACEHOLDER.findall(path)
    found = {
        ("path", name): Node({"name": name, "in": "path", "schema": {"type": "string"}}, "")
        for name in placeholders
    }
    for node in map(inputs.schemas.references.follow, declared):
        place, name = node.value["in"], str(node.value["name"])
        if place not in _STYLES:
            raise SpecError(f"The parameter {name!r} is in {place!r}, which OpenAPI 3 does not have.")
        if name in placeholders if place == "path" else _is_offered(place, name, supplied):
            found[place, name.lower() if place == "header" else name] = node
    ordered = [node for wanted in _STYLES for (place, _), node in found.items() if place == wanted]
    return dict(_add_parameter(inputs, node) for node in ordered)


def _is_offered(place: str, name: str, supplied: Supplied) -> bool:
    if place == "query":
        return (place, name) not in supplied
    if not HEADER_NAME.fullmatch(name):
        raise SpecError(f"{name!r} cannot be the name of a {place}.")
    headers = {header_key(each) for where, each in supplied if where == "header"}
    if place == "header":
        return header_key(name) not in headers and not is_reserved(name)
    return "cookie" not in headers and (place, name) not in supplied


def _add_parameter(inputs: Inputs, node: Node) -> tuple[str, Parameter]:
    source: dict[str, Any] = node.value
    name, place = str(source["name"]), source["in"]
    media_type, holder = next(iter((source.get("content") or {None: source}).items()))
    parameter = Parameter.described(name, place, source, media_type=media_type)
    if parameter.style not in _STYLES[place]:
        raise SpecError(f"The {place} parameter {name!r} cannot have the style {parameter.style!r}.")
    schema = inputs.schemas.inline(node.inner(holder.get("schema")), inputs.needs)
    if source.get("description"):
        schema["description"] = str(source["description"])
    if "example" in source:
        schema["examples"] = [source["example"]]
    required = place == "path" or is_true(source.get("required"))
    return inputs.add(name, place, schema, required=required), parameter
