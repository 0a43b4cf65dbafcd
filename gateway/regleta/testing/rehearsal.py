"""Starts and stops a plugin once, and notes each breach of the contract on the way."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from regleta.app.gateway import Gateway
from regleta.errors import reason
from regleta.mounts.base import STOP_GRACE, Mount
from regleta.testing.definitions import definition_breaches, settings_breaches

# For a task or thread that has been told to end, and has yet to.
_LINGER = 1
# Loading includes the gateway's own imports, which a short `timeout` is not meant for.
_SHORTEST_LOAD = 30


class Rehearsal:
    """Runs in a thread with its own event loop: the caller may be in one, and the plugin may block this."""

    def __init__(self, build: Callable[[], Gateway], timeout: float) -> None:
        self._build = build
        self._timeout = timeout
        self._grace = min(timeout, STOP_GRACE)
        self._breaches: list[str] = []
        self._stage = "loading"
        self._deadline = time.monotonic() + max(timeout, _SHORTEST_LOAD)
        self._finished = threading.Event()
        self._error: BaseException | None = None

    def breaches(self) -> list[str]:
        before = set(threading.enumerate())
        runner = threading.Thread(target=self._run, daemon=True)
        runner.start()
        while not self._finished.wait(0.05):
            if time.monotonic() > self._deadline + _LINGER:
                hung = f"It hung while {self._stage}. Move blocking work to asyncio.to_thread, and bound it."
                return [*self._breaches, hung]
        if self._error:
            raise self._error
        runner.join(_LINGER)
        give_up = time.monotonic() + _LINGER
        for thread in sorted(set(threading.enumerate()) - before - {runner}, key=lambda it: it.name):
            while _is_at_work(thread) and time.monotonic() < give_up:
                thread.join(0.02)
            if _is_at_work(thread):
                self._breaches.append(
                    f"It left the thread {thread.name!r} running. End and join it after the lifespan's yield."
                )
        return self._breaches

    def _run(self) -> None:
        with asyncio.Runner() as runner:
            try:
                runner.run(self._rehearse())
            except BaseException as error:
                self._error = error
            finally:
                # Before the runner closes, which waits for whatever the plugin has left behind.
                self._finished.set()

    def _begin(self, stage: str, seconds: float) -> None:
        self._deadline, self._stage = time.monotonic() + seconds, stage

    async def _rehearse(self) -> None:
        asyncio.get_running_loop().set_exception_handler(self._note_unhandled)
        async with self._build() as gateway:
            (mount,) = gateway.mounts.values()
            self._begin("starting", self._timeout)
            await gateway.start(wait=self._timeout)
            self._begin("being inspected", float("inf"))
            self._inspect(gateway, mount)
            self._begin("stopping", self._grace + _LINGER)
            await self._stop(mount)
            self._begin("stopping", self._timeout + STOP_GRACE)
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            _, running = await asyncio.wait(tasks, timeout=_LINGER)
            self._breaches += sorted(
                f"It left the task {getattr(task.get_coro(), '__qualname__', task.get_name())!r} running. "
                "Cancel and await it after the lifespan's yield."
                for task in running
            )

    def _inspect(self, gateway: Gateway, mount: Mount) -> None:
        if mount.state == "starting":
            self._breaches.append(
                f"It did not start within {self._timeout:g} s. Bound what its hooks and lifespan wait for."
            )
        elif error := gateway.reports()[0].error:
            self._breaches.append(f"It did not start. Mend the cause, or pass other settings: {error}")
        if model := gateway.plugins.load(mount.config.plugin or "").settings_model:
            self._breaches += settings_breaches(model)
        if section := gateway.catalogue.sections.get(mount.name):
            self._breaches += definition_breaches(section)

    async def _stop(self, mount: Mount) -> None:
        started, known, began = mount.state != "starting", mount.last_error, time.monotonic()
        await mount.stop(self._grace)
        if started and time.monotonic() - began >= self._grace * 0.95:  # A timer may fire a little early.
            self._breaches.append(
                f"It did not stop within {self._grace:g} s. Bound what its lifespan waits for after yield."
            )
        elif mount.last_error and mount.last_error is not known:
            self._breaches.append(
                f"It raised as it stopped. Mend what follows the lifespan's yield: {mount.last_error.message}"
            )

    def _note_unhandled(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        cause = reason(context["exception"]) if "exception" in context else context["message"]
        self._breaches.append(f"A background task failed unseen. Await it, or catch the error: {cause}")


def _is_at_work(thread: threading.Thread) -> bool:
    """anyio keeps a thread waiting for its next job, which is no fault of the plugin's."""
    if (frame := sys._current_frames().get(thread.ident or 0)) is None:
        return False
    stack = traceback.walk_stack(frame)
    packages = {each.f_globals.get("__name__", "").partition(".")[0] for each, _ in stack}
    return packages != {"anyio", "queue", "threading"}
