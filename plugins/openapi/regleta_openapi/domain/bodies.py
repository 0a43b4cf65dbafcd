"""A request body as arguments: one for each field of a plain object, or else one for the whole."""

from typing import Any

from regleta_openapi.domain.errors import SpecError
from regleta_openapi.domain.inputs import Inputs
from regleta_openapi.domain.keywords import Schema, is_true
from regleta_openapi.domain.operations import FORM, MULTIPART, Body, Parameter, essence, is_json
from regleta_openapi.domain.references import Node
from regleta_openapi.domain.schemas import Schemas, required_names

_FILE_HINT = "A file: its text, or a base64 data: URL."
# With any of these, a list of fields would not say all that the schema says.
_NOT_PLAIN = ("oneOf", "anyOf", "if", "additionalProperties", "patternProperties", "dependentSchemas")


def add_body(inputs: Inputs, declared: Node) -> Body | None:
    schemas = inputs.schemas
    request = schemas.references.follow(declared)
    if not request.value or not (content := request.value.get("content")):
        return None
    offered = min(content, key=_preference)
    media, media_type = content[offered] or {}, _concrete(offered)
    node, required = request.inner(media.get("schema")), is_true(request.value.get("required"))

    fields: dict[str, Parameter] = {}
    if media_type in (FORM, MULTIPART):
        fields = _form_fields(schemas, node, media.get("encoding") or {}, files=media_type == MULTIPART)
    elif media_type.startswith("multipart/"):
        raise SpecError(f"Its body is {media_type}, and the only multipart body supported is form-data.")
    elif not is_json(media_type):
        text = {"type": "string", "description": f"The body, as {media_type}. {_FILE_HINT}"}
        return Body(media_type, required, fields, inputs.add("body", "request", text, required=required))

    parts = [part.value for part in schemas.parts(node)]
    read_only = schemas.read_only(node)
    members = [(name, member) for name, member in schemas.properties(node) if name not in read_only]
    needed = {name for part in parts for name in required_names(part)} - read_only
    plain = not any(part.get(key, False) is not False for part in parts for key in _NOT_PLAIN)
    # An optional body's required fields are needed only together, which single arguments cannot say.
    if members and plain and needed <= (dict(members).keys() if required else set()):
        spread = {
            inputs.add(name, "body", schema, required=name in needed): name
            for name, schema in _field_schemas(inputs, members, fields).items()
        }
        return Body(media_type, required, fields, spread=spread)

    schema = schemas.inline(node, inputs.needs)
    files = [f"{name}: {_FILE_HINT}" for name, field in fields.items() if field.is_file]
    if notes := [*filter(None, [request.value.get("description") or schema.get("description")]), *files]:
        schema["description"] = " ".join(map(str, notes))
    return Body(media_type, required, fields, inputs.add("body", "request", schema, required=required))


def _preference(media_type: str) -> tuple[bool, ...]:
    kind = essence(media_type)
    return kind != "application/json", not is_json(kind), kind != FORM, kind != MULTIPART


def _concrete(media_type: str) -> str:
    kind = essence(media_type)
    if "*" not in kind:
        # A JSON type's parameters may choose the API's version.
        return media_type if is_json(kind) else kind
    return "application/json" if kind == "*/*" or is_json(kind) else "application/octet-stream"


def _field_schemas(
    inputs: Inputs, members: list[tuple[str, Node]], fields: dict[str, Parameter]
) -> dict[str, Schema]:
    found: dict[str, Schema] = {}
    for name, member in members:
        schema = inputs.schemas.convert(member, inputs.needs)
        if name in fields and fields[name].is_file:
            schema["description"] = f"{schema.get('description', '')} {_FILE_HINT}".strip()
        found[name] = {"allOf": [found[name], schema]} if name in found else schema
    return found


def _form_fields(
    schemas: Schemas, node: Node, encodings: dict[str, Any], *, files: bool
) -> dict[str, Parameter]:
    fields = {}
    for name, member in schemas.properties(node):
        encoding = encodings.get(name) or {}
        media_type = encoding.get("contentType", "").partition(",")[0].strip()
        fields[name] = Parameter.described(
            name,
            "form",
            encoding,
            media_type=media_type if media_type and "*" not in media_type else None,
            is_file=files and _is_file(schemas, member),
        )
    return fields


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
