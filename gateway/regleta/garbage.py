"""When the `regleta` command looks for garbage. At Python's own pace, that is a third of a short command."""

import atexit
import gc
import sys
import time

_OBJECTS_PER_COLLECTION = 20_000
_LARGE_REQUEST = 32 * 1024
_BYTES_PER_COLLECTION = 8 * 2**20
_UNWINDING = 0.02
_REST_PER_SECOND_COLLECTING = 10
_LARGE_BLOCK = 2 * 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def collect_rarely() -> None:
    """Imports keep nearly all that they make, and the objects of a call die by themselves."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def overlook_the_libraries() -> None:
    """Spares the exit from taking them apart. It comes before any plugin, whose files the exit must close."""
    if not gc.get_freeze_count():
        gc.freeze()


def pause_until_serving() -> None:
    gc.disable()


def resume() -> None:
    """What start-up made stays until the exit, where a plugin's open files are still to be closed."""
    gc.freeze()
    atexit.register(gc.unfreeze)
    collect_rarely()
    gc.enable()
    _return_large_blocks()


def _return_large_blocks() -> None:
    """Left alone, glibc learns to keep freed blocks of up to 32 MB, and each thread's heap keeps its own."""
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
            mallopt(_M_TRIM_THRESHOLD, 4 * _LARGE_BLOCK)


class Collector:
    """Collects by bytes. Python goes by the count of objects, and a message of 16 MB is only a few.

    The gateway's own code frees a request as it ends. This is for the reference cycles of libraries and
    plugins: an exception from a thread is one, and holds every argument on its way.
    """

    def __init__(self) -> None:
        self._bytes = 0
        self._not_before = 0.0

    def request_ended(self, size: int) -> None:
        """`size` is the bytes that it received and sent."""
        if size < _LARGE_REQUEST:
            return
        before, self._bytes = self._bytes, self._bytes + size
        if before < _BYTES_PER_COLLECTION <= self._bytes:
            import asyncio  # Slow to import, and short commands do without it.

            delay = max(self._not_before - time.monotonic(), _UNWINDING)
            asyncio.get_running_loop().call_later(delay, self._collect)

    def _collect(self) -> None:
        self._bytes, began = 0, time.thread_time()
        if gc.isenabled():
            gc.collect()
        self._not_before = time.monotonic() + (time.thread_time() - began) * _REST_PER_SECOND_COLLECTING
