"""The protocol on one transport: version negotiation, and each request's envelope."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing, suppress
from itertools import count
from typing import Any

from mcp import MCPError, types
from mcp.shared import inbound
from mcp.types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION, MODERN_PROTOCOL_VERSIONS

from regleta import __version__
from regleta.calls import NOBODY, Result, acting_as
from regleta.mounts.listing import APPS_EXTENSION
from regleta.sdk import TASK_METHODS, TASKS_EXTENSION, Params, Peer
from regleta.upstream import trace_context
from regleta.upstream.transport import (
    Headers,
    Message,
    NotRun,
    Transport,
    TransportError,
    is_response,
    notification,
)

_CLIENT = {"name": "regleta", "version": __version__}
# What the gateway can pass on to some caller. Not roots: on a shared connection, one caller's roots would
# decide what every caller may reach.
_CAPABILITIES = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {},
    "extensions": {APPS_EXTENSION: {"mimeTypes": ["text/html;profile=mcp-app"]}},
}
# Such keys of `_meta` describe the caller's connection to the gateway, not the gateway's to the server.
_RESERVED = "io.modelcontextprotocol/"
_PROBE_WAIT = 2
_NAME_FIELDS = {**inbound.NAME_BEARING_METHODS, **dict.fromkeys(TASK_METHODS, "taskId")}


class Session:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.version = LATEST_HANDSHAKE_VERSION
        self.capabilities: dict[str, Any] = {}
        self.instructions: str | None = None
        self._ids = count(1)
        self._last_capabilities: tuple[types.ClientCapabilities | None, dict[str, Any]] = (None, {})

    @property
    def modern(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS

    async def open(self, *, probe: bool) -> None:
        """Negotiate the protocol version: with `probe` 2026 first, else only if `initialize` is refused."""
        probing = asyncio.ensure_future(self._discover()) if probe else None
        try:
            # Some older servers ignore a method that they do not know, and look just like a slow start.
            if probing and (await asyncio.wait([probing], timeout=_PROBE_WAIT))[0] and probing.result():
                self._adopt(LATEST_MODERN_VERSION, probing.result() or {})
                return
            try:
                await self._initialize()
            except MCPError:
                if not (discovered := await (probing or self._discover())):
                    raise
                self._adopt(LATEST_MODERN_VERSION, discovered)
        finally:
            if probing and not probing.cancel() and not probing.cancelled():
                probing.exception()  # Seen, or asyncio would log it.

    @property
    def extensions(self) -> dict[str, Any]:
        """Those of the server's that work through the gateway."""
        declared = self.capabilities.get("extensions")
        relayed = (APPS_EXTENSION, TASKS_EXTENSION) if self.modern else (APPS_EXTENSION,)
        if not isinstance(declared, dict):
            return {}
        return {name: declared[name] for name in relayed if isinstance(declared.get(name), dict)}

    def can(self, capability: str, feature: str) -> bool:
        declared = self.capabilities.get(capability)
        return isinstance(declared, dict) and bool(declared.get(feature))

    async def request(self, method: str, params: Params) -> Result:
        """A request that the gateway makes for itself, even if some caller's call led to it."""
        with acting_as(NOBODY):
            return await self._result(self.start(method, params))

    async def ping(self) -> None:
        if self.modern:
            await self.request("server/discover", {})
        else:
            with suppress(MCPError):  # Even a refusal is a sign of life.
                await self.request("ping", {})

    async def ping_by_listing(self) -> None:
        """For a server that ignores `ping`: a request that it has answered before."""
        listed = next(
            (name for name in ("tools", "prompts", "resources") if name in self.capabilities), "tools"
        )
        with suppress(MCPError):
            await self.request(f"{listed}/list", {})

    def start(
        self,
        method: str,
        params: Params,
        caller: tuple[str, Peer] | None = None,
        header_arguments: Mapping[tuple[str, ...], str] | None = None,
        version: str | None = None,
    ) -> AsyncGenerator[Message, None]:
        """The messages of one request, made for an agent and its `Peer` or else for the gateway."""
        agent, peer = caller or (None, None)
        request_id = next(self._ids)
        sent = dict(params)
        sent.pop("task", None)  # The tasks of 2025-11-25 are not relayed.
        meta = {
            key: value
            for key, value in (sent.pop("_meta", None) or {}).items()
            if not key.startswith(_RESERVED) and key != "progressToken"
        }
        if peer and "traceparent" not in meta:
            meta |= trace_context.in_headers(peer)
        if peer and peer.progress_token is not None:
            meta["progressToken"] = request_id  # Two callers may well have chosen the same token.
        version = version or self.version
        headers: Headers = {}
        if version in MODERN_PROTOCOL_VERSIONS:
            meta |= self._envelope(version, peer)
            if self.transport.routes_by_headers:
                headers = _routing_headers(version, method, sent, header_arguments)
        else:
            sent.pop("inputResponses", None)  # An older server knows nothing of rounds.
            sent.pop("requestState", None)
        if meta:
            sent["_meta"] = meta
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": sent}
        return self.transport.exchange(request, headers, agent)

    def _envelope(self, version: str, peer: Peer | None) -> dict[str, Any]:
        # Callers that describe themselves alike share one object, which is slow to dump.
        if peer and peer.capabilities is not self._last_capabilities[0]:
            self._last_capabilities = (peer.capabilities, _passed_on(peer.capabilities, self.extensions))
        envelope = {
            types.PROTOCOL_VERSION_META_KEY: version,
            types.CLIENT_INFO_META_KEY: _CLIENT,
            types.CLIENT_CAPABILITIES_META_KEY: self._last_capabilities[1] if peer else _CAPABILITIES,
        }
        if peer and peer.log_level:
            envelope[types.LOG_LEVEL_META_KEY] = peer.log_level
        return envelope

    async def _discover(self) -> Result | None:
        try:
            found = await self._result(self.start("server/discover", {}, version=LATEST_MODERN_VERSION))
        except NotRun:
            raise
        except (MCPError, TransportError):
            return None
        return found if LATEST_MODERN_VERSION in (found.get("supportedVersions") or ()) else None

    async def _initialize(self) -> None:
        hello = {"protocolVersion": self.version, "capabilities": _CAPABILITIES, "clientInfo": _CLIENT}
        greeting = await self.request("initialize", hello)
        version = greeting.get("protocolVersion")
        if not isinstance(version, str) or version in MODERN_PROTOCOL_VERSIONS or not version.isascii():
            raise TransportError("Its answer to initialize names no protocol version that has a handshake.")
        self._adopt(version, greeting)
        self.transport.handshake_done(version)
        await self.transport.send(notification("notifications/initialized", {}))
        if "logging" in self.capabilities:
            # Each caller's own level is applied on the way back.
            with suppress(MCPError, TimeoutError):
                await asyncio.wait_for(self.request("logging/setLevel", {"level": "debug"}), _PROBE_WAIT)

    def _adopt(self, version: str, greeting: Result) -> None:
        capabilities, instructions = greeting.get("capabilities"), greeting.get("instructions")
        self.version = version
        self.capabilities = capabilities if isinstance(capabilities, dict) else {}
        self.instructions = instructions if isinstance(instructions, str) else None

    async def _result(self, messages: AsyncGenerator[Message, None]) -> Result:
        async with aclosing(messages):
            while not is_response(message := await anext(messages)):
                self.transport.handle_unrouted(message)
        return result_of(message)


def result_of(response: Message) -> Result:
    if "error" in response:
        match response["error"]:
            case {"code": int(code), "message": str(text)} as error:
                raise MCPError(code, text, error.get("data"))
    if isinstance(result := response.get("result"), dict):
        return result
    raise TransportError("Its answer is neither a result nor a JSON-RPC error.")


def _passed_on(capabilities: types.ClientCapabilities | None, offered: Collection[str]) -> dict[str, Any]:
    if capabilities is None:
        return {}
    declared = capabilities.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"tasks"})
    # Any other extension has methods or results that the gateway would not pass on.
    relayed = {APPS_EXTENSION, *offered}
    if kept := {key: value for key, value in declared.pop("extensions", {}).items() if key in relayed}:
        declared["extensions"] = kept
    return declared


def _routing_headers(
    version: str, method: str, params: Params, header_arguments: Mapping[tuple[str, ...], str] | None
) -> dict[str, str]:
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
    if field := _NAME_FIELDS.get(method):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[field])
    if header_arguments:
        mirrored = inbound.mcp_param_headers(header_arguments, params.get("arguments") or {})
        headers |= {name.lower(): value for name, value in mirrored.items()}
    return headers
