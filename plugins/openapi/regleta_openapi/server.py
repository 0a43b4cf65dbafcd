"""The MCP server: one tool for each operation, and an HTTP answer as its result."""

import asyncio
import base64
import json
import logging
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, Tool, ToolAnnotations

from regleta_openapi.adapters.credentials import Secrets
from regleta_openapi.adapters.validation import check_arguments, parse_json_text
from regleta_openapi.adapters.web import HttpClient
from regleta_openapi.application import Api
from regleta_openapi.domain.http import CallError, Response, shown, structured
from regleta_openapi.domain.operations import Operation, base_type, is_json
from regleta_openapi.domain.requests import Request, build_request

_LONGEST_ERROR = 2000
# What a caller needs for its next request. Other headers may hold cookies, and cost tokens.
_USEFUL_HEADERS = ("location", "link", "retry-after", "x-total-count", "x-next-page", "content-range")
# Even if the spec declares them: they hold a login, or describe bytes that the caller does not get.
_WITHHELD_HEADERS = ("set-cookie", "authorization", "content-type", "content-encoding", "transfer-encoding")

logger = logging.getLogger(__name__)


class ApiServer(MCPServer[Any]):
    """Its tools come from schemas and not from functions, so it lists and calls them itself."""

    def __init__(self, mount: str, api: Api, client: HttpClient, *, allow_slashes: bool) -> None:
        super().__init__(mount, lifespan=lambda _: aclosing(client), log_level=None)
        self._operations = {operation.name: operation for operation in api.operations}
        self._tools = [_tool(operation) for operation in api.operations]
        self._client = client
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
            response = await self._client.send(request)
            return await asyncio.to_thread(result_of, response, operation, self._client.secrets)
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


def failure(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


def result_of(response: Response, operation: Operation, secrets: Secrets) -> types.CallToolResult:
    redact = secrets.redact
    declared = (name for name in operation.response_headers if name not in _WITHHELD_HEADERS)
    headers = {
        name: redact(response.headers[name], headers=name in _USEFUL_HEADERS or not response.ok)
        for name in (*_USEFUL_HEADERS, *declared)
        if name in response.headers
    }
    if response.method != operation.method:
        url = redact(shown(response.url))
        headers["note"] = f"The API answered the {operation.method} with 303 See Other. This is GET {url}"
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if not response.ok:
        # Cut last, or half a secret could remain.
        message = "\n".join([redact(response.status_line), *lines, redact(response.text)]).strip()
        return failure(message if len(message) <= _LONGEST_ERROR else f"{message[:_LONGEST_ERROR]}…")
    if not response.content:
        status = {**headers, "status": response.status}
        text = types.TextContent(text=json.dumps(status))
        return types.CallToolResult(content=[text], structured_content=status)
    response = replace(response, content=secrets.redact_data(response.content))
    media_type = base_type(response.headers.get("content-type", ""))
    block = _block(response, media_type)
    is_data = is_json(media_type) or not media_type
    return types.CallToolResult(
        content=[block, types.TextContent(text="\n".join(lines))] if lines else [block],
        structured_content=structured(response.text) if is_data else None,
    )


def _block(response: Response, media_type: str) -> types.ContentBlock:
    if _is_text(response, media_type):
        # The API's own text, in which no number has been rounded.
        return types.TextContent(text=response.text)
    data = base64.b64encode(response.content).decode()
    if media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media_type)
    if media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media_type)
    blob = types.BlobResourceContents(uri=shown(response.url), blob=data, mime_type=media_type or None)
    return types.EmbeddedResource(resource=blob)


def _is_text(response: Response, media_type: str) -> bool:
    if media_type.startswith("text/") or media_type.endswith(("json", "xml", "yaml")):
        return True
    is_media = media_type.startswith(("image/", "audio/", "application/pdf"))
    return not is_media and not any(mark in response.text for mark in "\0\ufffd")
