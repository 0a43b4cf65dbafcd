"""A server whose every answer says who gave it, to whom, and for which request.

It is a plugin, and also a program that takes an edition and then a port or `stdio`.
"""

import sys
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from regleta import MountContext, current_agent, hookimpl


class Settings(BaseModel):
    edition: int


def build(name: str, edition: int) -> MCPServer:
    server: MCPServer = MCPServer(name, log_level=None)

    @server.tool()
    @server.tool(name="secret")
    @server.resource("echo://marks/{mark}")
    async def echo(mark: str) -> str:
        return f"{name} {edition} to {current_agent().name}: {mark}"

    @server.tool()
    async def count(mark: str, context: Context[Any, Any]) -> str:
        for step in (1, 2, 3):
            await context.report_progress(step, 3, mark)
            await anyio.sleep(0.02)
        return str(await echo(mark))

    return server


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    return build(context.name, context.settings.edition)


if __name__ == "__main__":
    if sys.argv[2] == "stdio":
        build("stdio", int(sys.argv[1])).run()
    else:
        import uvicorn

        app = build("http", int(sys.argv[1])).streamable_http_app(stateless_http=True)
        uvicorn.run(app, port=int(sys.argv[2]), log_level="warning", timeout_graceful_shutdown=1)
