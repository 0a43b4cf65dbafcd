"""A task as it goes on the wire, and the sealed id under which its caller knows it."""

import hashlib
import hmac
import json
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from mcp import MCPError, types
from mcp.server.request_state import AESGCMRequestStateCodec, InvalidRequestState
from mcp.types.version import LATEST_MODERN_VERSION
from pydantic import AfterValidator, BaseModel, Field
from pydantic.alias_generators import to_camel

from regleta import sdk
from regleta.calls import Result
from regleta.errors import CallFailed
from regleta.sdk import TASKS_EXTENSION, Params, Peer

GET, UPDATE, CANCEL = sdk.TASK_METHODS
LONGEST_ID = 1024
"""Of a server's own. The sealed one must fit in a header."""

_LONGEST_SEALED = 16 * LONGEST_ID
_RANDOM_ID = 20
"""A shorter id may be a counter, which another run of the server gives to another caller's task."""


def _checked_time(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("it must be an ISO 8601 time") from None  # Python's own text repeats the value.
    return text


Time = Annotated[str, Field(max_length=40), AfterValidator(_checked_time)]


class Task(BaseModel, alias_generator=to_camel):
    task_id: str = Field(min_length=1, max_length=LONGEST_ID)
    status: Literal["working", "input_required", "completed", "failed", "cancelled"]
    status_message: str | None = None
    created_at: Time
    last_updated_at: Time
    ttl_ms: int | None = None
    poll_interval_ms: int | None = None
    input_requests: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    error: types.ErrorData | None = None

    @classmethod
    def read(cls, answer: Result, mount: str) -> "Task":
        try:
            task = cls.model_validate(answer)
            if task.input_requests:
                sdk.check_input_required(
                    {"resultType": "input_required", "inputRequests": task.input_requests}
                )
        except ValueError as error:
            message = f"The mount {mount!r} gave a task that is not valid MCP. {sdk.first_problem(error)}"
            raise CallFailed(message, types.INTERNAL_ERROR) from None
        return task

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")

    def state(self, public_id: str) -> Result:
        """All but its questions, its result and its error."""
        details = {"input_requests", "result", "error"}
        fields = self.model_dump(by_alias=True, exclude_none=True, exclude=details)
        return fields | {"resultType": "task", "taskId": public_id, "ttlMs": self.ttl_ms}


class Handle(NamedTuple):
    """All that any process needs to serve a task. It travels with the caller, as the task's id."""

    label: str
    """Names the task in the audit."""
    owner: str
    mount: str
    tool: str
    own_id: str
    created_at: str
    rules: list[str]
    """Digests of the argument rules that the call passed."""
    process: str | None
    """The gateway process whose own server has the task. None if any process can reach that server."""

    @property
    def is_unique(self) -> bool:
        return len(self.own_id) >= _RANDOM_ID


class Seal:
    def __init__(self, state_key: bytes) -> None:
        # A key of its own, so that a `requestState` never opens as a task's id.
        self._codec = AESGCMRequestStateCodec([hmac.digest(state_key, b"task ids", "sha256")])

    def close(self, handle: Handle) -> str:
        return self._codec.seal(json.dumps(handle, separators=(",", ":")).encode())

    def open(self, public_id: str) -> Handle | None:
        try:
            return Handle(*json.loads(self._codec.unseal(public_id[:_LONGEST_SEALED])))
        except InvalidRequestState:
            return None


def owner_digest(identity: str) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


def unknown_task() -> MCPError:
    return MCPError(types.INVALID_PARAMS, "You have no task with this id. It may have expired.")


def asks_for_tasks(error: MCPError) -> bool:
    """Whether a server refused a call, before running it, for want of the extension."""
    match error.code, error.data:
        case types.MISSING_REQUIRED_CLIENT_CAPABILITY, {"requiredCapabilities": {"extensions": dict(wanted)}}:
            return TASKS_EXTENSION in wanted
    return False


def declaring(peer: Peer, params: Params, *, tasks: bool) -> tuple[Peer, Params]:
    """The request as a client of 2026-07-28 would send it, with the extension or without."""
    known = peer.capabilities if peer.modern and peer.capabilities else types.ClientCapabilities()
    extensions = {name: it for name, it in (known.extensions or {}).items() if name != TASKS_EXTENSION}
    if tasks:
        extensions[TASKS_EXTENSION] = {}
    capabilities = known.model_copy(update={"extensions": extensions})
    meta = (params.get("_meta") or {}) | {
        types.PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION,
        types.CLIENT_CAPABILITIES_META_KEY: capabilities.model_dump(by_alias=True, exclude_none=True),
    }
    return replace(peer, version=LATEST_MODERN_VERSION, capabilities=capabilities), {**params, "_meta": meta}
