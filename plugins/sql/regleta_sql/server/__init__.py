"""MCP handlers: each one takes the arguments, calls a use case and words the answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.mcpserver import MCPServer

from regleta import RegletaError, __version__
from regleta_sql.application.lifetime import opened
from regleta_sql.application.statements import Statements
from regleta_sql.domain.errors import SqlError
from regleta_sql.server.answers import Answers
from regleta_sql.server.schema import add_schema_texts, add_schema_tools
from regleta_sql.server.statements import add_execute, add_reading_tools


def build_server(statements: Statements, *, mount: str, writable: bool, sample: bool) -> MCPServer:
    database, catalogue, answers = statements.database, statements.catalogue, Answers(sample)

    @asynccontextmanager
    async def lifespan(_: MCPServer) -> AsyncIterator[None]:
        try:
            async with opened(database, mount, writable=writable):
                yield
        except SqlError as error:
            raise RegletaError(str(error)) from error

    server: MCPServer = MCPServer(
        "sql",
        version=__version__,
        instructions=(
            f"A {database.dialect.name} database. Read its schema resource, or find tables with list_tables "
            f"and describe_table, then ask with query.{answers.notice}"
        ),
        lifespan=lifespan,
        log_level=None,
    )
    add_reading_tools(server, statements, answers)
    add_schema_tools(server, catalogue, answers)
    add_schema_texts(server, catalogue, answers)
    if writable:
        add_execute(server, statements, answers)
    return server
