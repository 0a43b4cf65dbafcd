"""MCP handlers: each one takes the arguments, calls a use case and words the answer."""

from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

from regleta import __version__
from regleta_sql.application import Reader
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.values import as_json

SAMPLE_NOTICE = (
    "This is a sample: a fictional shop. "
    'For real data, give the mount settings = { url = "your.db" } in regleta.toml.'
)


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]] = Field(description="Each row has one value for each of the columns, in order")
    truncated: bool = Field(description="Whether the query has more rows than these")


def build_server(reader: Reader, *, sample: bool) -> MCPServer:
    dialect, limits = reader.database.dialect.name, reader.limits
    notice = f" {SAMPLE_NOTICE}" if sample else ""
    server: MCPServer = MCPServer(
        "sql",
        version=__version__,
        instructions=f"A {dialect} database. Read its schema resource, then ask with its query tool.{notice}",
        log_level=None,
    )

    @server.tool(
        description=(
            f"Run one read-only SQL statement on a {dialect} database, whose tables are in the schema "
            f"resource. Returns at most {limits.max_rows} rows and {limits.max_bytes:,} bytes; if "
            "`truncated` is true there are more, so aggregate, filter, or page with ORDER BY and OFFSET. "
            f"Integers past 2^53 arrive as strings, and binary values as base64.{notice}"
        ),
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
    async def query(
        sql: Annotated[str, Field(description="One statement, which runs as written")],
        params: Annotated[
            dict[str, Any] | None,
            Field(description='Values for the :name placeholders in sql, such as {"city": "Lima"}'),
        ] = None,
    ) -> Annotated[CallToolResult, Rows]:
        try:
            result = await reader.query(sql, params or {})
        except SqlError as error:
            raise ToolError(str(error)) from error
        answer = {"columns": result.columns, "rows": result.rows, "truncated": result.truncated}
        # The SDK's own text would put every value on an indented line.
        return CallToolResult(content=[TextContent(text=as_json(answer))], structured_content=answer)

    @server.resource(
        "schema://main",
        description=f"The database's tables and views, with their columns, types and keys.{notice}",
        mime_type="text/plain",
    )
    async def schema() -> str:
        try:
            outline = await reader.outline()
        except SqlError as error:
            raise ResourceError(str(error)) from error
        return f"-- {SAMPLE_NOTICE}\n{outline}" if sample else outline

    return server
