"""MCP handlers: each one takes the arguments, calls a use case and words the answer.

They are `async` because none of them waits. The SDK would send a plain `def` to a worker thread.
"""

from datetime import timedelta
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field, StrictFloat, StrictInt, WithJsonSchema

from regleta import __version__
from regleta_template import application, domain

# Strict, so that `true` is no number; a union, so that large integers keep their digits.
Number = Annotated[StrictInt | StrictFloat, WithJsonSchema({"type": "number"})]

READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)


def build_server(check_health: application.CheckHealth) -> MCPServer:
    server: MCPServer = MCPServer(
        "template",
        version=__version__,
        instructions="Sample tools that show how a plugin is written, and a check of the gateway's health.",
        log_level=None,
    )

    @server.tool(annotations=READ_ONLY)
    async def greet(name: Annotated[str, Field(min_length=1, description="Who to greet")]) -> str:
        """Greet someone by name."""
        return application.greet(name)

    @server.tool(annotations=READ_ONLY)
    async def calculate(operation: domain.Operation, a: Number, b: Number) -> str:
        """Add, subtract, multiply or divide two numbers."""
        return f"{_digits(a)} {operation} {_digits(b)} = {_calculate(operation, a, b)}"

    @server.tool(annotations=READ_ONLY)
    async def health_check() -> str:
        """Say whether the gateway is healthy, or degraded because a mount has failed."""
        health = check_health()
        return (
            f"Status: {health.status} | Uptime: {_duration(health.uptime)} | Version: {health.version}"
            f" | Timestamp: {health.checked_at.isoformat(timespec='seconds')}"
        )

    @server.tool(annotations=READ_ONLY)
    async def sumar(a: Number, b: Number) -> Number:
        """Suma dos números."""
        return _calculate("add", a, b)

    @server.resource("info://app", name="app", mime_type="text/plain")
    async def app_info() -> str:
        """What this server is."""
        return (
            f"Regleta {__version__}, a plugin-based MCP gateway. "
            "This resource comes from its template plugin, a sample for plugin authors to copy."
        )

    @server.resource("greeting://{name}", mime_type="text/plain")
    async def greeting(name: str) -> str:
        """A greeting for any name."""
        return application.greet(name)

    @server.prompt(name="explicar-concepto")
    async def explain(concepto: Annotated[str, Field(description="El concepto que se explica")]) -> str:
        """Pide una explicación sencilla de un concepto."""
        return f"Explica el concepto «{concepto}» con palabras sencillas y termina con un ejemplo práctico."

    return server


def _calculate(operation: domain.Operation, a: domain.Number, b: domain.Number) -> domain.Number:
    try:
        return domain.calculate(operation, a, b)
    except domain.CalculationError as error:
        # The SDK withholds the text of any exception but ToolError.
        raise ToolError(str(error)) from error


def _digits(number: domain.Number) -> str:
    return str(number).removesuffix(".0")


def _duration(time: timedelta) -> str:
    minutes, seconds = divmod(time.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    larger = f"{time.days}d {hours}h " if time.days else f"{hours}h " if hours else ""
    return f"{larger}{minutes}m {seconds}s"
