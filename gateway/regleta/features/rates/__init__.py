"""`rate`: the step that holds each agent to so many calls over a moving window."""

import math
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from regleta.auth.policy import RateLimited
from regleta.calls import Call, Caller, Next, Result
from regleta.errors import CallFailed
from regleta.extensions import Config, Extension, Jobs, Stage, Steps
from regleta.pipeline.steps import delivery_of
from regleta.settings.tables import Rate
from regleta.store import Store, StoreError
from regleta.store.database import copy_rows
from regleta.store.tables import usage

SharedCount = Callable[[str, Rate], Awaitable[float | None]]
"""Counts an agent's call for all processes. Gives 0, or the seconds until one fits; None if it cannot say."""

_SLOTS = 100
_TIDY_FROM = 1000


class Spent(NamedTuple):
    agent: str
    time: float
    calls: int
    expires: float


_Unsaved = tuple[float, int, float]
"""A `Spent` without its agent."""


class RateLimits(Extension):
    """Decides from memory. The store tells each process, a moment later, what the others let through.

    With Redis, `shared` decides instead, for all processes at once.
    """

    def __init__(self, store: Store, shared: SharedCount | None = None) -> None:
        self._store = store
        self._shared = shared
        self._process = secrets.token_hex(8)
        self._windows: dict[str, Window] = defaultdict(Window)
        self._unsaved: dict[str, _Unsaved] = {}
        self._last_id = 0
        self._tidy_at = _TIDY_FROM
        # The reload that turns this on may also take a key away, so it must not fail with the store.
        with suppress(StoreError):
            self._count(*store.read_now(usage_of_others, self._process, 0))

    def steps(self, config: Config) -> Steps:
        if any(grants.rate for grants in config.agents.all_grants):
            yield Stage.RATE, self._enforce_shared if self._shared else self._enforce

    def jobs(self) -> Jobs:
        return Jobs(read=[self._refresh], write=[self._save])

    async def spend(self, caller: Caller, rate: Rate) -> None:
        """Count one call, or raise `CallFailed`. A table's keys and tokens share one count."""
        if self._shared is None:
            self._spend_here(caller, rate)
        elif (wait := await self._shared(_whose(caller), rate)) is None:
            raise CallFailed(
                f"{caller.agent.name} has a rate limit, which cannot be checked while Redis is unavailable. "
                "The call has not run. Try again shortly."
            )
        elif wait:
            raise RateLimited(caller.agent.name, rate, math.ceil(wait))

    def _enforce(self, call: Call, next: Next) -> Awaitable[Result]:
        caller = delivery_of(call).caller
        if rate := caller.grants.rate:
            self._spend_here(caller, rate)
        return next(call)

    async def _enforce_shared(self, call: Call, next: Next) -> Result:
        caller = delivery_of(call).caller
        if rate := caller.grants.rate:
            await self.spend(caller, rate)
        return await next(call)

    async def _refresh(self) -> None:
        self._count(*await self._store.read(usage_of_others, self._process, self._last_id))

    async def _save(self) -> None:
        """What cannot be saved still counts here, and is not worth keeping for the others."""
        self._tidy()
        if spent := [Spent(whose, *unsaved) for whose, unsaved in self._unsaved.items()]:
            self._unsaved = {}
            await self._store.write(add_usage, self._process, spent)

    def _tidy(self) -> None:
        """Forget those whose calls have all left the window. To forget others would reset their count."""
        if len(self._windows) >= self._tidy_at:
            now = time.time()
            for whose in [whose for whose, window in self._windows.items() if window.empty_at <= now]:
                del self._windows[whose]
            self._tidy_at = max(2 * len(self._windows), _TIDY_FROM)

    def _spend_here(self, caller: Caller, rate: Rate) -> None:
        whose, now = _whose(caller), time.time()
        window = self._windows[whose]
        if wait := window.wait(rate, now):
            raise RateLimited(caller.agent.name, rate, math.ceil(wait))
        window.add(now, 1, rate.seconds)
        earlier = self._unsaved.get(whose)
        self._unsaved[whose] = (now, earlier[1] + 1 if earlier else 1, now + rate.seconds)

    def _count(self, others: Iterable[Spent], last_id: int) -> None:
        self._last_id = last_id
        for spent in others:
            self._windows[spent.agent].add(spent.time, spent.calls, spent.expires - spent.time)


def _whose(caller: Caller) -> str:
    return caller.agent.name if caller.has_table else caller.identity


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
        self.empty_at = 0.0

    def wait(self, rate: Rate, now: float) -> float:
        """The seconds until one more call fits."""
        if self._calls < rate.calls:
            return 0
        self._drop(now - rate.seconds)
        excess = self._calls - rate.calls
        if excess >= 0:
            for slot in self._slots:
                if (excess := excess - slot.calls) < 0:
                    return min(slot.last - now, 0) + rate.seconds
        return 0

    def add(self, at: float, calls: int, seconds: float) -> None:
        self._calls += calls
        self.empty_at = max(self.empty_at, at + seconds)
        if self._slots and at - (newest := self._slots[-1]).first < seconds / _SLOTS:
            newest.last = max(newest.last, at)
            newest.calls += calls
        else:
            self._drop(at - seconds)
            self._slots.append(_Slot(at, at, calls))

    def _drop(self, before: float) -> None:
        while self._slots and self._slots[0].last <= before:
            self._calls -= self._slots.popleft().calls


def add_usage(connection: Connection, process: str, spent: Sequence[Spent]) -> None:
    copy_rows(connection, usage, ("process", *Spent._fields), [(process, *each) for each in spent])


def usage_of_others(connection: Connection, process: str, after: int) -> tuple[list[Spent], int]:
    """What has been added after the id `after`, and the id to continue from."""
    it = usage.c
    last = connection.scalar(select(func.max(it.id))) or 0
    if last <= after:
        return [], after
    wanted = (it.id > after, it.id <= last, it.process != process, it.expires > time.time())
    query = select(it.agent, it.time, it.calls, it.expires).where(*wanted).order_by(it.id)
    return [Spent(*row) for row in connection.execute(query)], last
