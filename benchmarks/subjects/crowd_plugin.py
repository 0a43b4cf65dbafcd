"""A plugin whose only job is to fill the catalogue."""

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from regleta import MountContext, hookimpl


class Settings(BaseModel):
    tools: int


async def repeat(text: str, times: int = 1) -> str:
    """Repeat a text."""
    return text * times


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    server: MCPServer = MCPServer("crowd", log_level=None)
    for number in range(context.settings.tools):
        server.add_tool(repeat, name=f"repeat_{number}")
    return server
