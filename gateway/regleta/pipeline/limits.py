"""The step that holds each agent to its `rate`, over a moving window."""

import math
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from regleta.auth.agents import Directory
from regleta.calls import Call, Next, Result
from regleta.errors import LIMITED, CallFailed, Refused
from regleta.settings.tables import Rate
from regleta.store import Store, usage
from regleta.store.usage import Spent

_SLOTS = 100


class RateLimited(Refused):
    def __init__(self, agent: str, rate: Rate, retry_after: int) -> None:
        problem = f"Rate limit reached: {agent} may make {rate.calls} calls per {rate.unit}."
        super().__init__(f"{problem} Retry in {retry_after} s.", LIMITED)
        self.retry_after = retry_after


@dataclass(slots=True)
class _Slot:
    first: float
    last: float
    calls: int


class Window:
    """Calls that come close together share a slot and leave with its last, which bounds the memory."""

    def __init__(self) -> None:
        self._slots: deque[_Slot] = deque()
        self._calls = 0

    def wait(self, rate: Rate, now: float) -> float:
        """The seconds until one more call fits."""
        self._drop(now - rate.seconds)
        excess = self._calls - rate.calls
        if excess >= 0:
            for slot in self._slots:
                if (excess := excess - slot.calls) < 0:
                    return min(slot.last - now, 0) + rate.seconds
        return 0

    def add(self, at: float, calls: int, seconds: float) -> None:
        self._calls += calls
        if self._slots and at - (newest := self._slots[-1]).first < seconds / _SLOTS:
            newest.last = max(newest.last, at)
            newest.calls += calls
        else:
            self._drop(at - seconds)
            self._slots.append(_Slot(at, at, calls))

    def _drop(self, before: float) -> None:
        while self._slots and self._slots[0].last <= before:
            self._calls -= self._slots.popleft().calls


class Limits:
    """Decides from memory. The store tells each process, a moment later, what the others let through.

    With Redis, `shared` decides instead, for all processes at once.
    """

    def __init__(self, store: Store) -> None:
        self.shared: Callable[[str, Rate], Awaitable[float | None]] | None = None
        self._store = store
        self._process = secrets.token_hex(8)
        self._windows: dict[str, Window] = defaultdict(Window)
        self._unsaved: dict[str, Spent] = {}
        self._count(*store.read_now(usage.of_others, self._process, 0))

    async def enforce(self, directory: Directory, call: Call, next: Next) -> Result:
        if rate := directory.policy(call.agent).rate:
            await self.spend(call.agent.name, rate)
        return await next(call)

    async def spend(self, agent: str, rate: Rate) -> None:
        """Count one call, or raise `CallFailed`."""
        wait = await self.shared(agent, rate) if self.shared else self._spend(agent, rate)
        if wait is None:
            raise CallFailed(
                f"{agent} has a rate limit, which cannot be checked while Redis is away. "
                "The call has not run. Try again shortly."
            )
        if wait:
            raise RateLimited(agent, rate, math.ceil(wait))

    async def refresh(self) -> None:
        self._count(*await self._store.read(usage.of_others, self._process, self._last_id))

    async def save(self) -> None:
        """What cannot be saved still counts here, and is not worth keeping for the others."""
        if spent := list(self._unsaved.values()):
            self._unsaved = {}
            await self._store.write(usage.add, self._process, spent)

    def _spend(self, agent: str, rate: Rate) -> float:
        """Count the call, or give the seconds until one fits."""
        now, window = time.time(), self._windows[agent]
        if wait := window.wait(rate, now):
            return wait
        window.add(now, 1, rate.seconds)
        earlier = self._unsaved.get(agent)
        self._unsaved[agent] = Spent(agent, now, earlier.calls + 1 if earlier else 1, now + rate.seconds)
        return 0

    def _count(self, others: Iterable[Spent], last_id: int) -> None:
        self._last_id = last_id
        for spent in others:
            self._windows[spent.agent].add(spent.time, spent.calls, spent.expires - spent.time)
