"""Stops, from the event loop, a statement that runs in a worker thread."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# Each check takes the GIL, so frequent ones would slow both the query and the event loop.
_STEPS_BETWEEN_CHECKS = 100_000


class Brake:
    def __init__(self) -> None:
        self.pulled = False
        self._stop: Callable[[], None] | None = None
        # Interrupting a connection while it closes would touch freed memory.
        self._lock = threading.Lock()

    def fitted(self, connection: sqlite3.Connection) -> AbstractContextManager[None]:
        """`interrupt` acts at once but is lost before the statement starts; a progress handler is not."""
        connection.set_progress_handler(lambda: self.pulled, _STEPS_BETWEEN_CHECKS)
        return self.calling(connection.interrupt)

    @contextmanager
    def calling(self, stop: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._stop = stop
            if self.pulled:
                stop()
        try:
            yield
        finally:
            with self._lock:
                self._stop = None

    def pull(self) -> None:
        with self._lock:
            self.pulled = True
            if self._stop:
                self._stop()
