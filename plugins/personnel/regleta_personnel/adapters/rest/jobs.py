"""Work that outlives the call that started it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

import anyio

Result = TypeVar("Result")


class SharedJob(Generic[Result]):
    """Done once for all who need it at the same time. Unlike a lock, it shares a failure too."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> None:
        self._work = work
        self._task: asyncio.Task[Result] | None = None

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    async def result(self) -> Result:
        if self._task is None or self._task.done():
            self._task = _started(self._work())
        await asyncio.wait([task := self._task])
        return task.result()

    async def stop(self) -> None:
        if self._task is not None and self._task.cancel():
            await asyncio.wait([self._task])


class ShieldingJobs:
    """A job is cancelled with its caller, except inside a shielded scope, which it finishes alone.

    It needs a task of its own, as the gateway cancels a call through asyncio, which ignores anyio's shields.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, work: Awaitable[Result]) -> Result:
        scope = anyio.CancelScope()

        async def scoped() -> Result:
            with scope:
                return await work
            raise asyncio.CancelledError

        self._tasks.add(task := _started(scoped()))
        task.add_done_callback(self._tasks.discard)
        try:
            await asyncio.wait([task])
        finally:
            scope.cancel()
        return task.result()

    async def finish(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)


def _started(work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
    task = asyncio.create_task(work)
    # Otherwise asyncio logs a failure for which nobody waited.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
