"""The SDK's checks of requests and results, and what the short cut has in place of its request."""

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
from mcp_types import _v2026_07_28 as modern
from pydantic import RootModel, ValidationError
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Scope

from regleta.calls import Result

NULL = RootModel[None](None)
"""Goes out as JSON's null, where the SDK would leave out a field that is None."""

# The SDK's own table also takes an `InputRequiredResult`, whose optional fields fit any object.
_COMPLETE_RESULTS = {
    **methods.SERVER_RESULTS,
    ("tools/call", "2026-07-28"): modern.CallToolResult,
    ("prompts/get", "2026-07-28"): modern.GetPromptResult,
    ("resources/read", "2026-07-28"): modern.ReadResourceResult,
}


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
        return anyio.Event()  # A cancellation reaches the handler's task instead.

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


def complete_result(method: str, version: str, result: Result) -> Result:
    """Less what that version does not define. Raises ValueError if the protocol forbids it."""
    complete = result | {"resultType": "complete"}
    return methods.serialize_server_result(method, version, complete, surface=_COMPLETE_RESULTS)


def check_input_required(result: Result) -> None:
    """Raises ValueError if the protocol forbids it."""
    asking = modern.InputRequiredResult.model_validate(result, by_name=False)
    if not result.get("inputRequests") and asking.request_state is None:
        raise ValueError("An input_required result needs inputRequests or requestState.")


def first_problem(error: ValueError) -> str:
    """The field and what is wrong with it. Pydantic's own text would repeat the value."""
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))[:200]}: {problem['msg']}."
