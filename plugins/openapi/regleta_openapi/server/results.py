"""An HTTP answer as a tool's result."""

import base64
import json
from dataclasses import replace

from mcp import types

from regleta_openapi.adapters.credentials import Secrets
from regleta_openapi.domain.addresses import shown
from regleta_openapi.domain.answers import Answer, structured
from regleta_openapi.domain.operations import Operation, essence, is_json

_LONGEST_ERROR = 2000
# What a caller needs for its next request. Other headers may hold cookies, and cost tokens.
_USEFUL_HEADERS = ("location", "link", "retry-after", "x-total-count", "x-next-page", "content-range")
# Even if the spec declares them: they hold a login, or describe bytes that the caller does not get.
_WITHHELD_HEADERS = ("set-cookie", "authorization", "content-type", "content-encoding", "transfer-encoding")


def failure(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


def result_of(answer: Answer, operation: Operation, secrets: Secrets) -> types.CallToolResult:
    redact = secrets.redact
    declared = (name for name in operation.response_headers if name not in _WITHHELD_HEADERS)
    headers = {
        name: redact(answer.headers[name], headers=name in _USEFUL_HEADERS or not answer.ok)
        for name in (*_USEFUL_HEADERS, *declared)
        if name in answer.headers
    }
    if answer.method != operation.method:
        place = redact(shown(answer.url))
        headers["note"] = f"The API answered the {operation.method} with 303 See Other. This is GET {place}"
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if not answer.ok:
        # Cut last, or half a secret could remain.
        message = "\n".join([redact(answer.status_line), *lines, redact(answer.text)]).strip()
        return failure(message if len(message) <= _LONGEST_ERROR else f"{message[:_LONGEST_ERROR]}…")
    if not answer.content:
        status = {**headers, "status": answer.status}
        text = types.TextContent(text=json.dumps(status))
        return types.CallToolResult(content=[text], structured_content=status)
    answer = replace(answer, content=secrets.redact_data(answer.content))
    media_type = essence(answer.headers.get("content-type", ""))
    block = _block(answer, media_type)
    is_data = is_json(media_type) or not media_type
    return types.CallToolResult(
        content=[block, types.TextContent(text="\n".join(lines))] if lines else [block],
        structured_content=structured(answer.text) if is_data else None,
    )


def _block(answer: Answer, media_type: str) -> types.ContentBlock:
    if _is_text(answer, media_type):
        # The API's own text, in which no number has been rounded.
        return types.TextContent(text=answer.text)
    data = base64.b64encode(answer.content).decode()
    if media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media_type)
    blob = types.BlobResourceContents(uri=shown(answer.url), blob=data, mime_type=media_type or None)
    return types.EmbeddedResource(resource=blob)


def _is_text(answer: Answer, media_type: str) -> bool:
    if media_type.startswith("text/") or media_type.endswith(("json", "xml", "yaml")):
        return True
    is_media = media_type.startswith(("image/", "audio/", "application/pdf"))
    return not is_media and not any(mark in answer.text for mark in "\0\ufffd")
