"""A model's request for a call, and an MCP result as the answer to it, as each API writes them."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from regleta.errors import RegletaError
from regleta.openai.forms import as_json
from regleta.openai.function import Api

Block = Mapping[str, Any]
Part = str | dict[str, Any]

# A type that the API does not take would fail the whole request.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_AUDIO = ("audio/wav", "audio/mpeg", "audio/mp4", "audio/webm", "audio/ogg")
_ALIASES = {"image/jpg": "image/jpeg", "audio/x-wav": "audio/wav", "audio/mp3": "audio/mpeg"}
_TEXT_ENDINGS = ("json", "xml", "yaml")


@dataclass(frozen=True)
class Request:
    api: Api
    id: str
    name: str
    arguments: str

    @classmethod
    def of(cls, item: object) -> Self:
        fields = item.model_dump(warnings=False) if isinstance(item, BaseModel) else item
        if isinstance(fields, Mapping):
            api: Api = "chat" if "function" in fields else "responses"
            function = fields.get("function", fields)
            call_id = fields.get("id" if api == "chat" else "call_id")
            is_call = fields.get("type") in (None, "function", "function_call") and isinstance(
                function, Mapping
            )
            if is_call and isinstance(call_id, str) and isinstance(name := function.get("name"), str):
                # Some compatible servers give the arguments already parsed.
                given = function.get("arguments")
                given = {} if given is None else given
                return cls(api, call_id, name, given if isinstance(given, str) else as_json(given))
        raise RegletaError(
            "Expected a function_call item, with call_id, name and arguments, "
            "or a tool call, with id, function.name and function.arguments."
        )

    def answer(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """`result` is an MCP tool result."""
        output = output_of(result, with_media=self.api == "responses")
        if self.api == "chat":
            return {"role": "tool", "tool_call_id": self.id, "content": output}
        return {"type": "function_call_output", "call_id": self.id, "output": output}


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
