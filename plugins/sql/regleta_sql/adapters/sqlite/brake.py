"""Stops, from the event loop, a statement that runs in a worker thread."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Each check takes the GIL, so frequent ones would slow both the query and the event loop.
_STEPS_BETWEEN_CHECKS = 100_000


class Brake:
    """`interrupt` acts at once, but is lost if the statement has yet to start; a progress handler is not."""

    def __init__(self) -> None:
        self.pulled = False
        self._connection: sqlite3.Connection | None = None
        # Interrupting a connection while it closes would touch freed memory.
        self._lock = threading.Lock()

    @contextmanager
    def fitted(self, connection: sqlite3.Connection) -> Iterator[None]:
        connection.set_progress_handler(lambda: self.pulled, _STEPS_BETWEEN_CHECKS)
        self._connection = connection
        try:
            yield
        finally:
            with self._lock:
                self._connection = None

    def pull(self) -> None:
        self.pulled = True
        with self._lock:
            if self._connection:
                self._connection.interrupt()
