"""MCP handlers: each one takes the arguments, calls a use case and words the answer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.mcpserver import MCPServer

from regleta import RegletaError, __version__
from regleta_sql.application.catalogue import Catalogue
from regleta_sql.application.lifetime import opened
from regleta_sql.application.port import Database
from regleta_sql.application.statements import Statements
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits
from regleta_sql.server.schema import add_schema_texts, add_schema_tools
from regleta_sql.server.statements import add_execute, add_reading_tools

SAMPLE_NOTICE = (
    "This is a sample: a fictional shop. "
    'For real data, give the mount settings = { url = "your.db" } in regleta.toml.'
)


def build_server(
    database: Database, limits: Limits, *, mount: str, writable: bool, sample: bool
) -> MCPServer:
    @asynccontextmanager
    async def lifespan(_: MCPServer) -> AsyncIterator[None]:
        try:
            async with opened(database, mount, writable=writable):
                yield
        except SqlError as error:
            raise RegletaError(str(error)) from error

    notice = f" {SAMPLE_NOTICE}" if sample else ""
    server: MCPServer = MCPServer(
        "sql",
        version=__version__,
        instructions=(
            f"A {database.dialect.name} database. Read its schema resource, or find tables with list_tables "
            f"and describe_table, then ask with query.{notice}"
        ),
        lifespan=lifespan,
        log_level=None,
    )
    catalogue = Catalogue(database, limits.timeout)
    statements = Statements(database, catalogue, limits)
    add_reading_tools(server, statements, notice)
    add_schema_tools(server, catalogue, notice)
    add_schema_texts(server, catalogue, notice)
    if writable:
        add_execute(server, statements)
    return server
