"""Joins a gateway to its other processes, through Redis."""

from __future__ import annotations

import asyncio
from contextvars import Context
from typing import TYPE_CHECKING

from regleta.runtime.replicas.answers import Answers
from regleta.runtime.replicas.interests import Interests
from regleta.runtime.replicas.relay import Relay
from regleta.sharing.hub import Away, Hub
from regleta.sharing.rates import SharedRates

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

_LAST_WORDS = 0.5
_MOST_CANCELLATIONS = 1000


class Replicas:
    def __init__(self, gateway: Gateway, url: str) -> None:
        self._hub = hub = Hub(url, gateway.secrets)
        self.relay = Relay(hub, gateway)
        self._interests = Interests(hub, gateway)
        self._answers = Answers(hub, gateway.new_mount.parking)
        gateway.steps.limits.shared = SharedRates(hub).spend
        hub.handlers["revoked"] = lambda _, revoked: gateway.upkeep.revocations.add(revoked)
        hub.handlers["reload"] = lambda *_: gateway.upkeep.announcements.relayed_reload.set()
        cancellations = gateway.admission.cancellations
        hub.handlers["cancelled"] = lambda _, request: cancellations.cancel_here(request)
        cancellations.forwarders.append(self._forward_cancellation)
        self._forwarding: set[asyncio.Task[bool]] = set()

    @property
    def problem(self) -> str | None:
        return self._hub.problem

    def start(self) -> None:
        self._hub.start()
        self._interests.start()

    async def finish_calls(self, seconds: float) -> None:
        """Those that go on here for a caller at another process, of which the HTTP server knows nothing."""
        await self._answers.errands.wait(seconds)

    async def stop(self) -> None:
        self._interests.stop()
        await asyncio.gather(self.relay.finish(_LAST_WORDS), self._answers.errands.finish(_LAST_WORDS))
        await self._hub.stop()

    async def broadcast(self, topic: str, body: object) -> bool:
        try:
            return await self._hub.send(topic, body)
        except Away:
            return False

    def _forward_cancellation(self, request: str) -> None:
        if len(self._forwarding) < _MOST_CANCELLATIONS:
            task = asyncio.create_task(self.broadcast("cancelled", request), context=Context())
            self._forwarding.add(task)
            task.add_done_callback(self._forwarding.discard)
