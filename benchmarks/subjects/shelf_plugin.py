"""A plugin that lists the tool definitions in a file, and can run none of them."""

import json
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import Tool

from regleta import MountContext, hookimpl


class Shelf(MCPServer):
    def __init__(self, name: str) -> None:
        super().__init__(name, log_level=None)
        self.tools = json.loads(Path(f"{name}.json").read_bytes())

    async def list_tools(self) -> list[Tool]:
        return [Tool.model_validate(tool) for tool in self.tools]


@hookimpl
def regleta_server(context: MountContext[None]) -> MCPServer:
    return Shelf(context.name)
