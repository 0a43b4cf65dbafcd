"""Tells the other processes on the store of a reload or a restart made here, and hears of theirs."""

import asyncio

from sqlalchemy import Connection

from regleta.store import Store, kv

RELOAD = "config"
RESTART = "restart:"
"""Followed by a mount's name."""


class Announcements:
    def __init__(self, store: Store) -> None:
        self.seen: dict[str, int] = {}
        self._unsent: set[str] = set()
        self._store = store
        # Or this process could read its own announcement before it had noted the number.
        self._turn = asyncio.Lock()

    async def join(self) -> None:
        """What was announced before is not reported as new."""
        self.seen = await self._store.read(kv.current)

    def add(self, topic: str) -> None:
        self._unsent.add(topic)

    async def save(self) -> None:
        for topic in list(self._unsent):
            async with self._turn:
                self._unsent.discard(topic)
                try:
                    number = await self._store.write(_advance, topic)
                except BaseException:
                    self._unsent.add(topic)
                    raise
                # Otherwise another process has announced it too, and that is still to be reported.
                if number == self.seen.get(topic, 0) + 1:
                    self.seen[topic] = number

    async def new_topics(self) -> list[str]:
        """What others have announced since the last call, a reload first."""
        async with self._turn:
            before, self.seen = self.seen, await self._store.read(kv.current)
        changed = (topic for topic, number in self.seen.items() if number != before.get(topic))
        return sorted(topic for topic in changed if topic == RELOAD or topic.startswith(RESTART))


def _advance(connection: Connection, topic: str) -> int:
    kv.advance(connection, topic)
    return kv.current(connection)[topic]
