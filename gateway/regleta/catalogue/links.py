"""The places where the protocol puts a URI. Text, arguments and structured content are never touched."""

from collections.abc import Callable
from typing import Any

from regleta.calls import Result

Rename = Callable[[str], str]


def with_public_links(result: Result, rename: Rename) -> Result:
    """Rewrite, in place, the result of a tool, a prompt or a read."""
    for block in result.get("content", ()):
        _rename_block(block, rename)
    for message in result.get("messages", ()):
        _rename_block(message["content"], rename)
    for contents in result.get("contents", ()):
        contents["uri"] = rename(contents["uri"])
    return with_public_app(result, rename)


def with_public_app(holder: dict[str, Any], rename: Rename) -> dict[str, Any]:
    """Rewrite the address of an MCP App's page, in both of its spellings."""
    if meta := holder.get("_meta"):
        ui = meta.get("ui")
        if isinstance(ui, dict) and isinstance(ui.get("resourceUri"), str):
            meta = {**meta, "ui": {**ui, "resourceUri": rename(ui["resourceUri"])}}
        if isinstance(meta.get("ui/resourceUri"), str):
            meta = {**meta, "ui/resourceUri": rename(meta["ui/resourceUri"])}
        holder["_meta"] = meta
    return holder


def _rename_block(block: dict[str, Any], rename: Rename) -> None:
    if block["type"] == "resource_link":
        block["uri"] = rename(block["uri"])
    elif block["type"] == "resource":
        block["resource"]["uri"] = rename(block["resource"]["uri"])
