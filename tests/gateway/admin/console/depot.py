"""A fictional warehouse's stdio server, with markup wherever a server can put text."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

MARKUP = '<img src="/injected" class="injected" onerror="alert(1)"><script>alert(2)</script>'
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><script>alert(3)</script></svg>'


class Speed(StrEnum):
    POST = "post"
    COURIER = "courier"


class Address(BaseModel):
    city: str


def build_server():
    server = MCPServer("depot", log_level=None)

    @server.tool(description=f"Ships an order. {MARKUP}")
    def ship(
        order: Annotated[int, Field(description=f"The order. {MARKUP}")],
        speed: Speed = Speed.POST,
        note: str | None = "Handle with care",
        insured: bool = False,
        labels: list[str] | None = None,
        to: Address | None = None,
    ) -> dict[str, Any]:
        return {"order": order, "speed": speed, "note": note, "insured": insured, "labels": labels, "to": to}

    @server.tool()
    def stock() -> dict[str, Any]:
        return {"items": [{"sku": 2**63 - 1, MARKUP: MARKUP}, {"sku": 2, MARKUP: None}], "total": 2}

    @server.tool()
    def photo() -> Image:
        return Image(data=PICTURE.encode(), format="svg+xml")

    @server.tool()
    def jam() -> str:
        raise ToolError(f"The belt is stuck. {MARKUP}")

    @server.resource("depot://shelf/{name}")
    def shelf(name: str) -> str:
        return f"Shelf {name} is full."

    @server.prompt()
    def reorder(product: str) -> str:
        return f"Reorder {product}."

    @server.tool()
    def weigh(load: Annotated[int, Field(json_schema_extra={"properties": {MARKUP: {"type": "kg"}}})]) -> int:
        return load

    # A test changes these between restarts.
    for name, description in json.loads(Path("tools.json").read_text()).items():
        server.add_tool(lambda: "done", name=name, description=description)
    return server


if __name__ == "__main__":
    print(f"Opening the depot. {MARKUP}", file=sys.stderr, flush=True)
    build_server().run()
