"""The tools, the resource and the prompt that show the schema."""

from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, CallToolResult
from pydantic import Field

from regleta_sql.application.access import SCHEMA_URI
from regleta_sql.application.catalogue import Catalogue
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.search import LONGEST_SEARCH
from regleta_sql.server.answers import READS, Answers
from regleta_sql.server.tables import described, listing

_MOST_LISTED = 200
_MOST_MATCHES = 25


def add_schema_tools(server: MCPServer, catalogue: Catalogue, answers: Answers) -> None:
    @server.tool(
        description=(
            f"List the database's tables and views, up to {_MOST_LISTED}. With `search`, the {_MOST_MATCHES} "
            f"whose names, columns and comments match best, with their columns.{answers.notice}"
        ),
        annotations=READS,
    )
    async def list_tables(
        search: Annotated[
            str | None,
            Field(description="A few words, such as `customer invoices`", max_length=LONGEST_SEARCH),
        ] = None,
    ) -> CallToolResult:
        wanted = (search or "").strip()
        with answers.as_tool_error():
            tables = await catalogue.tables(wanted)
        return answers.of(
            listing(tables, _MOST_MATCHES if wanted else _MOST_LISTED, with_columns=bool(wanted))
        )

    @server.tool(
        description=(
            "Describe one table or view: its columns with types, comments and sample values, its keys and "
            f"indexes, the tables that refer to it, and about how many rows it has.{answers.notice}"
        ),
        annotations=READS,
    )
    async def describe_table(
        table: Annotated[str, Field(description="Its name, or schema.name", max_length=1000)],
    ) -> CallToolResult:
        with answers.as_tool_error():
            return answers.of(described(await catalogue.describe(table)))


def add_schema_texts(server: MCPServer, catalogue: Catalogue, answers: Answers) -> None:
    preface = answers.notice and f"--{answers.notice}\n"

    @server.resource(
        SCHEMA_URI,
        description=(
            f"The database's tables and views, with their columns, types, keys and indexes.{answers.notice}"
        ),
        mime_type="text/plain",
    )
    async def schema() -> str:
        try:
            return preface + await catalogue.outline()
        except SqlError as error:
            raise ResourceError(str(error)) from error

    @server.prompt(description=f"Ask the database a question, with the tables that it needs.{answers.notice}")
    async def ask(question: Annotated[str, Field(description="In plain words")]) -> str:
        if not question.strip() or len(question) > LONGEST_SEARCH:
            raise MCPError(INVALID_PARAMS, f"Give a question of 1 to {LONGEST_SEARCH:,} characters.")
        try:
            tables = await catalogue.briefing(question)
        except SqlError as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from error
        return (
            "Answer the question at the end from this database. Write SQL in its dialect and run it with its "
            "query tool. If a table that you need is not here, look for it with list_tables and "
            "describe_table. Show the SQL with your answer, and say so if the rows were truncated.\n\n"
            f"{preface}{tables}\nQuestion: {question}"
        )
