"""The parent's part in `/metrics`: whichever worker is scraped answers for all."""

import asyncio
from collections.abc import Mapping

from regleta.cli.workers.channel import Channel

_PATIENCE = 5


class Gathering:
    def __init__(self, workers: Mapping[int, Channel]) -> None:
        self._workers = workers
        self._askers: list[Channel] = []
        self._owing: set[int] = set()
        self._figures: dict[int, bytes] = {}
        self._deadline: asyncio.TimerHandle | None = None

    def gather_for(self, asker: Channel) -> None:
        self._askers.append(asker)
        if self._deadline is None:
            self._deadline = asyncio.get_running_loop().call_later(_PATIENCE, self._answer)
            for number in self._workers.keys() - self._owing:
                self._owing.add(number)
                self._workers[number].send("report figures")

    def add(self, worker: int, figures: bytes | None) -> None:
        """None says that the worker has ended."""
        self._owing.discard(worker)
        if self._deadline and figures:
            self._figures[worker] = figures
        if not self._owing:
            self._answer()

    def _answer(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        for asker in self._askers:
            asker.send("all figures", self._figures)
        self._askers, self._figures, self._deadline = [], {}, None
