"""A server whose every answer says who gave it, to whom, and for which request.

It is a plugin, and also a program that takes an edition and then a port or, for stdio, its name.
"""

import sys
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from regleta import MountContext, current_agent, hookimpl

TOKEN_OF = "token-of-"
CARD = "4111 1111 1111 1111"
PADDING = "~"


def padded(text: str) -> str:
    """Two parts under a limit of 1 KB, each of which says whose it is."""
    return text.ljust(1100, PADDING) + text


class Settings(BaseModel):
    edition: int


def build(name: str, edition: int) -> MCPServer:
    server: MCPServer = MCPServer(name, log_level=None)

    @server.tool()
    @server.tool(name="secret")
    @server.resource("echo://marks/{mark}")
    async def echo(mark: str, context: Context[Any, Any]) -> str:
        request = context.request_context.request if name == "http" else None
        bearer = request.headers.get("Authorization") if request else None
        caller = bearer.removeprefix(f"Bearer {TOKEN_OF}") if bearer else current_agent().name
        return f"{name} {edition} to {caller}: {mark}"

    @server.tool()
    async def count(mark: str, context: Context[Any, Any]) -> str:
        for step in (1, 2, 3):
            await context.report_progress(step, 3, mark)
            await anyio.sleep(0.02)
        return str(await echo(mark, context))

    @server.tool()
    async def sign(mark: str, signer: str, context: Context[Any, Any]) -> str:
        return f"{await echo(mark, context)} by {signer}"

    @server.tool()
    async def card(mark: str, context: Context[Any, Any]) -> str:
        return f"{await echo(mark, context)} with {CARD}"

    @server.tool()
    async def long(mark: str, context: Context[Any, Any]) -> str:
        return padded(await echo(mark, context))

    return server


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    return build(context.name, context.settings.edition)


if __name__ == "__main__":
    if not sys.argv[2].isdigit():
        build(sys.argv[2], int(sys.argv[1])).run()
    else:
        import uvicorn

        app = build("http", int(sys.argv[1])).streamable_http_app(stateless_http=True)
        uvicorn.run(app, port=int(sys.argv[2]), log_level="warning", timeout_graceful_shutdown=1)
