"""A mount's `max_concurrency`, shared fairly: a free place goes to the agent that holds the fewest."""

import asyncio
from collections import Counter

from regleta.errors import LIMITED, Refused

MOST_WAITING = 4_096


class Places:
    def __init__(self, count: int) -> None:
        self._free = count
        self._held: Counter[str] = Counter()
        # Both dictionaries keep their order: agents by their last turn, and each one's calls by arrival.
        self._waiting: dict[str, dict[asyncio.Future[None], None]] = {}

    async def take(self, agent: str) -> None:
        if self._free:
            self._free -= 1
            self._held[agent] += 1
            return
        queue = self._waiting.setdefault(agent, {})
        if len(queue) >= MOST_WAITING:
            raise Refused(
                f"{MOST_WAITING:,} of your calls already wait for this mount. Retry later.", LIMITED
            )
        turn = asyncio.get_running_loop().create_future()
        queue[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._leave(agent, turn)
            else:
                self.give_back(agent)
            raise

    def give_back(self, agent: str) -> None:
        self._held[agent] -= 1
        while self._waiting:
            chosen = min(self._waiting, key=self._held.__getitem__)
            self._waiting[chosen] = self._waiting.pop(chosen)
            turn = next(iter(self._waiting[chosen]))
            self._leave(chosen, turn)
            if not turn.cancelled():
                self._held[chosen] += 1
                turn.set_result(None)
                return
        self._free += 1

    def _leave(self, agent: str, turn: asyncio.Future[None]) -> None:
        queue = self._waiting.get(agent, {})
        queue.pop(turn, None)
        if not queue:
            self._waiting.pop(agent, None)
