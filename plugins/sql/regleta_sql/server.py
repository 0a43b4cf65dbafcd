"""MCP handlers: each one takes the arguments, calls a use case and words the answer."""

import inspect
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any

from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, CallToolResult, TextContent, ToolAnnotations
from pydantic import AfterValidator, BaseModel, Field

from regleta import __version__
from regleta_sql.application.catalogue import SCHEMA_URI, Catalogue, Description
from regleta_sql.application.database import opened
from regleta_sql.application.saved import SavedQueries
from regleta_sql.application.statements import Statements
from regleta_sql.domain.errors import SqlError, shortened
from regleta_sql.domain.names import dotted, full_name, sql_name
from regleta_sql.domain.results import QueryResult, as_json
from regleta_sql.domain.saved import ParameterType, SavedQuery
from regleta_sql.domain.schema import Column, Index, Table
from regleta_sql.domain.search import LONGEST_SEARCH

_READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)

_SAMPLE = "This is a sample: a fictional shop."
_SAMPLE_HOLDS = "It holds a shop's customers, products, orders and sales by date. "
_REAL_DATA = 'For real data, give the mount settings = { url = "your.db" } in regleta.toml.'

_COLUMNS_IN_A_LIST = 30
_COMMENT_IN_A_LIST = 200
_LONGEST_TEXT = 1000
_MOST_REFERENCES = 100
_LONGEST_DECLARATION = 10_000
_MOST_VALUES = 1000
_MOST_CHECKS = 200

Sql = Annotated[str, Field(description="One statement, which runs as written")]
Params = Annotated[
    dict[str, Any] | None,
    Field(description='Values for the :name placeholders in sql, such as {"city": "Lima"}'),
]

_MOST_LISTED = 200
_MOST_MATCHES = 25


@dataclass(frozen=True)
class Answers:
    """The sample says what it is in each answer, as a model may never have read a description."""

    sample: bool

    @property
    def notice(self) -> str:
        """To end a description with."""
        return f" {_SAMPLE} {_REAL_DATA}" if self.sample else ""

    def of(self, content: dict[str, Any]) -> CallToolResult:
        if self.sample:
            content = {**content, "note": f"{content.get('note', '')} {_SAMPLE}".lstrip()}
        # The SDK's own text would put every value on an indented line.
        return CallToolResult(content=[TextContent(text=as_json(content))], structured_content=content)

    @contextmanager
    def as_tool_error(self) -> Iterator[None]:
        try:
            yield
        except SqlError as error:
            raise ToolError(f"{error}{self.notice}") from error


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]] = Field(description="Each row has one value for each of the columns, in order")
    truncated: bool = Field(description="Whether the statement has more rows than these")
    note: str = Field("", description="What else to know of these rows, if anything")
    warnings: list[str] = Field([], description="What the database warned of, if anything")


class Written(Rows):
    rows_affected: int | None = Field(description="Null for a statement that has no such count")


def _iso_date(text: str) -> str:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise ValueError("write a date as YYYY-MM-DD")
    return date.fromisoformat(text).isoformat()


def _int64(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise ValueError("the integer must fit in 64 bits")
    return number


_PARAMETER_TYPES: dict[ParameterType, object] = {
    "string": str,
    "integer": Annotated[int, Field(strict=True), AfterValidator(_int64)],
    "number": Annotated[float, Field(strict=True, allow_inf_nan=False)],
    "boolean": Annotated[bool, Field(strict=True)],
    "date": Annotated[str, Field(json_schema_extra={"format": "date"}), AfterValidator(_iso_date)],
}


def build_server(
    statements: Statements, saved: SavedQueries, *, mount: str, writable: bool, sample: bool
) -> MCPServer:
    database, catalogue, answers = statements.database, statements.catalogue, Answers(sample)
    # Every agent gets the same instructions, and one may be allowed the saved queries alone.
    instructions = (
        "These tools answer from a database. Prefer one that was made for the question."
        if saved.queries
        else f"A {database.dialect.name} database. Read its schema resource, or find tables with list_tables "
        "and describe_table, then ask with query."
    )

    @asynccontextmanager
    async def lifespan(_: MCPServer) -> AsyncIterator[None]:
        async with opened(database, mount, writable=writable):
            await saved.start()
            yield

    server: MCPServer = MCPServer(
        "sql",
        version=__version__,
        instructions=instructions + answers.notice,
        lifespan=lifespan,
        log_level=None,
    )
    _add_reading_tools(server, statements, answers)
    _add_schema_tools(server, catalogue, answers)
    _add_schema_texts(server, catalogue, answers)
    if writable:
        _add_execute(server, statements, answers)
    for query in saved.queries:
        _add_saved_query(server, saved, query, answers)
    return server


def _add_reading_tools(server: MCPServer, statements: Statements, answers: Answers) -> None:
    dialect, limits = statements.database.dialect.name, statements.limits
    holds = _SAMPLE_HOLDS if answers.sample else ""

    @server.tool(
        description=(
            f"Run one read-only SQL statement on a {dialect} database, whose tables list_tables and "
            f"describe_table show. {holds}"
            f"Returns at most {limits.max_rows} rows and {limits.max_bytes:,} bytes; if "
            "`truncated` is true there are more, so aggregate, filter, or page with ORDER BY and OFFSET. "
            "Exact decimals and integers past 2^53 arrive as strings, and binary values as base64."
            f"{answers.notice}"
        ),
        annotations=_READ_ONLY,
    )
    async def query(sql: Sql, params: Params = None) -> Annotated[CallToolResult, Rows]:
        with answers.as_tool_error():
            return answers.of(vars(await statements.query(sql, params)))

    @server.tool(
        description=f"Show how {dialect} would run a query, without running it.{answers.notice}",
        annotations=_READ_ONLY,
    )
    async def explain(
        sql: Annotated[str, Field(description="The query itself, with no EXPLAIN before it")],
        params: Params = None,
    ) -> Annotated[CallToolResult, Rows]:
        with answers.as_tool_error():
            return answers.of(vars(await statements.explain(sql, params)))


def _add_saved_query(server: MCPServer, saved: SavedQueries, query: SavedQuery, answers: Answers) -> None:
    async def run(**arguments: object) -> CallToolResult:
        with answers.as_tool_error():
            return answers.of(vars(await saved.run(query, arguments)))

    # The SDK reads a tool's schema from its signature. As an alias, a parameter may be named `from`.
    parameters = [
        inspect.Parameter(
            f"parameter_{position}",
            inspect.Parameter.KEYWORD_ONLY,
            annotation=Annotated[_PARAMETER_TYPES[kind], Field(alias=name)],
        )
        for position, (name, kind) in enumerate(query.parameters.items())
    ]
    signature = inspect.Signature(parameters, return_annotation=Annotated[CallToolResult, Rows])
    run.__signature__ = signature  # type: ignore[attr-defined]
    description = query.description or f"Run the saved query {query.name}."
    server.add_tool(run, query.name, description=description + answers.notice, annotations=_READ_ONLY)


def _add_execute(server: MCPServer, statements: Statements, answers: Answers) -> None:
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
        if done.warnings:
            content["warnings"] = list(done.warnings)
        if done.withheld:
            content["note"] = "The statement ran. Its rows are withheld, because you may not use query."
        return answers.of(content)


def _add_schema_tools(server: MCPServer, catalogue: Catalogue, answers: Answers) -> None:
    @server.tool(
        description=(
            f"List the database's tables and views, up to {_MOST_LISTED}. With `search`, the {_MOST_MATCHES} "
            f"whose names, columns and comments match best, with their columns.{answers.notice}"
        ),
        annotations=_READ_ONLY,
    )
    async def list_tables(
        search: Annotated[
            str | None,
            Field(description="A few words, such as `customer invoices`", max_length=LONGEST_SEARCH),
        ] = None,
    ) -> CallToolResult:
        wanted = (search or "").strip()
        with answers.as_tool_error():
            tables, note = await catalogue.tables(wanted)
        listing = _listing(tables, _MOST_MATCHES if wanted else _MOST_LISTED, with_columns=bool(wanted))
        return answers.of(listing | _present(note=note))

    @server.tool(
        description=(
            "Describe one table or view: its columns with types, comments, allowed and sample values, "
            f"its checks, keys and indexes, the tables that refer to it, and about how many rows it has."
            f"{answers.notice}"
        ),
        annotations=_READ_ONLY,
    )
    async def describe_table(
        table: Annotated[str, Field(description="Its name, or schema.name", max_length=1000)],
    ) -> CallToolResult:
        with answers.as_tool_error():
            return answers.of(_described(await catalogue.describe(table)))


def _add_schema_texts(server: MCPServer, catalogue: Catalogue, answers: Answers) -> None:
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


def _listing(tables: Sequence[Table], most: int, *, with_columns: bool) -> dict[str, Any]:
    entries = [_summary(table, _COMMENT_IN_A_LIST) for table in tables[:most]]
    if with_columns:
        for entry, table in zip(entries, tables, strict=False):
            names = [column.name for column in table.columns]
            entry |= _present(
                columns=names[:_COLUMNS_IN_A_LIST] or None,
                more_columns=len(names[_COLUMNS_IN_A_LIST:]) or None,
            )
    return {"tables": entries, "total": len(tables), "truncated": len(tables) > most}


def _described(description: Description) -> dict[str, Any]:
    table, references = description.table, description.referenced_by
    return {
        **_summary(table, _LONGEST_TEXT),
        "sql_name": sql_name(table, description.dialect),
        "dialect": description.dialect.name,
        "columns": [_column(column, description.samples.get(column.name)) for column in table.columns],
        "primary_key": list(table.primary_key),
        "foreign_keys": [
            {
                "columns": list(key.columns),
                "table": dotted(key.target_schema, key.target),
                "references": list(key.target_columns),
                **_present(on_delete=key.on_delete, on_update=key.on_update),
            }
            for key in table.foreign_keys
        ],
        "referenced_by": [
            {
                "table": full_name(reference.source),
                "columns": list(reference.key.columns),
                "references": list(reference.key.target_columns or table.primary_key),
                **_present(on_delete=reference.key.on_delete, on_update=reference.key.on_update),
            }
            for reference in references[:_MOST_REFERENCES]
        ],
        **_present(more_referenced_by=len(references[_MOST_REFERENCES:]) or None),
        "indexes": [_index(index) for index in table.indexes],
        **_present(
            checks=[_declaration(check) for check in table.checks[:_MOST_CHECKS]] or None,
            more_checks=len(table.checks[_MOST_CHECKS:]) or None,
        ),
    }


def _column(column: Column, samples: list[object] | None) -> dict[str, Any]:
    return _present(
        name=column.name,
        type=column.type,
        nullable=column.nullable,
        default=column.default and shortened(column.default, _LONGEST_TEXT),
        comment=column.comment and shortened(column.comment, _LONGEST_TEXT),
        values=list(column.values[:_MOST_VALUES]) or None,
        more_values=len(column.values[_MOST_VALUES:]) or None,
        generated=_declaration(column.generated),
        identity=column.identity,
        case_insensitive_collation=column.collation,
        details=_declaration(column.type_details),
        samples=samples or None,
    )


def _index(index: Index) -> dict[str, Any]:
    """`unique` is of the whole table, which a partial index does not promise."""
    return _present(
        name=index.name,
        columns=[_declaration(part) for part in index.columns],
        unique=index.unique and not index.where,
        **{"unique_where" if index.unique else "where": _declaration(index.where)},
    )


def _declaration(text: str | None) -> str | None:
    return text and shortened(text, _LONGEST_DECLARATION)


def _summary(table: Table, longest_comment: int) -> dict[str, Any]:
    return _present(
        name=full_name(table),
        kind=table.kind,
        row_estimate=table.row_estimate,
        comment=table.comment and shortened(table.comment, longest_comment),
        problem=table.problem,
    )


def _present(**fields: object) -> dict[str, Any]:
    """What a table lacks is left out."""
    return {name: value for name, value in fields.items() if value is not None}
