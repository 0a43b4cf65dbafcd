"""Takes a plain `tools/call` past the SDK's HTTP layer, which costs more than all the rest of a call.

It refuses nothing and words no error. A request that is not plain goes to the SDK before it has run, and
an outcome that is not a plain result goes to the SDK afterwards. So a client cannot tell which way it was
served, which tests/gateway/test_short_cut.py holds.
"""

from functools import lru_cache
from typing import Any

import pydantic_core
from mcp import types
from mcp.server import Server
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.types import ASGIApp, Receive, Scope, Send

from regleta import sdk
from regleta.calls import Result, current_agent
from regleta.runtime.gateway import Gateway
from regleta.transports.exchange import Exchange
from regleta.transports.messages import Headers
from regleta.transports.server import schema_with_headers

_VERSIONS: dict[bytes | None, str] = {
    None: types.DEFAULT_NEGOTIATED_VERSION,
    **{version.encode(): version for version in (*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS)},
}
_ACCEPTS = {
    b"application/json, text/event-stream",
    b"text/event-stream, application/json",
    b"application/json",
    b"*/*",
}
_ENVELOPE = {"jsonrpc", "id", "method", "params"}
_PARAMS = {"name", "arguments", "_meta"}
_RESERVED = "io.modelcontextprotocol/"
_KNOWN_CLIENTS = 256
_LONGEST_CLIENT = 4096


class ShortCut:
    def __init__(self, gateway: Gateway, server: Server[Any], long_way: ASGIApp) -> None:
        self._gateway = gateway
        self._long_way = long_way
        self._server_info = {types.SERVER_INFO_META_KEY: server.server_info_stamp}
        # A client describes itself alike in every request, so the SDK's models check that once.
        self._client_of = lru_cache(_KNOWN_CLIENTS)(sdk.described_client)

    async def serve(
        self,
        headers: Headers,
        message: dict[str, Any],
        exchange: Exchange,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        if (peer := self._plain_caller(scope, headers, message, exchange)) is None:
            return await self._long_way(scope, receive, send)
        try:
            exchange.outcome = await self._gateway.call(
                current_agent(), "tools/call", message["params"], peer
            )
        except Exception as error:
            exchange.outcome = error
            return await self._long_way(scope, receive, send)
        if (body := self._answer(message["id"], exchange.outcome, peer)) is None:
            return await self._long_way(scope, receive, send)
        described = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": described})
        return await send({"type": "http.response.body", "body": body})

    def _plain_caller(
        self, scope: Scope, headers: Headers, message: dict[str, Any], exchange: Exchange
    ) -> sdk.Peer | None:
        version = _VERSIONS.get(headers.get(b"mcp-protocol-version"))
        if not (version and _is_plain_call(message) and _are_plain(headers, len(scope["headers"]))):
            return None
        name, meta = message["params"]["name"], message["params"].get("_meta", {})
        request = sdk.StatelessRequest(scope, message["id"], meta.get("progressToken"))
        if version not in MODERN_PROTOCOL_VERSIONS:
            return sdk.Peer(version, None, None, "debug", request, exchange.notify)
        if meta.get(types.PROTOCOL_VERSION_META_KEY) != version or not self._routes_plainly(headers, name):
            return None
        described = pydantic_core.to_json({key: meta[key] for key in meta if key.startswith(_RESERVED)})
        if len(described) > _LONGEST_CLIENT or (client := self._client_of(version, described)) is None:
            return None
        return sdk.Peer(version, *client, meta.get(types.LOG_LEVEL_META_KEY), request, exchange.notify)

    def _routes_plainly(self, headers: Headers, name: str) -> bool:
        return (
            headers.get(b"mcp-method") == b"tools/call"
            and name.isascii()
            and headers.get(b"mcp-name") == name.encode()
            and not name.startswith("=?")
            and schema_with_headers(self._gateway, name) is None
        )

    def _answer(self, request_id: str | int, result: Result, peer: sdk.Peer) -> bytes | None:
        """The pipeline has made the result valid for this version."""
        if result.get("resultType", "complete") != "complete":
            return None
        result = result | {"resultType": "complete"}
        try:
            if not peer.modern:
                result.pop("resultType", None)
            elif types.SERVER_INFO_META_KEY in (meta := result.get("_meta", {})):
                return None
            else:
                result["_meta"] = meta | self._server_info
            answer = {"jsonrpc": "2.0", "id": request_id, "result": result}
            return pydantic_core.to_json(answer, inf_nan_mode="null")
        except ValueError:
            return None


def _is_plain_call(message: dict[str, Any]) -> bool:
    params = message.get("params")
    return (
        message.keys() == _ENVELOPE
        and message["method"] == "tools/call"
        and params is not None
        and params.keys() <= _PARAMS
        and type(params.get("name")) is str
        and type(params.get("arguments", {})) is dict
        and type(meta := params.get("_meta", {})) is dict
        and type(meta.get("progressToken", 0)) in (int, str)
    )


def _are_plain(headers: Headers, lines: int) -> bool:
    return (
        len(headers) == lines
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept") in _ACCEPTS
    )
