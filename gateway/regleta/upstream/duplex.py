"""Transports with a stream that all calls share, which must route each message on it to its call."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from regleta.upstream.transport import (
    QUESTIONS,
    Headers,
    Message,
    NotRun,
    Transport,
    TransportError,
    is_response,
)

MAX_BACKLOG_BYTES = 1024 * 1024
"""How much of a call's progress and log messages may wait for a caller that reads slowly."""
_PARSED_OVERHEAD = 512
# A server need not answer a cancelled call, so there is no telling when it has stopped working on it.
_ABANDONED_FOR = 300
_MAX_ABANDONED = 10_000


@dataclass(slots=True)
class InFlight:
    agent: str | None
    method: str
    inbox: asyncio.Queue[tuple[Message, int] | Exception] = field(default_factory=asyncio.Queue)
    backlog: int = 0

    def enqueue(self, message: Message, size: int) -> bool:
        # A question still fits when notifications have filled the backlog.
        if self.backlog >= (4 * MAX_BACKLOG_BYTES if "id" in message else MAX_BACKLOG_BYTES):
            return False
        self.backlog += size + _PARSED_OVERHEAD
        self.inbox.put_nowait((message, size + _PARSED_OVERHEAD))
        return True

    async def next_message(self) -> Message:
        arrived = await self.inbox.get()
        self.inbox.task_done()
        if isinstance(arrived, Exception):
            raise arrived
        self.backlog -= arrived[1]
        return arrived[0]


class SharedStreamTransport(Transport):
    """The rules about whose a message is, for every transport."""

    def __init__(self, on_notification: Callable[[Message], None]) -> None:
        super().__init__(on_notification)
        self._in_flight: dict[Any, InFlight] = {}
        self._abandoned: dict[Any, tuple[str, float]] = {}
        self._first_agent: str | None = None
        self._is_shared = False

    def used_by(self, agents: Iterable[str]) -> None:
        for agent in agents:
            if self._first_agent is None:
                self._first_agent = agent
            self._is_shared |= agent != self._first_agent

    def _begin(self, request: Message, agent: str | None) -> InFlight:
        if agent is not None:
            self.used_by([agent])
        in_flight = self._in_flight[request["id"]] = InFlight(agent, request["method"])
        return in_flight

    def _abandon(self, request: Message) -> bool:
        """Stop waiting for a request. False if it has been answered."""
        in_flight = self._in_flight.pop(request["id"], None)
        if in_flight and in_flight.agent is not None:
            self.owes_answer = True
            self._abandoned[request["id"]] = (in_flight.agent, time.monotonic() + _ABANDONED_FOR)
            if len(self._abandoned) > _MAX_ABANDONED:
                del self._abandoned[next(iter(self._abandoned))]
        return in_flight is not None

    def _route(self, message: Message, size: int) -> None:
        """Hand a request or notification from the shared stream to its call, if that is certain."""
        if not ((owner := self._owner(message)) and owner.enqueue(message, size)):
            self.handle_unrouted(message)

    def _owner(self, message: Message) -> InFlight | None:
        method, params = message["method"], message.get("params") or {}
        meta = params.get("_meta")
        if method == "notifications/progress":
            return self._named(params.get("progressToken"))
        if method == "notifications/cancelled":
            # Any other id is that of a request of the server's own.
            named = self._named(params.get("requestId"))
            return named if named and named.method == "subscriptions/listen" else None
        if isinstance(meta, dict) and SUBSCRIPTION_ID_META_KEY in meta:
            return self._named(meta[SUBSCRIPTION_ID_META_KEY])
        # A question belongs to a call that is yet to be answered. A log message may come at any time after.
        if method in QUESTIONS or (method == "notifications/message" and not self._is_shared):
            return self._only_call()
        return None

    def _named(self, request_id: object) -> InFlight | None:
        return self._in_flight.get(request_id) if isinstance(request_id, int | str) else None

    def _only_call(self) -> InFlight | None:
        """The call that caused a message which names none, if no other can have."""
        # The gateway subscribes in its own name, but on some agent's behalf.
        calls = [
            it for it in self._in_flight.values() if it.agent is not None or it.method.endswith("subscribe")
        ]
        if len(calls) != 1 or calls[0].agent is None:
            return None
        now = time.monotonic()
        others = (agent != calls[0].agent and until > now for agent, until in self._abandoned.values())
        return None if any(others) else calls[0]


class DuplexTransport(SharedStreamTransport):
    """All that the server sends, answers too, comes on the one stream."""

    async def exchange(
        self, request: Message, headers: Headers, agent: str | None
    ) -> AsyncGenerator[Message, None]:
        if self.lost.done():
            raise NotRun(self.lost.result())
        self.owes_answer |= agent is not None
        in_flight = self._begin(request, agent)
        try:
            await self.send(request)
            while True:
                yield await in_flight.next_message()
        finally:
            if self._abandon(request):
                self.cancel(request)

    def mark_lost(self, why: str) -> None:
        super().mark_lost(why)
        for in_flight in self._in_flight.values():
            in_flight.inbox.put_nowait(TransportError(self.lost.result()))

    async def receive(self, message: Message, size: int) -> None:
        self.received += 1
        if is_response(message):
            self._abandoned.pop(message.get("id"), None)
            if answered := self._in_flight.pop(message.get("id"), None):
                answered.inbox.put_nowait((message, 0))
                self._answered()
                return
        else:
            self._route(message, size)
        await self.throttle(size)
