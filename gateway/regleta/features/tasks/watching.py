"""Watches the tasks that began in this process: keeps their servers running, and notices their end."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field

from mcp import MCPError, types

from regleta.calls import Origin, request_origin
from regleta.errors import reason
from regleta.features.tasks.protocol import Handle, Task
from regleta.tasks import background

INTERVAL = 15
"""Seconds between two looks at a task."""
LONGEST_WATCH = 24 * 3600
MOST_FOR_A_CALLER = 1000
MOST_IN_ALL = 20_000

logger = logging.getLogger(__name__)


@dataclass
class Watch:
    handle: Handle
    get: Callable[[], Awaitable[Task]]
    on_end: Callable[[Task | None], Awaitable[None]]
    """It is given None if the task's end will never be known."""
    keeping: AbstractContextManager[object] | None
    """Keeps the caller's own server running, if they have one."""
    collected: asyncio.Event = field(default_factory=asyncio.Event)


class Watches:
    def __init__(self) -> None:
        self._running: dict[str, tuple[Watch, asyncio.Task[None]]] = {}
        self._by_owner: Counter[str] = Counter()

    def has_room(self, owner: str) -> bool:
        return self._by_owner[owner] < MOST_FOR_A_CALLER and len(self._running) < MOST_IN_ALL

    def add(self, watch: Watch, task: Task) -> None:
        self._by_owner[watch.handle.owner] += 1
        self._running[watch.handle.label] = watch, background(self._watch(watch, task, request_origin.get()))

    def collected(self, handle: Handle) -> None:
        """The caller has been given the task's end."""
        if found := self._running.get(handle.label):
            found[0].collected.set()

    def stop(self) -> None:
        for _, running in self._running.values():
            running.cancel()

    async def _watch(self, watch: Watch, task: Task, origin: Origin) -> None:
        request_origin.set(origin)  # The audit gives the task's end the origin of its call.
        began = time.monotonic()
        try:
            with watch.keeping or nullcontext():
                await watch.on_end(ended := await _until_ended(watch, task, began))
                if watch.keeping and ended and ended.status != "cancelled":
                    # Its result would be lost with the server.
                    await _wait(watch.collected, _seconds_left(ended, began))
        finally:
            del self._running[watch.handle.label]
            self._by_owner -= Counter([watch.handle.owner])


async def _until_ended(watch: Watch, task: Task, began: float) -> Task | None:
    while (left := _seconds_left(task, began)) > 0:
        is_last = await _wait(watch.collected, min(INTERVAL, left))
        try:
            if (task := await watch.get()).has_ended:
                return task
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                return None
            logger.debug("Cannot look at the task %s: %s", watch.handle.label, reason(error))
        if is_last:
            break
    return None


def _seconds_left(task: Task, began: float) -> float:
    ttl = LONGEST_WATCH if task.ttl_ms is None else min(task.ttl_ms, 1000 * LONGEST_WATCH) / 1000
    return began + ttl - time.monotonic()


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
