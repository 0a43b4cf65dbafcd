"""When the `regleta` command looks for garbage. At Python's own pace, that is a third of a short command."""

import atexit
import gc
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import TimerHandle

_OBJECTS_PER_COLLECTION = 20_000
LARGE_REQUEST = 32 * 1024
_BYTES_PER_COLLECTION = 8 * 2**20
_UNWINDING = 0.02
_REST_PER_SECOND_COLLECTING = 10
_LULL = 1
_M_ARENA_MAX = -8


def collect_rarely() -> None:
    """Imports keep nearly all that they make, and the objects of a call die by themselves."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def overlook_the_libraries() -> None:
    """Spares the exit from taking them apart. It comes before any plugin, whose files the exit must close."""
    if not gc.get_freeze_count():
        gc.freeze()


def pause_until_serving() -> None:
    gc.disable()
    # Before any thread starts, as each would get a heap of its own, whose free end no trim gives back.
    _ask_glibc("mallopt", _M_ARENA_MAX, 2)


def resume() -> None:
    """What start-up made stays until the exit, where a plugin's open files are still to be closed."""
    gc.freeze()
    atexit.register(gc.unfreeze)
    collect_rarely()
    gc.enable()


class Collector:
    """Collects by bytes. Python goes by the count of objects, and a message of 16 MB is only a few.

    The gateway's own code frees a request as it ends. This is for the reference cycles of libraries and
    plugins: an exception from a thread is one, and holds every argument on its way.
    """

    def __init__(self) -> None:
        self._bytes = 0
        self._not_before = 0.0
        self._returning: TimerHandle | None = None

    def request_ended(self, size: int) -> None:
        """`size` is the bytes that it received and sent."""
        if size < LARGE_REQUEST:
            return
        before, self._bytes = self._bytes, self._bytes + size
        if before < _BYTES_PER_COLLECTION <= self._bytes:
            import asyncio  # Slow to import, and short commands do without it.

            loop, delay = asyncio.get_running_loop(), max(self._not_before - time.monotonic(), _UNWINDING)
            loop.call_later(delay, self._collect)
            # glibc keeps what is freed. That makes the next large request cheap, so wait for a lull.
            if self._returning:
                self._returning.cancel()
            self._returning = loop.call_later(delay + _LULL, _ask_glibc, "malloc_trim", 0)

    def _collect(self) -> None:
        self._bytes, began = 0, time.thread_time()
        if gc.isenabled():
            gc.collect()
        self._not_before = time.monotonic() + (time.thread_time() - began) * _REST_PER_SECOND_COLLECTING


def _ask_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        import ctypes

        if found := getattr(ctypes.CDLL(None), function, None):  # musl lacks these.
            found(*arguments)
