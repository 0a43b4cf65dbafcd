"""The interface of every transport to a server, and the ways in which it fails."""

import asyncio
import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import Any

import pydantic_core
from mcp.types import INTERNAL_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND

from regleta.errors import RegletaError, reason
from regleta.mounts.plugin import sendable

MAX_MESSAGE_BYTES = 128 * 1024 * 1024
TOO_LARGE = f"It sent a message larger than {MAX_MESSAGE_BYTES // 2**20} MB."

QUESTIONS = ("elicitation/create", "sampling/createMessage")

_UNCERTAIN = (
    "The gateway cannot tell which call this request belongs to, so it asked nobody. On the mount, set "
    'isolation = "agent" if several agents use it, and max_concurrency = 1 if calls overlap.'
)
_SEND_TIMEOUT = 10
_MAX_UNSENT = 1000

# What a server may send beside its answers. Past that it is read more slowly, and nothing is dropped.
MESSAGES_A_SECOND = 4000
_BYTES_A_SECOND = 32 * 1024 * 1024
_SHORTEST_PAUSE = 0.003

_ID = int | str | None

Message = dict[str, Any]
Headers = Mapping[str, str]

logger = logging.getLogger(__name__)


class TransportError(RegletaError):
    """A request got no answer. The server may have run it."""


class NotRun(TransportError):
    """The server is known not to have run the request, and a new connection may do better."""


class Refused(TransportError):
    """The server would not take the request, and would not on a new connection either."""


class Transport(ABC):
    routes_by_headers = False
    """Whether `exchange` has a use for its headers."""

    def __init__(self, on_notification: Callable[[Message], None]) -> None:
        """`on_notification` gets the notifications that belong to no request of ours."""
        self._on_notification = on_notification
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.received = 0
        """How many messages have arrived: a sign of life."""
        self.owes_answer = False
        """Whether a call has been sent or given up since the server last answered anything."""
        self._sending: set[asyncio.Task[None]] = set()
        self._read_again_at = 0.0

    @abstractmethod
    def exchange(
        self, request: Message, headers: Headers, agent: str | None
    ) -> AsyncGenerator[Message, None]:
        """Send a request and yield what belongs to it, the response last. Closing early cancels it.

        `agent` is None for the gateway's own requests.
        """

    @abstractmethod
    async def send(self, message: Message) -> None:
        """Send a notification or a response."""

    def handshake_done(self, version: str) -> None:  # noqa: B027 - only HTTP has anything to do
        """An older server has been initialised."""

    def used_by(self, agents: Iterable[str]) -> None:  # noqa: B027 - only a shared stream needs to know
        """The server is about to work for these agents."""

    async def throttle(self, size: int, messages: float = 1) -> None:
        """Call it after reading what is no answer, so that a flood cannot take the event loop."""
        now = time.monotonic()
        cost = messages / MESSAGES_A_SECOND + size / _BYTES_A_SECOND
        self._read_again_at = max(self._read_again_at, now) + cost
        if self._read_again_at - now > _SHORTEST_PAUSE:
            await asyncio.sleep(self._read_again_at - now)

    def _answered(self) -> None:
        self.owes_answer = False
        self._read_again_at = 0.0  # A busy server, whose every call logs a line, is not flooding.

    def handle_unrouted(self, message: Message) -> None:
        """Deal with a request or notification that no call can claim."""
        if "id" not in message:
            self._on_notification(message)
        elif message["method"] == "ping":
            self.send_soon({"jsonrpc": "2.0", "id": message["id"], "result": {}})
        elif message["method"] in QUESTIONS:
            self.send_soon(error_response(message["id"], INVALID_REQUEST, _UNCERTAIN))
        else:
            self.send_soon(error_response(message["id"], METHOD_NOT_FOUND, "Method not found"))

    def mark_lost(self, why: str) -> None:
        if not self.lost.done():
            self.lost.set_result(why)

    def send_soon(self, message: Message) -> None:
        """Send without waiting, as a task that is being cancelled must."""
        if not self.lost.done() and len(self._sending) < _MAX_UNSENT:
            task = asyncio.create_task(self._try_to_send(message))  # Still for the same caller.
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    def cancel(self, request: Message) -> None:
        # The protocol forbids cancelling a handshake.
        if request["method"] not in ("initialize", "server/discover"):
            self.send_soon(notification("notifications/cancelled", {"requestId": request["id"]}))

    async def _try_to_send(self, message: Message) -> None:
        try:
            await asyncio.wait_for(self.send(message), _SEND_TIMEOUT)
        except (TransportError, TimeoutError) as error:
            logger.debug("A message to a server was lost: %s", reason(error))


def notification(method: str, params: Mapping[str, Any]) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def error_response(request_id: object, code: int, message: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def is_response(message: Message) -> bool:
    return "method" not in message


def decode(raw: bytes | str) -> Message | None:
    """A JSON-RPC message, or None for anything else."""
    try:
        message = pydantic_core.from_json(raw)
    except ValueError:
        message = _decode_leniently(raw if isinstance(raw, str) else raw.decode(errors="replace"))
    if not isinstance(message, dict) or not isinstance(message.get("id"), _ID):
        return None
    if is_response(message):
        return message if "result" in message or "error" in message else None
    return (
        message
        if isinstance(message["method"], str) and isinstance(message.get("params"), dict | None)
        else None
    )


def _decode_leniently(text: str) -> Any:
    """JavaScript writes half an emoji as an escape, which only Python's own parser takes."""
    try:
        message = json.loads(text)
    except (ValueError, RecursionError):
        return None
    try:
        return pydantic_core.from_json(pydantic_core.to_json(sendable(message)))
    except (ValueError, RecursionError):
        request_id = message.get("id") if isinstance(message, dict) else None
        return error_response(request_id, INTERNAL_ERROR, "The server's answer nests too deep to pass on.")
