"""From a tool's arguments to an HTTP request: its path, its parameters in each style, and its body."""

import base64
import json
import mimetypes
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

from regleta_openapi.domain.http import HEADER_VALUE, PLACEHOLDER, CallError
from regleta_openapi.domain.operations import (
    FORM,
    JSON_PATCH,
    MULTIPART,
    Body,
    Operation,
    Parameter,
    base_type,
    is_json,
)
from regleta_openapi.domain.security import Credential

# A proxy and the server behind it may each decode a path.
_DECODINGS = 3

Escape = Callable[[str], str]

escape: Escape = partial(quote, safe="")

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?>;[^;,]*+)*+),", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes | None = None
    credentials: tuple[Credential, ...] = ()


def build_request(operation: Operation, arguments: dict[str, Any], *, allow_slashes: bool) -> Request:
    # Some specs tell operations on one path apart by a fixed query, or by a fragment that is never sent.
    template, _, fixed_query = operation.path.partition("#")[0].partition("?")
    query = [fixed_query] if fixed_query else []
    headers = {"Accept": operation.accept}
    segments: dict[str, str] = {}
    cookies: list[str] = []
    for argument, parameter in operation.parameters.items():
        value = arguments.get(argument)
        if parameter.location == "path":
            segments[parameter.name] = "" if value is None else expand(parameter, value)
        elif value is None:
            continue
        elif parameter.location == "header":
            text = expand(parameter, value, escape=str)
            if not HEADER_VALUE.fullmatch(text):
                raise CallError(f"{argument!r} is sent as a header, so it must be one line of ASCII.")
            headers[parameter.name] = text.strip()
        else:
            (query if parameter.location == "query" else cookies).extend(
                map("=".join, pairs(parameter, value))
            )
    if cookies:
        headers["Cookie"] = "; ".join(cookies)

    content = None
    if body := operation.body:
        fields = {
            name: arguments[argument] for argument, name in body.spread.items() if argument in arguments
        }
        if body.whole in arguments or fields or body.required:
            headers["Content-Type"], content = encode_body(body, arguments.get(body.whole or "", fields))

    url = operation.server + fill_path(template, segments, allow_slashes=allow_slashes)
    url = f"{url}?{'&'.join(query)}" if query else url
    return Request(operation.method, url, headers, content, operation.credentials)


def fill_path(template: str, values: Mapping[str, str], *, allow_slashes: bool) -> str:
    """No argument may leave its segment. `values` are escaped already."""
    return "/".join(_fill(segment, values, allow_slashes) for segment in template.split("/"))


def _fill(template: str, values: Mapping[str, str], allow_slashes: bool) -> str:
    pieces = PLACEHOLDER.split(template)
    names = pieces[1::2]
    pieces[::2] = [quote(literal, safe="%:@!$&'()*+,;=") for literal in pieces[::2]]
    pieces[1::2] = [values[name] for name in names]
    segment = decoded = "".join(pieces)
    if not names:
        return segment
    for _ in range(_DECODINGS):
        decoded = unquote(decoded)
    steps = re.split(r"[/\\]", decoded)
    subject = f"The path parameter {' or '.join(map(repr, names))}"
    # Many servers decode %2F before they route, and would run another operation.
    if len(steps) > 1 and not allow_slashes:
        raise CallError(f"{subject} cannot hold a slash, unless the mount sets allow_slashes.")
    # Java servers drop what follows a semicolon, and C ones what follows a NUL.
    if not all(pieces[1::2]) or any(re.match(r"\s*\.{0,2}\s*(\0|$)|\.\.?;", step) for step in steps):
        raise CallError(f"{subject} cannot be empty, '.' or '..'.")
    if decoded.startswith(";") and not segment.startswith(";"):
        raise CallError(f"{subject} cannot start with a semicolon.")
    return segment


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def as_text(value: Any) -> str:
    if isinstance(value, float):
        # JSON Schema counts 5.0 as an integer, but few servers would, nor would they read 1e-07.
        return format(Decimal(as_json(value)), "f").removesuffix(".0")
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def expand(parameter: Parameter, value: Any, escape: Escape = escape) -> str:
    """For a path or a header: the styles simple, label and matrix."""
    value = _in_its_media_type(parameter, value)
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs(parameter, value))
    prefix = "." if parameter.style == "label" else ""
    if parameter.explode and isinstance(value, dict):
        items = [f"{escape(key)}={escape(as_text(each))}" for key, each in value.items()]
    else:
        items = [escape(as_text(each)) for each in _flat(value)]
    delimiter = "," if parameter.delimiter == "," else escape(parameter.delimiter)
    return prefix + (prefix if prefix and parameter.explode else delimiter).join(items)


def pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """Escaped names and values, for a query or a form."""
    if parameter.style != "matrix":
        value = _in_its_media_type(parameter, value)
    written = _keep_reserved if parameter.allow_reserved and parameter.location != "path" else escape
    if parameter.location == "cookie":
        # Many servers do not decode a cookie, so what base64 and addresses need stays as it is.
        written = partial(quote, safe="+/=:@")
    if value in ([], {}):
        return []
    if parameter.style == "deepObject":
        named = list(_bracketed(parameter.name, value))
    elif parameter.explode and isinstance(value, dict):
        named = [(key, each) for key, inner in value.items() for each in as_list(inner) if each is not None]
    elif parameter.explode:
        named = [(parameter.name, each) for each in as_list(value)]
    else:
        delimiter = quote(parameter.delimiter, safe=",")
        return [(_name(parameter.name), delimiter.join(written(as_text(each)) for each in _flat(value)))]
    return [(_name(name), written(as_text(each))) for name, each in named]


def _name(name: str) -> str:
    # Some OData servers do not know `$filter` once it is escaped.
    return quote(name, safe="$")


def _keep_reserved(text: str) -> str:
    # `&`, `#` and `+` are still escaped, or a value could add a parameter, end the query or gain a space.
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), safe=":/?@!$'()*,;=[]%")


def _in_its_media_type(parameter: Parameter, value: Any) -> Any:
    if parameter.media_type is None:
        return value
    return as_json(value) if is_json(parameter.media_type) else as_text(value)


def _flat(value: Any) -> list[Any]:
    return [each for pair in value.items() for each in pair] if isinstance(value, dict) else as_list(value)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI defines one level of an object. Deeper ones are written as PHP and `qs` read them."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", inner)
    elif value is not None:
        yield name, value


class _File(NamedTuple):
    content: bytes
    media_type: str | None = None
    name: str | None = None


def encode_body(body: Body, value: Any) -> tuple[str, bytes]:
    """The Content-Type, and the content."""
    if is_json(body.media_type):
        is_steps = (
            isinstance(value, list) and "merge-patch" in body.media_type and JSON_PATCH in body.accepted
        )
        return JSON_PATCH if is_steps else body.media_type, as_json(value).encode()
    if body.media_type not in (FORM, MULTIPART):
        content, stated, _ = _file(as_text(value))
        if stated and any(fnmatchcase(base_type(stated), each) for each in body.accepted):
            return stated, content
        return body.media_type, content
    if not isinstance(value, dict):
        raise CallError("The body is a form, so it must be an object.")
    fields = [
        (body.fields.get(name) or Parameter(name, "form"), each)
        for name, each in value.items()
        if each is not None
    ]
    if body.media_type == FORM:
        return FORM, "&".join("=".join(pair) for field in fields for pair in _form_pairs(*field)).encode()
    boundary = secrets.token_hex(16)
    parts = [f"--{boundary}\r\n".encode() + part + b"\r\n" for field in fields for part in _parts(*field)]
    return f"{MULTIPART}; boundary={boundary}", b"".join(parts) + f"--{boundary}--\r\n".encode()


def _form_pairs(field: Parameter, value: Any) -> list[tuple[str, str]]:
    if isinstance(value, dict) and not field.is_styled:
        value = value if field.media_type else as_json(value)
    elif field.media_type and not is_json(field.media_type):
        field = replace(field, media_type=None)  # It is the type of each item of a list.
    return pairs(field, value)


def _parts(field: Parameter, value: Any) -> Iterator[bytes]:
    if field.is_styled and not field.is_file:
        for name, text in pairs(replace(field, allow_reserved=False), value):
            yield _part(unquote(name), _File(unquote_to_bytes(text)))
        return
    as_one_document = not field.is_file and is_json(field.media_type or "")
    for each in [value] if as_one_document else as_list(value):
        if as_one_document or isinstance(each, dict | list):
            yield _part(field.name, _File(as_json(each).encode(), field.media_type or "application/json"))
        elif field.is_file and isinstance(each, str):
            content, stated, file_name = _file(each)
            media_type = stated or field.media_type or "application/octet-stream"
            file_name = file_name or field.name + (mimetypes.guess_extension(base_type(media_type)) or "")
            yield _part(field.name, _File(content, media_type, file_name))
        else:
            yield _part(field.name, _File(as_text(each).encode(), field.media_type))


def _part(name: str, file: _File) -> bytes:
    head = f"Content-Disposition: form-data; name={_quoted(name)}"
    if file.name:
        head += f"; filename={_quoted(file.name)}"
    if file.media_type:
        head += f"\r\nContent-Type: {file.media_type}"
    return f"{head}\r\n\r\n".encode() + file.content


def _quoted(name: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", name) + '"'


def _file(text: str) -> _File:
    """A data: URL (RFC 2397), or else the file's own text."""
    if not (header := _DATA_URL.match(text)):
        return _File(text.encode())
    media_type, content = header[1], unquote_to_bytes(text[header.end() :])
    written = (each.partition("=") for each in header[2].split(";"))
    parameters = {key.strip().lower(): unquote(value.strip('"')) for key, _, value in written}
    if "base64" in parameters:
        try:
            content = base64.b64decode(b"".join(content.split()), validate=True)
        except ValueError:
            raise CallError("The data: URL does not hold valid base64.") from None
    if media_type and re.fullmatch(r"[\w-]+", parameters.get("charset", ""), re.ASCII):
        media_type += f"; charset={parameters['charset']}"
    # A careless server would save the file in the folder that its name gives.
    name = re.split(r"[/\\]", parameters.get("name") or parameters.get("filename", ""))[-1]
    return _File(content, media_type, name if name.strip(".") else None)
