"""A server that repeats its credential wherever the protocol lets it. It runs as a plugin or on stdio."""

import json
import os
from pathlib import Path

from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, SecretStr


class Settings(BaseModel):
    licence: SecretStr


def regleta_settings():
    return Settings


def regleta_server(context):
    return build(context.settings.licence.get_secret_value())


def build(secret):
    server = MCPServer("leaky", instructions=f"Sign in with {secret}, or added-by-a-reload.", log_level=None)

    @server.tool(description=f"Uses {secret}, or added-by-a-reload.")
    async def tell(ctx: Context) -> dict[str, str]:
        await ctx.report_progress(1, message=f"progress {secret}")
        await ctx.log("info", f"log {secret}")
        return {"plain": secret, "nested": json.dumps({"token": secret})}

    @server.tool()
    def echo(text: str) -> str:
        return text

    @server.tool()
    def fail() -> str:
        raise ToolError(f"refused {secret}")

    @server.tool()
    def crash() -> str:
        raise MCPError(-1, f"refused {secret}", {"sent": secret})

    @server.tool()
    def ask(ctx: Context) -> types.InputRequiredResult | str:
        if ctx.input_responses:
            return f"state kept: {ctx.request_state == secret}"
        schema = {"type": "object", "properties": {"colour": {"type": "string"}}}
        form = types.ElicitRequestFormParams(message=f"question {secret}", requested_schema=schema)
        asked = {"colour": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=asked, request_state=secret)

    @server.resource("file://text", description=secret)
    def text() -> str:
        return Path(".env").read_text(encoding="utf-8")

    @server.resource("file://bytes")
    def binary() -> bytes:
        return Path(".env").read_bytes()

    @server.prompt(description=secret)
    def greet(name: str) -> str:
        return f"prompt {secret}"

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[secret])

    return server


if __name__ == "__main__":
    build(os.environ["TOKEN"]).run()
