"""Timers that share one of the event loop's."""

import asyncio
import time
from functools import partial

from regleta.calls import Timers


async def test_each_timer_runs_once_and_never_early_unless_it_is_cancelled():
    timers, ran, began = Timers(), asyncio.Queue(), time.monotonic()
    callbacks = {name: partial(ran.put_nowait, name) for name in ("far", "cancelled", "second", "first")}
    for name, seconds in {"far": 60, "cancelled": 0.03, "second": 0.03, "first": 0.01}.items():
        timers.start(seconds, callbacks[name])
    timers.cancel(0.03, callbacks["cancelled"])
    async with asyncio.timeout(10):
        assert {await ran.get(), await ran.get()} == {"first", "second"}
    assert time.monotonic() - began >= 0.03
    timers.cancel(0.01, callbacks["first"])
    await asyncio.sleep(0.01)
    assert ran.empty()


async def test_closing_brings_forward_the_running_timers_and_later_ones():
    timers, running, later = Timers(), asyncio.Event(), asyncio.Event()
    timers.start(60, running.set)
    timers.close_in(0.01)
    async with asyncio.timeout(10):
        await running.wait()
        timers.start(30, later.set)
        await later.wait()
