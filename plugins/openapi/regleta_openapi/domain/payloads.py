"""The bytes of a request's body."""

import base64
import mimetypes
import re
import secrets
from collections.abc import Iterator
from typing import Any

from regleta_openapi.domain.errors import CallError
from regleta_openapi.domain.operations import FORM, MULTIPART, Body, Parameter, is_json
from regleta_openapi.domain.styles import as_json, as_list, as_text, pairs

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?(?:;[^;,]+)*?;base64,", re.ASCII)


def encode_body(body: Body, value: Any) -> tuple[str, bytes]:
    """The Content-Type, and the content."""
    if is_json(body.media_type):
        return body.media_type, as_json(value).encode()
    if body.media_type not in (FORM, MULTIPART):
        return body.media_type, _file(as_text(value))[1]
    if not isinstance(value, dict):
        raise CallError("The body is a form, so it must be an object.")
    fields = [
        (body.fields.get(name) or Parameter(name, "form"), each)
        for name, each in value.items()
        if each is not None
    ]
    if body.media_type == FORM:
        return FORM, "&".join("=".join(pair) for field in fields for pair in pairs(*field)).encode()
    boundary = secrets.token_hex(16)
    parts = [f"--{boundary}\r\n".encode() + part + b"\r\n" for field in fields for part in _parts(*field)]
    return f"{MULTIPART}; boundary={boundary}", b"".join(parts) + f"--{boundary}--\r\n".encode()


def _parts(field: Parameter, value: Any) -> Iterator[bytes]:
    name = re.sub(r'["\\\r\n]', lambda found: f"%{ord(found[0]):02X}", field.name)
    as_one_document = not field.is_file and is_json(field.media_type or "")
    for each in [value] if as_one_document else as_list(value):
        head = f'Content-Disposition: form-data; name="{name}"'
        media_type = field.media_type
        if field.is_file:
            stated, content = _file(as_text(each))
            media_type = stated or media_type or "application/octet-stream"
            head += f'; filename="{name}{mimetypes.guess_extension(media_type) or ""}"'
        elif as_one_document or isinstance(each, dict | list):
            media_type, content = media_type or "application/json", as_json(each).encode()
        else:
            content = as_text(each).encode()
        if media_type:
            head += f"\r\nContent-Type: {media_type}"
        yield f"{head}\r\n\r\n".encode() + content


def _file(text: str) -> tuple[str | None, bytes]:
    if not (header := _DATA_URL.match(text)):
        return None, text.encode()
    try:
        return header[1], base64.b64decode("".join(text[header.end() :].split()), validate=True)
    except ValueError:
        raise CallError("The data: URL does not hold valid base64.") from None
