"""Signals, handled in the event loop. Windows lacks `loop.add_signal_handler`, and some signals."""

import asyncio
import signal
from collections.abc import Callable


def on_signal(name: str, handle: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    if number := getattr(signal, name, None):
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(handle))
