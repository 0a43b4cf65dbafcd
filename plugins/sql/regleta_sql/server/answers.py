"""What every tool's result has in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.values import as_json

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)


def answer(content: dict[str, Any]) -> CallToolResult:
    # The SDK's own text would put every value on an indented line.
    return CallToolResult(content=[TextContent(text=as_json(content))], structured_content=content)


@contextmanager
def as_tool_error() -> Iterator[None]:
    try:
        yield
    except SqlError as error:
        raise ToolError(str(error)) from error
