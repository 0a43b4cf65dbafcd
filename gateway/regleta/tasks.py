"""Background tasks: those that run once, and those that are repeated and say so when they fail."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import Context
from typing import Any, TypeVar

from regleta.errors import reason

TICK = 0.25

_RETRY = 1

Answer = TypeVar("Answer")
Job = Callable[[], Awaitable[object]]

logger = logging.getLogger(__name__)


def background(work: Coroutine[Any, Any, Answer], name: str | None = None) -> asyncio.Task[Answer]:
    """A task that belongs to no caller, whoever happened to start it."""
    return asyncio.create_task(work, name=name, context=Context())


class PeriodicTask:
    """Jobs that run at every tick, and at once for whoever needs them done."""

    def __init__(self, purpose: str, jobs: Sequence[Job], interval: float = TICK) -> None:
        self.problem: str | None = None
        self._purpose = purpose
        self._jobs = jobs
        self._interval = interval
        self._began = 0.0
        self._round: asyncio.Task[None] | None = None
        self._loop: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._loop = background(self._repeat(), name=self._purpose)

    def stop(self) -> None:
        if self._loop:
            self._loop.cancel()

    def abandon(self) -> None:
        """Stop, and end the round that is under way too."""
        self.stop()
        if self._round:
            self._round.cancel()

    async def now(self) -> None:
        """Return after a round that began after this call. Callers share rounds, and never cancel one."""
        asked = time.monotonic()
        if self._round and not self._round.done():
            await asyncio.wait([self._round])
        if self._round is None or (self._round.done() and self._began <= asked):
            self._began = time.monotonic()
            self._round = background(self._run())
        await asyncio.wait([self._round])

    async def _repeat(self) -> None:
        while True:
            await self.now()
            await asyncio.sleep(max(self._interval, _RETRY) if self.problem else self._interval)

    async def _run(self) -> None:
        try:
            for job in self._jobs:
                await job()
        except Exception as error:  # A full disk or a held lock may pass, so it is tried again.
            if self.problem != reason(error):
                logger.error("Cannot %s. %s", self._purpose, reason(error))
            self.problem = reason(error)
        else:
            if self.problem:
                logger.info("Can %s again.", self._purpose)
            self.problem = None
