"""A plugin that does next to nothing, so that the gateway's own steps are what is measured."""

from functools import cache
from typing import Any

import pydantic_core
from mcp import types
from mcp.server.mcpserver import MCPServer

from regleta import hookimpl

_STATES = ("pending", "paid", "shipped", "returned")


@cache
def _table(count: int, with_emails: bool) -> types.CallToolResult:
    """Fictional orders, as the sql plugin answers: once as text, and once as structured content."""
    rows = [
        [
            number,
            f"Order {number} for the north depot",
            f"2025-{number % 12 + 1:02}-{number % 28 + 1:02} 10:{number % 59:02}:00",
            number * 37 % 99_999 / 100,
            _STATES[number % len(_STATES)],
            f"buyer{number}@fictional-shop.com" if with_emails else None,
        ]
        for number in range(count)
    ]
    table: dict[str, Any] = {"columns": ["id", "title", "placed", "total", "state", "email"], "rows": rows}
    text = types.TextContent(text=pydantic_core.to_json(table).decode())
    return types.CallToolResult(content=[text], structured_content=table)


@hookimpl
def regleta_server() -> MCPServer:
    server: MCPServer = MCPServer("ledger", log_level=None)

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    async def read(path: str, edition: str = "draft") -> str:
        return f"The {edition} of {path}"

    @server.tool()
    async def orders(count: int, with_emails: bool) -> types.CallToolResult:
        return _table(count, with_emails)

    return server
