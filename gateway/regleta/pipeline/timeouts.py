"""The step that bounds every call: by its mount's `timeout`, and by the gateway's stop."""

import asyncio
import math

from regleta.calls import Call, Next, Result
from regleta.errors import TIMED_OUT, CallFailed
from regleta.pipeline.delivery import delivery_of


class Timeouts:
    def __init__(self) -> None:
        self._running: set[asyncio.Timeout] = set()
        self._closing_time = math.inf

    async def __call__(self, call: Call, next: Next) -> Result:
        seconds = delivery_of(call).matches[0].section.mount.config.timeout
        due = asyncio.get_running_loop().time() + seconds
        # asyncio's cancellation, unlike anyio's, does not wait for a handler that runs in a thread.
        timeout = asyncio.timeout_at(min(due, self._closing_time))
        try:
            async with timeout:
                self._running.add(timeout)
                return await next(call)
        except TimeoutError:
            if not timeout.expired():
                raise
            limit = "before the gateway stopped" if self._closing_time < due else f"within {seconds:g} s"
            message = f"{call.name} timed out: it did not answer {limit}. It may have had its effect."
            raise CallFailed(message, TIMED_OUT) from None
        finally:
            self._running.discard(timeout)

    def close_in(self, seconds: float) -> None:
        """End, with an error that says why, every call that is still running by then."""
        self._closing_time = min(self._closing_time, asyncio.get_running_loop().time() + seconds)
        for timeout in self._running:
            if not timeout.expired():
                timeout.reschedule(min(timeout.when() or math.inf, self._closing_time))
