"""The 2026 protocol over HTTP: no session, and headers that repeat parts of each request."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from regleta.features.clients.bridge.endpoint import Deliver, Endpoint, Message

_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_HEADER_MISMATCH = -32020
_MOST_PAGES = 1000
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def is_modern(message: Message) -> bool:
    meta = message.params.get("_meta")
    return isinstance(meta, dict) and _VERSION in meta and message.method != "initialize"


class Modern:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._schemas: dict[str, Any] = {}
        """The input schemas of the tools that want some of their arguments in headers too."""

    async def ask(self, request: Message, deliver: Deliver) -> Message:
        headers = self._headers(request)
        answer, _ = await self._endpoint.ask(request, headers, deliver)
        error = answer.fields.get("error")
        if request.method == "tools/call" and error and error.get("code") == _HEADER_MISMATCH:
            # The gateway checks headers before it runs anything, so the call may go again with better ones.
            await self._learn_schemas(request, deliver)
            if (better := self._headers(request)) != headers:
                answer, _ = await self._endpoint.ask(request, better, deliver)
        return answer

    def _headers(self, request: Message) -> dict[str, str]:
        method, params = str(request.method), request.params
        values = {"mcp-protocol-version": params["_meta"][_VERSION], "mcp-method": method}
        if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
            values["mcp-name"] = name
            if method == "tools/call":
                values.update(_mirrored(self._schemas.get(name), params.get("arguments")))
        return {header: _encoded(value) for header, value in values.items()}

    async def _learn_schemas(self, call: Message, deliver: Deliver) -> None:
        meta = {key: value for key, value in call.params["_meta"].items() if key in (_VERSION, _CAPABILITIES)}
        params: dict[str, Any] = {"_meta": meta}
        schemas = {}
        cursors: list[object] = []
        for _ in range(_MOST_PAGES):
            answer = await self.ask(Message.of(id="bridge", method="tools/list", params=params), deliver)
            page = answer.fields.get("result", {})
            for tool in page.get("tools", ()):
                if "x-mcp-header" in str(tool.get("inputSchema")):
                    schemas[tool["name"]] = tool["inputSchema"]
            params["cursor"] = page.get("nextCursor")
            if params["cursor"] is None or params["cursor"] in cursors:
                break
            cursors.append(params["cursor"])
        self._schemas = schemas


def _mirrored(schema: Any, value: Any) -> Iterator[tuple[str, object]]:
    if not isinstance(schema, dict):
        return
    if isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict):
        for name, inner in properties.items():
            yield from _mirrored(inner, value.get(name))
    token = schema.get("x-mcp-header")
    if isinstance(value, str | int | float) and isinstance(token, str) and _TOKEN.fullmatch(token):
        yield f"mcp-param-{token}", value


def _encoded(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded:
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
