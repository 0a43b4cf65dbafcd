"""Transports with a stream that all calls share, which must route each message on it to its call."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable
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


class InFlight:
    """What has arrived for one request. Not an `asyncio.Queue`, which is costly to make for one message."""

    __slots__ = ("_arrival", "_backlog", "_inbox", "_taken", "agent", "method")

    def __init__(self, agent: str | None, method: str) -> None:
        self.agent = agent
        self.method = method
        self._inbox: deque[tuple[Message | Exception, int]] = deque()
        self._backlog = 0
        self._arrival: asyncio.Future[None] | None = None
        self._taken: asyncio.Future[None] | None = None

    def put(self, arrived: Message | Exception, size: int = 0) -> None:
        self._backlog += size
        self._inbox.append((arrived, size))
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def offer(self, message: Message, size: int) -> bool:
        # A question still fits when notifications have filled the backlog.
        if self._backlog >= (4 * MAX_BACKLOG_BYTES if "id" in message else MAX_BACKLOG_BYTES):
            return False
        self.put(message, size + _PARSED_OVERHEAD)
        return True

    async def hand_over(self, message: Message) -> None:
        """Returns once the caller has taken it."""
        self.put(message)
        self._taken = asyncio.Future()
        await self._taken

    async def next_message(self) -> Message:
        if not self._inbox:
            self._arrival = asyncio.Future()
            await self._arrival
        arrived, size = self._inbox.popleft()
        self._backlog -= size
        if self._taken and not (self._inbox or self._taken.done()):
            self._taken.set_result(None)
        if isinstance(arrived, Exception):
            raise arrived
        return arrived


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
        if agent is not None and agent != self._first_agent:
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
        if not ((owner := self._owner(message)) and owner.offer(message, size)):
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
            in_flight.put(TransportError(self.lost.result()))

    def receive(self, message: Message, size: int) -> bool:
        """Whether it answers a request. After anything else, call `throttle`."""
        self.received += 1
        if not is_response(message):
            self._route(message, size)
            return False
        request_id = message.get("id")
        if answered := self._in_flight.pop(request_id, None):
            answered.put(message)
            self._answered()
            return True
        self._abandoned.pop(request_id, None)
        return False
