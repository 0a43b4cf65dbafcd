"""The bytes of a request's body."""

import base64
import mimetypes
import re
import secrets
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from regleta_openapi.domain.errors import CallError
from regleta_openapi.domain.operations import FORM, JSON_PATCH, MULTIPART, Body, Parameter, essence, is_json
from regleta_openapi.domain.styles import as_json, as_list, as_text, pairs

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[^;,]*+)*+),", re.ASCII | re.IGNORECASE)


class _File(NamedTuple):
    content: bytes
    media_type: str | None = None
    name: str | None = None


def encode_body(body: Body, value: Any) -> tuple[str, bytes]:
    """The Content-Type, and the content."""
    if is_json(body.media_type):
        is_steps = isinstance(value, list) and "merge-patch" in body.media_type and JSON_PATCH in body.offered
        return JSON_PATCH if is_steps else body.media_type, as_json(value).encode()
    if body.media_type not in (FORM, MULTIPART):
        content, stated, _ = _file(as_text(value))
        if stated and any(fnmatchcase(essence(stated), each) for each in body.offered):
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
            file_name = file_name or field.name + (mimetypes.guess_extension(essence(media_type)) or "")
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
