"""Two tools that stand for MCP's resources, which function calling has no notion of."""

from collections.abc import Mapping, Sequence
from typing import Any

from regleta.openai.outputs import summary, text_result
from regleta.openai.wording import as_json

_PAGE_SIZE = 100

LIST_RESOURCES: Mapping[str, Any] = {
    "name": "regleta_list_resources",
    "description": "List the documents and data that can be read by URI, and the templates of further URIs.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "offset": {
                "type": "integer",
                "minimum": 0,
                "description": "The `next_offset` of the page before.",
            }
        },
    },
}
READ_RESOURCE: Mapping[str, Any] = {
    "name": "regleta_read_resource",
    "description": "Read a resource: one that is listed, one that a tool linked to, or a template filled in.",
    "inputSchema": {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
}


def listing_result(resources: Sequence[Mapping[str, Any]], offset: int) -> dict[str, Any]:
    end = offset + _PAGE_SIZE
    page = {"resources": [summary(resource) for resource in resources[offset:end]]}
    return text_result(as_json(page | ({"next_offset": end} if end < len(resources) else {})))


def reading_result(read: Mapping[str, Any]) -> dict[str, Any]:
    contents = read["contents"]
    if len(contents) == 1 and "text" in contents[0]:
        return text_result(contents[0]["text"])
    return {"content": [{"type": "resource", "resource": resource} for resource in contents]}
