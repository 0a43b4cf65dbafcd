"""The places where the protocol puts a URI. Text, arguments and structured content are never touched."""

from collections.abc import Callable
from typing import Any

from regleta.calls import Result

Rename = Callable[[str], str]


def with_public_links(result: Result, rename: Rename) -> Result:
    """Rewrite, in place, the result of a tool, a prompt or a read."""
    match result:
        case {"content": [{"type": "text"}]} if "messages" not in result and "contents" not in result:
            return with_public_app(result, rename)  # The commonest result, with nothing to search.
    messages = _objects(result.get("messages"))
    blocks = _objects(result.get("content")) + _objects([message.get("content") for message in messages])
    links = [block for block in blocks if block.get("type") == "resource_link"]
    embedded = _objects([block.get("resource") for block in blocks if block.get("type") == "resource"])
    for holder in (*links, *embedded, *_objects(result.get("contents"))):
        if isinstance(holder.get("uri"), str):
            holder["uri"] = rename(holder["uri"])
    return with_public_app(result, rename)


def with_public_app(holder: dict[str, Any], rename: Rename) -> dict[str, Any]:
    """Rewrite the address of an MCP App's page, in both of its spellings."""
    if isinstance(meta := holder.get("_meta"), dict):
        ui = meta.get("ui")
        if isinstance(ui, dict) and isinstance(ui.get("resourceUri"), str):
            meta = {**meta, "ui": {**ui, "resourceUri": rename(ui["resourceUri"])}}
        if isinstance(meta.get("ui/resourceUri"), str):
            meta = {**meta, "ui/resourceUri": rename(meta["ui/resourceUri"])}
        holder["_meta"] = meta
    return holder


def _objects(items: object) -> list[dict[str, Any]]:
    """A malformed result is not this module's to refuse: the SDK does, when it sends it."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
