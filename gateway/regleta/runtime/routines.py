"""Background work that is repeated, and that says so when it fails."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context

from regleta.errors import reason
from regleta.store import Store, revisions

TICK = 0.25

_RETRY = 1

Job = Callable[[], Awaitable[object]]

logger = logging.getLogger(__name__)


class Routine:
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
        self._loop = asyncio.create_task(self._repeat(), name=self._purpose, context=Context())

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
            self._round = asyncio.create_task(self._run(), context=Context())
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


class Follower:
    """Calls a topic's job whenever any process has changed that topic."""

    def __init__(self, store: Store, jobs: Mapping[revisions.Topic, Job]) -> None:
        self._store = store
        self._jobs = jobs
        self._seen: dict[str, int] = {}

    async def __call__(self) -> None:
        current = await self._store.read(revisions.current)
        for topic, job in self._jobs.items():
            if topic in current and current[topic] != self._seen.get(topic):
                await job()
                self._seen[topic] = current[topic]
