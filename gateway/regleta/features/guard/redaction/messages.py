"""Which parts of an MCP message are redacted, and the output schema that a redacted result still meets."""

import base64
import codecs
import json
import re
from collections.abc import Callable, Mapping
from email.message import Message
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from regleta.features.guard.redaction.json import Field, FindAll, redact_fields
from regleta.features.guard.redaction.tables import compact

Json = dict[str, Any]
Change = Callable[[Field], str]
T = TypeVar("T")

# What the protocol itself reads: it must arrive, or come back, as it is.
_OPAQUE = {
    *("type", "mimeType", "role", "resultType", "method", "mode", "level", "cacheScope", "includeContext"),
    *(
        "requestState",
        "progressToken",
        "elicitationId",
        "id",
        "toolUseId",
        "requestId",
        "lastModified",
        "audience",
    ),
    *("taskId", "createdAt", "lastUpdatedAt"),
}
_PARTS = {
    *("content", "contents", "resource", "messages", "completion", "annotations", "icons"),
    *("params", "elicitations"),
}
_URIS = {"uri", "url", "uriTemplate", "src"}
_URI_PUNCTUATION = "/:?#@!$&'()*+,;={}"
_TEXTUAL = re.compile(
    r"text/.*|message/.*|application/(.*[+.-])?"
    r"(json|jsonl|ndjson|json-seq|xml|yaml|toml|csv|sql|sh|javascript|graphql|urlencoded|pem-file)"
)
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UNTYPED = ("", "application/octet-stream")

_SCHEMA_NOTES = ("$schema", "title", "description", "minItems", "maxItems")
_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SIMPLE_REFERENCE = re.compile(r"#(/(\$defs|definitions|properties)/[^/]+)*")
_PLAIN_NAME = re.compile(r"[^\W\d]+\d{0,3}|[^\d@]{0,19}")


def redact_message(message: Mapping[str, Any], find_all: FindAll, completed: str = "") -> Json:
    """`completed` names the argument, if the message is a completion."""
    return _in_one_search(lambda change: _Rewriter(change, completed).part(message), find_all)


def redact_bytes(data: bytes, content_type: str, find_all: FindAll) -> bytes:
    return _in_one_search(partial(_rewritten_bytes, data, content_type), find_all)


def _in_one_search(rewrite: Callable[[Change], T], find_all: FindAll) -> T:
    """A first rewrite changes nothing and gathers the texts, so that they are searched together."""
    fields: list[Field] = []

    def gather(field: Field) -> str:
        fields.append(field)
        return field[1]

    same = rewrite(gather)
    changed = redact_fields(fields, find_all)
    return rewrite(lambda field: changed.get(field, field[1])) if changed else same


class _Rewriter:
    """Copies a message. Whatever it does not know to be the protocol's own passes through `change`."""

    def __init__(self, change: Change, completed: str) -> None:
        self._change = change
        self._completed = completed

    def part(self, part: Mapping[str, Any]) -> Json:
        return {key: self._field(part, key, value) for key, value in part.items()}

    def _field(self, part: Mapping[str, Any], key: str, value: Any) -> Any:
        match key, value:
            case "structuredContent", _:
                return self._data(value)
            case "data", str() if part.get("type") in ("image", "audio"):
                return value
            case "data", {"elicitations": list()} if "code" in part:
                return self.part(value)
            case "data", _:
                return self._data(value)
            case _, str() | int() | float() | None if key in _OPAQUE or not isinstance(value, str):
                return value
            case "blob", str():
                return self._blob(value, part.get("mimeType") or "")
            case _, str():
                return self._uri(value) if key in _URIS else self._change(("", value))
            case "_meta", dict():
                own = {name: it for name, it in value.items() if name == "progressToken"}
                return self._data({name: it for name, it in value.items() if name not in own}) | own
            case "inputRequests", dict():
                return {name: self._field(part, "params", it) for name, it in value.items()}
            case "values", list():
                return [self._change((self._completed, it)) for it in value]
            case _, dict() if key in _PARTS:
                return self.part(value)
            case _, list() if key in _PARTS:
                return [self._field(part, key, it) for it in value]
        return self._data(value)

    def _data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._change(("", value))
        # In brackets, a bare number is JSON too.
        bare = not isinstance(value, dict | list)
        text = compact([value] if bare else value)
        if (changed := self._change(("", text))) is text:
            return value
        return json.loads(changed)[0] if bare else json.loads(changed)

    def _uri(self, uri: str) -> str:
        if uri.startswith(("data:image/", "data:audio/")):
            return uri
        plain = unquote(uri)
        changed = self._change(("", plain))
        return uri if changed is plain else quote(changed, _URI_PUNCTUATION, errors="replace")

    def _blob(self, blob: str, content_type: str) -> str:
        if not is_text(content_type):
            return blob
        data = base64.b64decode(blob)
        changed = _rewritten_bytes(data, content_type, self._change)
        return blob if changed is data else base64.b64encode(changed).decode()


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_text(content_type: str, beginning: bytes = b"") -> bool:
    """With no type to go by, it is unless it has a NUL near its beginning."""
    if (media := media_type(content_type)) in _UNTYPED:
        return beginning.startswith(_UTF16) or b"\0" not in beginning[:8192]
    return bool(_TEXTUAL.fullmatch(media))


def _rewritten_bytes(data: bytes, content_type: str, change: Change) -> bytes:
    """In the same encoding."""
    if not is_text(content_type, data):
        return data
    header = Message()
    header["content-type"] = content_type
    charset = header.get_content_charset("utf-16" if data.startswith(_UTF16) else "utf-8")
    text = data.decode(charset, "surrogateescape")
    changed = change(("", text))
    return data if changed is text else changed.encode(charset, "surrogateescape")


def with_loose_output(tool: Json) -> Json:
    """Its output schema then keeps the shape of a result, and lets a mark stand for any value."""
    try:
        return tool | {"outputSchema": _loosened(tool["outputSchema"])}
    except (ValueError, TypeError, AttributeError):  # A server may list any object as its schema.
        return {key: value for key, value in tool.items() if key != "outputSchema"}


def _loosened(schema: Any) -> Any:
    """Only the keywords that no redaction can break are kept."""
    if isinstance(schema, list):
        return list(map(_loosened, schema))
    if not isinstance(schema, dict):
        return schema
    loose = {key: schema[key] for key in _SCHEMA_NOTES if key in schema}
    if "$ref" in schema:
        if not _SIMPLE_REFERENCE.fullmatch(schema["$ref"]):
            raise ValueError("It may point to a keyword that is dropped.")
        loose["$ref"] = schema["$ref"]
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        is_numeric = "string" not in types and ("integer" in types or "number" in types)
        loose["type"] = [*types, "string"] if is_numeric else schema["type"]
    for key in schema.keys() & _SCHEMA_MAPS:
        loose[key] = {name: _loosened(it) for name, it in schema[key].items()}
    for key in schema.keys() & {"items", "prefixItems", "allOf", "anyOf"}:
        loose[key] = _loosened(schema[key])
    if "oneOf" in schema:  # What told the branches apart may be gone.
        loose.setdefault("anyOf", _loosened(schema["oneOf"]))
    # A key may be redacted too, and is then neither the one that is required nor one that is described.
    if "required" in schema:
        loose["required"] = [name for name in schema["required"] if _stays(name)]
    keys_stay = "patternProperties" not in schema and all(map(_stays, schema.get("properties", ())))
    if "additionalProperties" in schema and keys_stay:
        loose["additionalProperties"] = _loosened(schema["additionalProperties"])
    return loose


def _stays(name: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(name))
