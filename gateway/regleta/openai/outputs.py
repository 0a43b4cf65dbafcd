"""An MCP result as a function's output."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from regleta.openai.wording import as_json

Block = Mapping[str, Any]
Part = str | dict[str, Any]

# A type that the API does not take would fail the whole request.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_AUDIO = ("audio/wav", "audio/mpeg", "audio/mp4", "audio/webm", "audio/ogg")
_ALIASES = {"image/jpg": "image/jpeg", "audio/x-wav": "audio/wav", "audio/mp3": "audio/mpeg"}
_TEXT_ENDINGS = ("json", "xml", "yaml")


def text_result(text: str, *, failed: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def output_of(result: Block, *, with_media: bool) -> str | list[dict[str, Any]]:
    """A string, unless there is media and the API takes it."""
    blocks = result.get("content") or []
    parts = [part for block in blocks if (part := _part(block, with_media))]
    has_text = any(block.get("type") == "text" and block.get("text") for block in blocks)
    if not has_text and result.get("structuredContent") is not None:
        parts.insert(0, as_json(result["structuredContent"]))
    if result.get("isError"):
        # Neither API has a flag for it.
        first = parts.pop(0) if parts and isinstance(parts[0], str) else "The tool failed."
        parts.insert(0, first if str(first).startswith("Error") else f"Error: {first}")
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n".join(texts)
    return [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in parts]


def _part(block: Block, with_media: bool) -> Part:
    match block.get("type"):
        case "text":
            return str(block["text"])
        case "image" | "audio":
            return _media(block["data"], block.get("mimeType"), with_media)
        case "resource":
            if "text" in (resource := block["resource"]):
                return f"Resource {resource['uri']}:\n{resource['text']}"
            return _media(resource["blob"], resource.get("mimeType"), with_media, resource["uri"])
        case "resource_link":
            return f"Resource link: {as_json(summary(block))}"
    return as_json(block)


def summary(resource: Block) -> dict[str, Any]:
    keys = ("uri", "uriTemplate", "name", "title", "description", "mimeType")
    return {key: resource[key] for key in keys if resource.get(key)}


def _media(data: str, stated_type: str | None, with_media: bool, uri: str = "") -> Part:
    kind = (stated_type or "application/octet-stream").partition(";")[0].strip().lower()
    kind = _ALIASES.get(kind, kind)
    if kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS):
        with suppress(ValueError):
            return (uri and f"Resource {uri}:\n") + base64.b64decode(data).decode()
    if with_media and kind in _IMAGES:
        return {"type": "input_image", "image_url": f"data:{kind};base64,{data}"}
    if with_media and kind in _AUDIO:
        return {"type": "input_audio", "audio_url": f"data:{kind};base64,{data}"}
    if with_media and kind == "application/pdf":
        name = uri.rpartition("/")[2].removesuffix(".pdf") or "document"
        return {"type": "input_file", "filename": f"{name}.pdf", "file_data": f"data:{kind};base64,{data}"}
    size = len(data.rstrip("=")) * 3 // 4
    return f"[{uri and uri + ': '}{kind}, {size:,} bytes, which this API cannot show]"
