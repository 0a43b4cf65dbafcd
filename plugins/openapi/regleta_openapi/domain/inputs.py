"""An operation's parameters and body, gathered into the arguments of one tool."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

from regleta_openapi.domain.http import HEADER_NAME, PLACEHOLDER, SpecError, header_key, is_reserved
from regleta_openapi.domain.keywords import Schema, add_note, is_true
from regleta_openapi.domain.operations import FORM, JSON_PATCH, MULTIPART, Body, Parameter, base_type, is_json
from regleta_openapi.domain.references import Node
from regleta_openapi.domain.schemas import Names, Schemas, required_names

_FORM_STYLES = ("form", "spaceDelimited", "pipeDelimited", "deepObject")
# In the order in which they get a name that several want.
_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": _FORM_STYLES,
    "header": ("simple",),
    "cookie": ("form",),
}

Supplied = Collection[tuple[str, str]]
"""The location and name of each value that the settings give."""

_FILE_HINT = "A file: its text, or a URL such as data:image/png;name=a.png;base64,..."
# With any of these, a list of fields would not say all that the schema says.
_NOT_PLAIN = ("oneOf", "anyOf", "if", "additionalProperties", "patternProperties", "dependentSchemas")
_STYLE_KEYS = frozenset({"style", "explode", "allowReserved"})
_SAYS_NOTHING_OF_TYPE = frozenset(
    {"$ref", "allOf", "$anchor", "$comment", "title", "description", "deprecated", "example", "examples"}
    | {"writeOnly", "minLength", "maxLength"}
)


class Inputs:
    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas
        self.needs: set[str] = set()
        self._names = Names()
        self._properties: dict[str, Schema] = {}
        self._required: list[str] = []

    def add(self, name: str, location: str, schema: Schema, *, required: bool) -> str:
        """Returns the name of the new argument."""
        argument = self._names.take(name, f"{location}_{name}")
        if argument != name and location != "request":
            # `date<` and `date>` are cleaned to the same name, and a Japanese one to nothing.
            kind = "field" if location == "body" else "parameter"
            add_note(schema, f"The {location} {kind} `{name}`.")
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
        location, name = node.value["in"], str(node.value["name"])
        if location not in _STYLES:
            raise SpecError(f"The parameter {name!r} is in {location!r}, which OpenAPI 3 does not have.")
        if name in placeholders if location == "path" else _is_argument(location, name, supplied):
            found[location, name.lower() if location == "header" else name] = node
    ordered = [node for wanted in _STYLES for (location, _), node in found.items() if location == wanted]
    return dict(_add_parameter(inputs, node) for node in ordered)


def _is_argument(location: str, name: str, supplied: Supplied) -> bool:
    if location == "query":
        return (location, name) not in supplied
    if not HEADER_NAME.fullmatch(name):
        raise SpecError(f"{name!r} cannot be the name of a {location}.")
    headers = {header_key(each) for where, each in supplied if where == "header"}
    if location == "header":
        return header_key(name) not in headers and not is_reserved(name)
    return "cookie" not in headers and (location, name) not in supplied


def _add_parameter(inputs: Inputs, node: Node) -> tuple[str, Parameter]:
    source: dict[str, Any] = node.value
    name, location = str(source["name"]), source["in"]
    media_type, holder = next(iter((source.get("content") or {None: source}).items()))
    parameter = Parameter.described(name, location, source, media_type=media_type)
    if parameter.style not in _STYLES[location]:
        raise SpecError(f"The {location} parameter {name!r} cannot have the style {parameter.style!r}.")
    schema = inputs.schemas.inline(node.inner(holder.get("schema")), inputs.needs)
    if source.get("description"):
        schema["description"] = str(source["description"])
    if "example" in source:
        schema["examples"] = [source["example"]]
    required = location == "path" or is_true(source.get("required"))
    return inputs.add(name, location, schema, required=required), parameter


def add_body(inputs: Inputs, declared: Node) -> Body | None:
    """One argument for each field of a plain object, or else one for the whole body."""
    schemas = inputs.schemas
    request = schemas.references.follow(declared)
    if not request.value or not (content := request.value.get("content")):
        return None
    chosen = min(content, key=_preference)
    steps = None
    # A JSON Patch is a list of steps, so an object is meant for another type.
    if base_type(chosen) == JSON_PATCH and (others := [it for it in content if "merge-patch" in it]):
        steps = request.inner((content[chosen] or {}).get("schema"))
        chosen = min(others, key=lambda it: base_type(it) != "application/merge-patch+json")
    media = content[chosen] or {}
    node, required = request.inner(media.get("schema")), is_true(request.value.get("required"))
    media_type = _concrete(chosen, "*" in chosen and _is_file(schemas, node, depth=0))
    body = partial(Body, media_type, tuple(map(base_type, content)), required)
    if steps and any(it.value.get("type") == "array" for it in schemas.parts(steps)):
        either = {
            "anyOf": [schemas.inline(each, inputs.needs) for each in (node, steps)],
            "description": "An object of the fields to change, or a list of JSON Patch operations.",
        }
        return body({}, inputs.add("body", "request", either, required=required))

    fields: dict[str, Parameter] = {}
    if media_type in (FORM, MULTIPART):
        fields = _form_fields(schemas, node, media.get("encoding") or {}, files=media_type == MULTIPART)
    elif media_type.startswith("multipart/"):
        raise SpecError(f"Its body is {media_type}, and the only multipart body supported is form-data.")
    elif not is_json(media_type):
        text = {"type": "string", "description": f"The body, as {media_type}. {_FILE_HINT}"}
        return body(fields, inputs.add("body", "request", text, required=required))

    parts = [part.value for part in schemas.parts(node)]
    read_only = schemas.read_only(node)
    members = [(name, member) for name, member in schemas.properties(node) if name not in read_only]
    needed = {name for part in parts for name in required_names(part)} - read_only
    plain = not any(part.get(key, False) is not False for part in parts for key in _NOT_PLAIN)
    # An optional body's required fields are needed only together, which single arguments cannot say.
    if members and plain and needed <= (dict(members).keys() if required else set()):
        found = _field_schemas(inputs, members) | schemas.subtype_fields(node, inputs.needs)
        for name, field in fields.items():
            if field.is_file and name in found:
                add_note(found[name], _FILE_HINT)
        spread = {inputs.add(name, "body", it, required=name in needed): name for name, it in found.items()}
        return body(fields, spread=spread)

    schema = schemas.inline(node, inputs.needs)
    files = [f"{name}: {_FILE_HINT}" for name, field in fields.items() if field.is_file]
    if notes := [*filter(None, [request.value.get("description") or schema.get("description")]), *files]:
        schema["description"] = " ".join(map(str, notes))
    return body(fields, inputs.add("body", "request", schema, required=required))


def _preference(media_type: str) -> tuple[bool, ...]:
    kind = base_type(media_type)
    return kind != "application/json", not is_json(kind), kind != FORM, kind != MULTIPART


def _concrete(media_type: str, is_file: bool) -> str:
    kind = base_type(media_type)
    if "*" not in kind:
        # A JSON type's parameters may choose the API's version.
        return media_type if is_json(kind) else kind
    return (
        "application/json" if (kind == "*/*" and not is_file) or is_json(kind) else "application/octet-stream"
    )


def _field_schemas(inputs: Inputs, members: list[tuple[str, Node]]) -> dict[str, Schema]:
    found: dict[str, Schema] = {}
    for name, member in members:
        schema = inputs.schemas.convert(member, inputs.needs)
        found[name] = {"allOf": [found[name], schema]} if name in found else schema
    return found


def _form_fields(
    schemas: Schemas, node: Node, encodings: dict[str, Any], *, files: bool
) -> dict[str, Parameter]:
    choices = [
        part.inner(each)
        for part in schemas.parts(node)
        for each in (*part.value.get("oneOf", ()), *part.value.get("anyOf", ()))
    ]
    holders = [node, *choices, *(subtype for _, subtype in schemas.subtypes(node))]
    members = [member for holder in holders for member in schemas.properties(holder)]
    binary = {name for name, member in members if files and _is_file(schemas, member)}
    if files and schemas.version == "3.1":
        names = {name for name, _ in members}
        binary |= names - {name for name, member in members if not _is_untyped(schemas, member)}
    fields = {}
    for name in dict.fromkeys([*(name for name, _ in members), *encodings]):
        encoding = encodings.get(name) or {}
        # OpenAPI 3.0 has styles only in URL-encoded forms.
        is_styled = not _STYLE_KEYS.isdisjoint(encoding) and not (files and schemas.version == "3.0")
        media_type = "" if is_styled else encoding.get("contentType", "").partition(",")[0].strip()
        fields[name] = Parameter.described(
            name,
            "form",
            encoding,
            media_type=media_type if media_type and "*" not in media_type else None,
            is_file=name in binary,
            is_styled=is_styled,
        )
    return fields


def _is_untyped(schemas: Schemas, node: Node, *, or_list: bool = True) -> bool:
    """How OpenAPI 3.1 writes raw bytes, as JSON Schema has no type for them."""
    for part in schemas.parts(node):
        if or_list and part.value.get("type") == "array" and "items" in part.value:
            return _is_untyped(schemas, part.inner(part.value["items"]), or_list=False)
        if any(key not in _SAYS_NOTHING_OF_TYPE and not key.startswith("x-") for key in part.value):
            return False
    return True


def _is_file(schemas: Schemas, node: Node, depth: int = 2) -> bool:
    """Also true of a list of files, and of a file that may be null."""
    for part in schemas.parts(node):
        source = part.value
        if source.get("format") == "binary" or source.get("type") == "file":
            return True
        if "contentMediaType" in source and "contentEncoding" not in source:
            return True
        inner = [source.get("items"), *source.get("anyOf", ()), *source.get("oneOf", ())]
        if depth and any(_is_file(schemas, part.inner(each), depth - 1) for each in inner):
            return True
    return False
