"""What the short cut borrows from the SDK, and what it has in place of the SDK's own request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import anyio
import pydantic_core
from mcp import types
from mcp.server.connection import Connection
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import MessageMetadata, ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp.types import methods
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Scope

from regleta.calls import Result


@dataclass(slots=True)
class StatelessRequest:
    """What a `Peer` asks of the SDK's dispatch context, for a POST that the SDK has not seen."""

    scope: Scope
    request_id: types.RequestId
    progress_token: types.ProgressToken | None
    can_send_request = False

    @property
    def message_metadata(self) -> MessageMetadata:
        return ServerMessageMetadata(request_context=Request(self.scope))

    @property
    def transport(self) -> TransportContext:
        return TransportContext(
            kind="streamable-http", can_send_request=False, headers=Headers(scope=self.scope)
        )

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()  # Hanging up is the only way to cancel.

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Result:
        raise NoBackChannelError(method)


def described_client(
    version: str, meta_json: bytes
) -> tuple[types.InitializeRequestParams | None, types.ClientCapabilities | None] | None:
    """Who a 2026 request's `_meta` says is calling, or None if the SDK would refuse it."""
    meta = pydantic_core.from_json(meta_json)
    try:
        methods.validate_client_request("tools/call", version, {"name": "", "_meta": meta})
    except ValueError:
        return None
    info, capabilities = meta.get(types.CLIENT_INFO_META_KEY), meta[types.CLIENT_CAPABILITIES_META_KEY]
    connection = Connection.from_envelope(version, info, capabilities)
    return connection.client_params, connection.client_capabilities


def checked_tool_result(version: str, result: Result) -> Result:
    """Less what that version does not define. Raises ValueError if the protocol forbids it."""
    return methods.serialize_server_result("tools/call", version, result)
