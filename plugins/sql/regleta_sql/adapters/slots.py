"""Limits how many statements run at once, so that no agent can keep the others waiting."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from regleta import current_agent

T = TypeVar("T")


class Slots:
    """An agent gets a slot while it holds fewer than are free: half of them at most, the next a quarter.

    A fair queue alone would not do, because a slow statement keeps its slot until its timeout.
    The mount's `max_concurrency` bounds the calls that wait.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._held: Counter[str] = Counter()
        self._waiting: dict[asyncio.Future[None], str] = {}
        self._running: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        agent = await self._acquire()
        try:
            yield
        finally:
            self._release(agent)

    async def run_shielded(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For a thread, which cannot be cancelled: its caller may leave, but it keeps its slot."""
        agent = await self._acquire()

        def finished(task: asyncio.Task[T]) -> None:
            self._running.remove(task)
            self._release(agent)
            if not task.cancelled():
                task.exception()  # Or asyncio would log the failure of a call whose caller has left.

        task = asyncio.create_task(work())
        self._running.add(task)
        task.add_done_callback(finished)
        return await asyncio.shield(task)

    async def _acquire(self) -> str:
        agent = current_agent().name
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = agent
        self._dispatch()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._waiting.pop(turn, None)
            else:
                self._release(agent)
            raise
        return agent

    def _release(self, agent: str) -> None:
        self._held -= Counter([agent])
        self._free += 1
        self._dispatch()

    def _dispatch(self) -> None:
        while self._waiting:
            turn, agent = min(self._waiting.items(), key=lambda waiter: self._held[waiter[1]])
            if self._held[agent] >= self._free:
                return
            del self._waiting[turn]
            if not turn.cancelled():
                self._held[agent] += 1
                self._free -= 1
                turn.set_result(None)
