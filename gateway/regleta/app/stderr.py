"""A stderr that is written by a thread, so that a slow reader never blocks a serving gateway."""

import atexit
import io
import logging
import os
import select
import stat
import sys
import threading
from collections import deque
from typing import Any

MAX_QUEUED_BYTES = 4 * 1024 * 1024
EXIT_WAIT = 1.5
"""How long an exit waits for a reader that takes nothing."""
# A pipe keeps a write of this size whole, so the lines of several workers do not mix.
_ATOMIC_WRITE = 4096

logger = logging.getLogger(__name__)


def unblock_stderr() -> None:
    """Replace `sys.stderr`, so that logs and a plugin's prints alike are written by a thread."""
    try:
        descriptor = sys.stderr.fileno()
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return  # A file waits for no reader, and written directly it has every line after a crash.
    except (AttributeError, OSError):
        return
    sys.stderr.flush()
    queued = _QueuedOutput(descriptor)
    sys.stderr = io.TextIOWrapper(queued, "utf-8", "backslashreplace", line_buffering=True)
    atexit.register(queued.drain)
    atexit.register(sys.stderr.flush)


class _QueuedOutput(io.RawIOBase):
    name = "<stderr>"

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._queue: deque[bytes] = deque()
        self._unwritten = 0
        self._dropped_lines = 0
        self._writes = 0
        self._writer = threading.Thread(target=self._write_queued, name="stderr", daemon=True)
        self._writer.start()

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        text = bytes(data)
        if os.getpid() != self._process:  # A forked child has no writing thread.
            return os.write(self._descriptor, text)
        with self._changed:
            if self._unwritten < MAX_QUEUED_BYTES or threading.current_thread() is self._writer:
                self._queue.append(text)
                self._unwritten += len(text)
                self._changed.notify_all()
            else:
                self._dropped_lines += text.count(b"\n")
        return len(text)

    def drain(self) -> None:
        """Wait until all is written, for as long as someone reads."""
        with self._changed:
            while self._unwritten:
                writes = self._writes
                if not self._changed.wait(EXIT_WAIT) and self._writes == writes:
                    return

    def _write_queued(self) -> None:
        while True:
            batch = self._take_batch()
            self._write_all(batch)
            with self._changed:
                dropped, self._dropped_lines = self._dropped_lines, 0
            if dropped:
                logger.error("%d lines of this log were dropped, as nothing was reading stderr.", dropped)
            with self._changed:
                self._unwritten -= len(batch)
                self._changed.notify_all()

    def _take_batch(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._queue)
            batch = self._queue.popleft()
            while self._queue and len(batch) + len(self._queue[0]) <= _ATOMIC_WRITE:
                batch += self._queue.popleft()
            return batch

    def _write_all(self, batch: bytes) -> None:
        rest = memoryview(batch)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest[:_ATOMIC_WRITE]) :]
                self._writes += 1
            except BlockingIOError:  # The parent made its pipe non-blocking.
                select.select([], [self._descriptor], [])
            except OSError:  # The reader has gone for good.
                return
