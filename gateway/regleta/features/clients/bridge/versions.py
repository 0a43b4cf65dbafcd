"""What each protocol version adds over HTTP: a handshake and a session, or routing headers."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import anyio

from regleta.errors import CallFailed
from regleta.features.clients.bridge.endpoint import (
    SESSION_HEADER,
    Deliver,
    Endpoint,
    Message,
    NoStream,
    SessionExpired,
)

_RETRY = 1
_MAX_REPLAYED = 10_000

_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
_HEADER_MISMATCH = -32020
_MAX_PAGES = 1000
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Legacy:
    """The older protocols: a handshake, and a session if the gateway keeps them."""

    def __init__(self, endpoint: Endpoint, deliver: Deliver) -> None:
        self._endpoint = endpoint
        self._deliver = deliver
        self._headers: dict[str, str] = {}
        self._handshake: Message | None = None
        self._to_replay: dict[str | None, Message] = {}
        """What a new session must be told again: subscriptions by their URI, and under None the log level."""
        self._renewing = anyio.Lock()
        self._opened = anyio.Event()

    @property
    def has_session(self) -> bool:
        return SESSION_HEADER in self._headers

    async def request(self, request: Message) -> Message:
        if request.method == "initialize":
            answer, headers = await self._initialize(request)
            if headers:
                self._handshake, self._headers, self._to_replay = request, headers, {}
                self._opened.set()
            return answer
        headers = self._headers
        try:
            answer, _ = await self._endpoint.request(request, headers, self._deliver)
        except SessionExpired:
            await self._renew(headers)
            answer, _ = await self._endpoint.request(request, self._headers, self._deliver)
        if "result" in answer.fields:
            self._remember(request)
        return answer

    async def send(self, message: Message) -> None:
        await self._endpoint.send("POST", self._headers, message.raw, self._deliver)

    async def listen(self) -> None:
        """Keep open the stream on which a session gets what belongs to no request."""
        while True:
            headers, self._opened = self._headers, anyio.Event()
            with suppress(CallFailed):
                try:
                    if self.has_session:
                        await self._endpoint.send("GET", headers, None, self._deliver)
                except NoStream:
                    await self._opened.wait()
                except SessionExpired:
                    await self._renew(headers)
                    await anyio.sleep(_RETRY / 10)  # A balancer may send each request to another process.
            with anyio.move_on_after(_RETRY if self.has_session else None):
                await self._opened.wait()

    async def close(self) -> None:
        if self.has_session:
            with anyio.move_on_after(1), suppress(CallFailed):
                await self._endpoint.send("DELETE", self._headers, None, self._deliver)

    async def _initialize(self, request: Message) -> tuple[Message, dict[str, str]]:
        """The answer, and the headers for what follows it: none if it was refused."""
        answer, session = await self._endpoint.request(request, {}, self._deliver)
        headers = {
            "mcp-protocol-version": answer.fields.get("result", {}).get("protocolVersion"),
            SESSION_HEADER: session if "result" in answer.fields else None,
        }
        return answer, {name: value for name, value in headers.items() if value}

    async def _renew(self, stale: dict[str, str]) -> None:
        """A stdio client initializes once, so after a restart of the gateway the bridge does it instead."""
        async with self._renewing:
            if self._headers is not stale or self._handshake is None:
                return
            _, headers = await self._initialize(self._handshake)
            if not headers:
                raise CallFailed("The gateway has ended the session, and refuses a new one.")
            ready = Message.of(method="notifications/initialized")
            await self._endpoint.send("POST", headers, ready.raw, self._deliver)
            for request in list(self._to_replay.values()):
                await self._endpoint.request(request, headers, self._deliver)
            self._headers = headers
            self._opened.set()

    def _remember(self, request: Message) -> None:
        if request.method == "logging/setLevel":
            self._to_replay[None] = request
        elif request.method == "resources/subscribe" and len(self._to_replay) < _MAX_REPLAYED:
            self._to_replay[request.params["uri"]] = request
        elif request.method == "resources/unsubscribe":
            self._to_replay.pop(request.params["uri"], None)


def is_modern(message: Message) -> bool:
    meta = message.params.get("_meta")
    return isinstance(meta, dict) and _VERSION in meta and message.method != "initialize"


class Modern:
    """The 2026 protocol: no session, and headers that repeat parts of each request."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._schemas: dict[str, Any] = {}
        """The input schemas of the tools that want some of their arguments in headers too."""

    async def request(self, request: Message, deliver: Deliver) -> Message:
        headers = self._headers(request)
        answer, _ = await self._endpoint.request(request, headers, deliver)
        error = answer.fields.get("error")
        if request.method == "tools/call" and error and error.get("code") == _HEADER_MISMATCH:
            # The gateway checks headers before it runs anything, so the call may go again with better ones.
            await self._learn_schemas(request, deliver)
            if (better := self._headers(request)) != headers:
                answer, _ = await self._endpoint.request(request, better, deliver)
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
        for _ in range(_MAX_PAGES):
            answer = await self.request(Message.of(id="bridge", method="tools/list", params=params), deliver)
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
