"""A stop that finishes the calls in flight and still takes less than 10 s."""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Callable

import anyio

from regleta.runtime import Gateway

CALLS_GRACE = 8.0
RESPONSES_GRACE = CALLS_GRACE + 0.2
_LAST_RESORT = 9.7

logger = logging.getLogger(__name__)


def stop_on_signals() -> anyio.Event:
    """An event that SIGTERM or Ctrl-C sets. A second Ctrl-C does not wait."""
    loop = asyncio.get_running_loop()
    stopping = anyio.Event()
    start_countdown = _last_resort()

    def handle(number: int, _: object) -> None:
        if stopping.is_set() and number == signal.SIGINT:
            os._exit(128 + number)
        start_countdown()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stopping.set)

    # Not loop.add_signal_handler, which Windows lacks.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stopping


async def close_when(
    stopping: anyio.Event, gateway: Gateway, close: Callable[[], None] | None = None
) -> None:
    await stopping.wait()
    signal.raise_signal(signal.SIGTERM)  # The end of stdin sets the event too, and needs the same countdown.
    logger.info("Stopping once the calls in flight have finished.")
    gateway.begin_closing(CALLS_GRACE, in_all=_LAST_RESORT - 0.5)
    if close:
        close()


def _last_resort() -> Callable[[], None]:
    """Returns what starts the countdown to the exit.

    A plugin may block the event loop, or leave a thread that Python would wait for. The countdown's own
    thread starts now, as a process that is out of memory can start none.
    """
    held = threading.Lock()
    held.acquire()

    def count_down() -> None:
        try:
            held.acquire()
            time.sleep(_LAST_RESORT)
        finally:
            os._exit(0)

    def start() -> None:
        if held.locked():
            held.release()

    threading.Thread(target=count_down, name="last resort", daemon=True).start()
    return start
