"""A server that uses every feature of the protocol, to see what survives the gateway."""

import asyncio
import sys
import time
import warnings
from pathlib import Path
from typing import Annotated, Any

from mcp import MCPDeprecationWarning, MCPError, types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, RootModel

from regleta import current_agent

PLUGIN = "from tests.support.probe import build_server\ndef regleta_server(): return build_server()"
BIG = 2**63 - 1


class Colour(BaseModel):
    colour: str


class Numbers(RootModel[list[int]]):
    pass


def ask_colour() -> Elicit[Colour]:
    return Elicit("Which colour?", Colour)


def build_server():
    warnings.filterwarnings("ignore", category=MCPDeprecationWarning)
    server = MCPServer("probe", instructions="Probe with care.", log_level=None)
    _add_plain_tools(server)
    _add_talking_tools(server)

    @server.resource("note://first", mime_type="text/plain")
    def first() -> str:
        return "the first note"

    @server.resource("note://by-name/{name}")
    def by_name(name: str) -> str:
        return f"a note on {name}"

    @server.resource("https://example.com/served")
    def served() -> str:
        return "served by the mount"

    @server.resource("ui://page", mime_type="text/html;profile=mcp-app")
    def page() -> str:
        return "<p>page</p>"

    @server.prompt()
    def review(topic: str) -> list[Any]:
        link = types.ResourceLink(name="first", uri="note://first")
        return [f"Review {topic}.", {"role": "user", "content": link}]

    @server.completion()
    async def complete(ref, argument, context):
        target = ref.name if isinstance(ref, types.PromptReference) else ref.uri
        return types.Completion(values=[f"{target}:{argument.value}"])

    return server


def _add_plain_tools(server):
    @server.tool()
    async def echo(value: Any = None) -> dict[str, Any]:
        return {"value": value}

    @server.tool()
    def whoami() -> dict[str, Any]:
        agent = current_agent()
        return {"name": agent.name, "scopes": sorted(agent.scopes), "payroll": "payroll" in agent.scopes}

    @server.tool()
    async def numbers() -> Numbers:
        return Numbers([1, 2])

    @server.tool(
        title="Links",
        annotations=types.ToolAnnotations(read_only_hint=True),
        meta={"ui": {"resourceUri": "ui://page"}, "example.com/big": BIG},
    )
    async def links() -> types.CallToolResult:
        uris = ["note://first", "https://example.com/served", "https://example.com/web", "data:,hello"]
        embedded = types.TextResourceContents(uri="note://by-name/x", text="see note://first")
        return types.CallToolResult(
            content=[
                *(types.ResourceLink(name="link", uri=uri) for uri in uris),
                types.EmbeddedResource(resource=embedded),
            ],
            structured_content={"uri": "note://first", "big": BIG, "nothing": None},
            _meta={"example.com/trace": [1, None]},
        )

    @server.tool()
    async def refuse() -> str:
        raise MCPError(4242, "Refused on purpose.", {"why": ["because", BIG]})

    @server.tool()
    async def wait(seconds: float, marker: str = "") -> str:
        """Writes `started` to the marker file, and `cancelled` if it is."""
        if marker:
            Path(marker).write_text("started")
        try:
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            if marker:
                Path(marker).write_text("cancelled")
            raise
        return "waited"

    @server.tool()
    def block(seconds: float, marker: str = "") -> str:
        if marker:
            Path(marker).write_text("started")
        time.sleep(seconds)
        return "blocked"


def _add_talking_tools(server):
    @server.tool()
    async def count(ctx: Context, label: str = "step") -> str:
        for step in (1, 2):
            await ctx.report_progress(step, 2, f"{label} {step}")
        await ctx.debug(f"{label} detail")
        await ctx.warning(f"{label} warning")
        return "counted"

    @server.tool()
    async def paint(choice: Annotated[Colour, Resolve(ask_colour)]) -> str:
        return f"painted {choice.colour}"

    @server.tool()
    async def grow(ctx: Context, name: str) -> str:
        server.add_tool(lambda: "grown", name=name)
        if ctx.protocol_version == types.LATEST_PROTOCOL_VERSION:
            await ctx.notify_tools_changed()
        else:
            await ctx.session.send_tool_list_changed()
        return "ok"

    @server.tool()
    async def touch(ctx: Context, uri: str) -> str:
        if ctx.protocol_version == types.LATEST_PROTOCOL_VERSION:
            await ctx.notify_resource_updated(uri)
        else:
            await ctx.session.send_resource_updated(uri)
        return "ok"


if __name__ == "__main__":
    transport, *port = sys.argv[1:] or ["stdio"]
    build_server().run(transport, **({"port": int(port[0])} if port else {}))
