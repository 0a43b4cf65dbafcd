"""A plugin that fills the catalogue. An answer names its tool and its caller."""

from collections.abc import Awaitable, Callable

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from regleta import MountContext, current_agent, hookimpl


class Settings(BaseModel):
    tools: int


def _tool(public_name: str) -> Callable[..., Awaitable[str]]:
    async def repeat(text: str, times: int = 1) -> str:
        """Repeat a text."""
        return f"{public_name} to {current_agent().name}: {text * times}"

    return repeat


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    server: MCPServer = MCPServer("crowd", log_level=None)
    for number in range(context.settings.tools):
        server.add_tool(_tool(f"{context.name}_repeat_{number}"), name=f"repeat_{number}")
    return server
