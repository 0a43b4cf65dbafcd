"""Swagger 2's servers, security schemes and operations in OpenAPI 3's form. Its schemas need no change."""

from typing import Any
from urllib.parse import urlsplit

from regleta_openapi.domain.addresses import origin_of
from regleta_openapi.domain.entries import Entry
from regleta_openapi.domain.keywords import is_true
from regleta_openapi.domain.operations import FORM, MULTIPART, essence
from regleta_openapi.domain.references import Node, References

Object = dict[str, Any]


def upgrade_root(root: Node) -> Node:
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
    offered = root.value.get("schemes") or [own]
    # Only a spec that was itself fetched from the API over http is a reason to pass over https.
    is_home = own in offered and origin_of(f"{own}://{host}") == origin_of(root.document)
    return [{"url": f"{own if is_home else 'https' if 'https' in offered else 'http'}://{host}{path}"}]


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
    offered = set(map(essence, consumes))
    has_file = any("file" in (it.get("type"), it.get("items", {}).get("type")) for it in fields.values())
    media_type = MULTIPART if has_file or (MULTIPART in offered and FORM not in offered) else FORM
    required = [name for name, each in fields.items() if is_true(each.get("required"))]
    media = {
        "schema": {"type": "object", "properties": fields, "required": required},
        "encoding": {name: each | _style(each) for name, each in fields.items()},
    }
    return {"required": bool(required), "content": {media_type: media}}
