"""`regleta demo`: a client's first steps, against a real gateway on stdio."""

import sys
import tempfile
from pathlib import Path
from typing import TextIO

from regleta.cli.client import describe_block
from regleta.cli.local import run


def demo() -> None:
    """Start a gateway on stdio, then use a tool, a resource and a prompt."""
    with tempfile.TemporaryDirectory() as folder:
        # A config of its own, so that the user's mounts and keys play no part.
        config = Path(folder) / "regleta.toml"
        config.write_text('plugins = ["template"]\n')
        run(_tour(config, sys.stdout))


async def _tour(config: Path, out: TextIO) -> None:
    from mcp import Client, StdioServerParameters, stdio_client, types

    def show(step: str, *lines: str) -> None:
        print(step, *(f"   {line}" for line in lines), sep="\n", end="\n\n", file=out)

    arguments = ["-m", "regleta", "serve", "--stdio", "--config", str(config)]
    arguments += ["--data-dir", str(config.with_name("data"))]
    server = StdioServerParameters(command=sys.executable, args=arguments)
    print("Starting `regleta serve --stdio` with the template plugin.\n", file=out, flush=True)
    with config.with_name("stderr.log").open("w") as log:
        async with Client(stdio_client(server, errlog=log)) as client:
            tools = (await client.list_tools()).tools
            show("1. Discover the tools", *(f"{tool.name}: {tool.description}" for tool in tools))

            added = await client.call_tool("template_sumar", {"a": 5, "b": 3})
            show("2. Call sumar with a=5 and b=3", *(describe_block(b.model_dump()) for b in added.content))

            contents = (await client.read_resource("info://app")).contents
            show(
                "3. Read info://app", *(c.text for c in contents if isinstance(c, types.TextResourceContents))
            )

            messages = (await client.get_prompt("explicar-concepto", {"concepto": "MCP"})).messages
            rendered = (
                f"{message.role}: {describe_block(message.content.model_dump())}" for message in messages
            )
            show("4. Render the prompt explicar-concepto with concepto=MCP", *rendered)
