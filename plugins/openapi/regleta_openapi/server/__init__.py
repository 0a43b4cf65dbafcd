"""The MCP server: one tool for each operation."""

import asyncio
import logging
from contextlib import aclosing
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, Tool, ToolAnnotations

from regleta_openapi.adapters.validation import check_arguments, parse_json_text
from regleta_openapi.adapters.web import Web
from regleta_openapi.application import Api
from regleta_openapi.domain.errors import CallError
from regleta_openapi.domain.operations import Operation
from regleta_openapi.domain.requests import Request, build_request
from regleta_openapi.server.results import failure, result_of

logger = logging.getLogger(__name__)


class ApiServer(MCPServer[Any]):
    """Its tools come from schemas and not from functions, so it lists and calls them itself."""

    def __init__(self, mount: str, api: Api, web: Web, *, allow_slashes: bool) -> None:
        super().__init__(mount, lifespan=lambda _: aclosing(web), log_level=None)
        self._operations = {operation.name: operation for operation in api.operations}
        self._tools = [_tool(operation) for operation in api.operations]
        self._web = web
        self._allow_slashes = allow_slashes
        for problem in api.skipped:
            logger.warning("Mount %s skips %s", mount, " ".join(problem.split()))

    async def list_tools(self) -> list[Tool]:
        return self._tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult:
        if name not in self._operations:
            return failure(f"There is no tool {name!r}.")
        operation = self._operations[name]
        try:
            request = await asyncio.to_thread(self._request, operation, arguments)
            answer = await self._web.send(request)
            return await asyncio.to_thread(result_of, answer, operation, self._web.secrets)
        except CallError as error:
            return failure(str(error))

    def _request(self, operation: Operation, arguments: dict[str, Any]) -> Request:
        # Models write null for a parameter that they mean to leave out. In a body it is a value.
        given = {k: v for k, v in arguments.items() if v is not None or k not in operation.parameters}
        given = parse_json_text(operation.input_schema, given)
        check_arguments(operation.input_schema, given)
        try:
            return build_request(operation, given, allow_slashes=self._allow_slashes)
        except (ValueError, RecursionError) as error:
            raise CallError(f"The arguments cannot be written as a request: {error}.") from None


def _tool(operation: Operation) -> Tool:
    reads = operation.method in ("GET", "HEAD", "OPTIONS")
    return Tool(
        name=operation.name,
        title=operation.title,
        description=operation.description,
        input_schema=operation.input_schema,
        annotations=ToolAnnotations(
            read_only_hint=reads,
            # HTTP does not promise that a POST only adds.
            destructive_hint=not reads,
            idempotent_hint=operation.method not in ("POST", "PATCH"),
            open_world_hint=True,
        ),
    )
