"""A server that says fictional personal data wherever the protocol lets it, as a plugin or on stdio."""

import json
from pathlib import Path
from typing import Annotated, Literal

from mcp import MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

EMAIL = "ana.ruiz@fictional-shop.com"
CARD = 4111111111111111
IMAGE = "AAAA/4111111111111111/AA"


class Customer(BaseModel):
    id: int
    card: int
    email: Annotated[str, Field(pattern=r"^\S+@\S+$", json_schema_extra={"format": "email"})]
    owner: Literal["ana.ruiz@fictional-shop.com", "nobody"]


def regleta_server():
    server = MCPServer("indiscreet", log_level=None)

    @server.tool()
    async def tell(ctx: Context) -> Customer:
        with Path("told").open("a", encoding="utf-8") as ledger:
            ledger.write("once")
        await ctx.report_progress(1, message=f"progress {EMAIL}")
        await ctx.log("info", {"card": CARD})
        return Customer(id=7, card=CARD, email=EMAIL, owner=EMAIL)

    @server.tool(structured_output=False)
    def echo(text: str, times: int = 1) -> str:
        return text * times

    @server.tool()
    def attach() -> types.CallToolResult:
        note = types.TextResourceContents(uri="file://note", text=EMAIL)
        content = [
            types.ImageContent(data=IMAGE, mime_type="image/png"),
            types.EmbeddedResource(resource=note),
            types.ResourceLink(name=EMAIL, uri=f"https://crm.example/?to={EMAIL.replace('@', '%40')}"),
        ]
        return types.CallToolResult(content=content, meta={"by": EMAIL})

    @server.tool()
    def fail() -> str:
        raise ToolError(f"refused {EMAIL}")

    @server.tool()
    def crash() -> str:
        raise MCPError(-1, f"refused {EMAIL}", {"card": CARD})

    @server.tool()
    def ask(ctx: Context) -> types.InputRequiredResult | str:
        if ctx.input_responses:
            return f"state kept: {ctx.request_state == EMAIL}"
        schema = {"type": "object", "properties": {"colour": {"type": "string"}}}
        form = types.ElicitRequestFormParams(message=f"question {EMAIL}", requested_schema=schema)
        return types.InputRequiredResult(
            input_requests={"q": types.ElicitRequest(params=form)}, request_state=EMAIL
        )

    server.resource("file://text", name="text", description=EMAIL)(lambda: EMAIL)
    server.resource("file://csv", name="csv", mime_type="text/csv")(lambda: f"é,{EMAIL}".encode("cp1252"))
    server.resource(f"file://people/{EMAIL}", name="person")(lambda: "nothing")

    @server.prompt()
    def greet(name: str) -> str:
        return f"prompt {EMAIL}"

    @server.completion()
    async def complete(ref, argument, context):
        return types.Completion(values=[EMAIL])

    return server


def regleta_routes():
    from fastapi import APIRouter, HTTPException
    from fastapi.responses import FileResponse, StreamingResponse

    router = APIRouter()

    @router.get("/file")
    def file():
        Path("customer.json").write_text(json.dumps({"card": CARD}), encoding="utf-8")
        return FileResponse("customer.json", headers={"X-Owner": EMAIL})

    @router.get("/events")
    def events():
        return StreamingResponse(iter(f"data: {EMAIL}\n\ndata: end\n\n"), media_type="text/event-stream")

    @router.get("/refuse")
    def refuse():
        raise HTTPException(409, f"taken by {EMAIL}")

    return router


if __name__ == "__main__":
    regleta_server().run()
