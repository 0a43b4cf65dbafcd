"""The tools that take SQL."""

from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, ToolAnnotations
from pydantic import BaseModel, Field

from regleta_sql.application.statements import Statements
from regleta_sql.domain.results import QueryResult
from regleta_sql.server.answers import READS, Answers

Sql = Annotated[str, Field(description="One statement, which runs as written")]
Params = Annotated[
    dict[str, Any] | None,
    Field(description='Values for the :name placeholders in sql, such as {"city": "Lima"}'),
]


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]] = Field(description="Each row has one value for each of the columns, in order")
    truncated: bool = Field(description="Whether the statement has more rows than these")
    note: str = Field("", description="What else to know of these rows, if anything")


class Written(Rows):
    rows_affected: int | None = Field(description="Null for a statement that has no such count")


def add_reading_tools(server: MCPServer, statements: Statements, answers: Answers) -> None:
    dialect, limits = statements.database.dialect.name, statements.limits

    @server.tool(
        description=(
            f"Run one read-only SQL statement on a {dialect} database, whose tables list_tables and "
            f"describe_table show. Returns at most {limits.max_rows} rows and {limits.max_bytes:,} bytes; if "
            "`truncated` is true there are more, so aggregate, filter, or page with ORDER BY and OFFSET. "
            "Exact decimals and integers past 2^53 arrive as strings, and binary values as base64."
            f"{answers.notice}"
        ),
        annotations=READS,
    )
    async def query(sql: Sql, params: Params = None) -> Annotated[CallToolResult, Rows]:
        with answers.as_tool_error():
            return answers.of(vars(await statements.query(sql, params)))

    @server.tool(
        description=f"Show how {dialect} would run a query, without running it.{answers.notice}",
        annotations=READS,
    )
    async def explain(
        sql: Annotated[str, Field(description="The query itself, with no EXPLAIN before it")],
        params: Params = None,
    ) -> Annotated[CallToolResult, Rows]:
        with answers.as_tool_error():
            return answers.of(vars(await statements.explain(sql, params)))


def add_execute(server: MCPServer, statements: Statements, answers: Answers) -> None:
    @server.tool(
        description=(
            f"Change a {statements.database.dialect.name} database with one statement, such as INSERT, "
            "UPDATE, DELETE or CREATE TABLE. It is one transaction: committed at once, or rolled back on "
            "error. Returns the number of rows affected, and the rows of a RETURNING clause."
        ),
        annotations=ToolAnnotations(
            read_only_hint=False, destructive_hint=True, idempotent_hint=False, open_world_hint=False
        ),
    )
    async def execute(sql: Sql, params: Params = None) -> Annotated[CallToolResult, Written]:
        with answers.as_tool_error():
            done = await statements.execute(sql, params)
        returned = done.returned or QueryResult([], [], truncated=False)
        content = {"rows_affected": done.rows_affected, **vars(returned)}
        if done.withheld:
            content["note"] = "The statement ran. Its rows are withheld, because you may not use query."
        return answers.of(content)
