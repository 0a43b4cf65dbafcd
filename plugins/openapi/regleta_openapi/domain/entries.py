"""An operation as OpenAPI 3 or Swagger 2 writes it, and the tool that it becomes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from regleta_openapi.domain.http import SpecError, origin_of
from regleta_openapi.domain.inputs import Inputs, Supplied, add_body, add_parameters
from regleta_openapi.domain.keywords import is_true
from regleta_openapi.domain.operations import FORM, MULTIPART, Operation, base_type, is_json
from regleta_openapi.domain.references import Node, References
from regleta_openapi.domain.schemas import Names, Schemas, safe
from regleta_openapi.domain.security import Credential

Object = dict[str, Any]


class Entry(NamedTuple):
    method: str
    path: str
    item: Node
    source: dict[str, Any]
    document: str
    """The one that holds `source`, which may not be its path's."""

    @property
    def parameters(self) -> list[Node]:
        shared = map(self.item.inner, self.item.value.get("parameters") or ())
        return [*shared, *(Node(each, self.document) for each in self.source.get("parameters") or ())]

    @property
    def operation_id(self) -> str:
        return str(self.source.get("operationId") or "")


def tool_names(entries: Sequence[Entry]) -> list[str]:
    """Every operation is named, selected or not, so that a wider selection renames no tool."""
    ids = [entry.operation_id for entry in entries]
    unclaimed = {name for name in ids if name and safe(name) == name}
    others = Names(unclaimed, longest=None)
    names = []
    for name, entry in zip(ids, entries, strict=True):
        candidate = safe(name) or f"{entry.method.lower()} {entry.path}"
        names.append(name if name in unclaimed else others.take(candidate))
        unclaimed.discard(name)
    return names


def read_operation(
    name: str,
    entry: Entry,
    server: str,
    schemas: Schemas,
    supplied: Supplied,
    credentials: tuple[Credential, ...],
) -> Operation:
    method, path, item, source, document = entry
    if not path.startswith("/"):
        raise SpecError("Its path does not start with a slash.")
    inputs = Inputs(schemas)
    parameters = add_parameters(inputs, path, entry.parameters, supplied)
    body = add_body(inputs, Node(source.get("requestBody"), document))
    summary, details = (
        str(source.get(key) or item.value.get(key) or "").strip() for key in ("summary", "description")
    )
    notes = ["Deprecated." if source.get("deprecated") else "", summary, details]
    description = "\n\n".join(dict.fromkeys(filter(None, notes))) or f"{method} {path}"
    accept, headers = _read_responses(Node(source.get("responses") or {}, document), schemas.references)
    return Operation(
        name,
        summary or None,
        description,
        method,
        server,
        path,
        parameters,
        body,
        accept,
        headers,
        credentials,
        inputs.input_schema(),
    )


def _read_responses(responses: Node, references: References) -> tuple[str, tuple[str, ...]]:
    """The Accept header to send, and the names of the headers that may come back."""
    media_types: list[str] = []
    headers: list[str] = []
    for status, declared in responses.value.items():
        # An operation can be called even if its answer is badly described.
        with suppress(SpecError, AttributeError, TypeError):
            response = references.follow(responses.inner(declared)).value
            if status.startswith("2"):
                media_types += response.get("content") or ()
            headers += map(str.lower, response.get("headers") or ())
    accept = ", ".join(dict.fromkeys([*filter(is_json, media_types)] or media_types))
    return accept or "application/json, */*;q=0.8", tuple(dict.fromkeys(headers))


def upgrade_root(root: Node) -> Node:
    """Swagger 2's servers and security schemes in OpenAPI 3's form. Its schemas need no change."""
    spec = root.value
    schemes = {name: _scheme(each) for name, each in (spec.get("securityDefinitions") or {}).items()}
    return root.inner(spec | {"servers": _servers(root), "components": {"securitySchemes": schemes}})


def upgrade_entry(entry: Entry, root: Node, references: References) -> Entry:
    source = entry.source
    declared = [references.follow(node).moved_to(entry.document) for node in entry.parameters]
    # An operation's parameter replaces its path's.
    parameters = list({(each["in"], each["name"]): each for each in declared}.values())
    consumes, produces = (source.get(key, root.value.get(key)) or [] for key in ("consumes", "produces"))
    upgraded = source | {
        "parameters": [_parameter(each) for each in parameters if each["in"] not in ("body", "formData")],
        "requestBody": _body(parameters, consumes) or _form(parameters, consumes),
        "responses": {"2XX": {"content": dict.fromkeys(produces)}} | (source.get("responses") or {}),
    }
    return entry._replace(item=entry.item.inner({}), source=upgraded)


def _servers(root: Node) -> list[Object]:
    host, path = root.value.get("host"), "/" + (root.value.get("basePath") or "").lstrip("/")
    if not host:
        return [{"url": path}]
    own = urlsplit(root.document).scheme if origin_of(root.document) else "https"
    schemes = root.value.get("schemes") or [own]
    # Only a spec that was itself fetched from the API over http is a reason to pass over https.
    is_home = own in schemes and origin_of(f"{own}://{host}") == origin_of(root.document)
    return [{"url": f"{own if is_home else 'https' if 'https' in schemes else 'http'}://{host}{path}"}]


def _scheme(source: Object) -> Object:
    if source.get("type") == "basic":
        return {"type": "http", "scheme": "basic"}
    if source.get("flow") == "application":
        return source | {"flows": {"clientCredentials": source}}
    return source


def _parameter(source: Object) -> Object:
    """A parameter is its own schema, whose reader leaves out the keys that are not JSON Schema's."""
    return {"schema": source} | source | _style(source)


def _style(source: Object) -> Object:
    if source.get("type") != "array":
        return {}
    return {"explode": source.get("collectionFormat") == "multi"}


def _body(parameters: list[Object], consumes: list[str]) -> Object | None:
    for source in reversed(parameters):
        if source["in"] == "body":
            media = {"schema": source.get("schema")}
            return source | {"content": dict.fromkeys(consumes or ["application/json"], media)}
    return None


def _form(parameters: list[Object], consumes: list[str]) -> Object | None:
    fields = {each["name"]: each for each in parameters if each["in"] == "formData"}
    if not fields:
        return None
    accepted = set(map(base_type, consumes))
    has_file = any("file" in (it.get("type"), it.get("items", {}).get("type")) for it in fields.values())
    media_type = MULTIPART if has_file or (MULTIPART in accepted and FORM not in accepted) else FORM
    required = [name for name, each in fields.items() if is_true(each.get("required"))]
    media = {
        "schema": {"type": "object", "properties": fields, "required": required},
        "encoding": {name: each | _style(each) for name, each in fields.items()},
    }
    return {"required": bool(required), "content": {media_type: media}}
