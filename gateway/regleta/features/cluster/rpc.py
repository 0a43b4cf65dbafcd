"""Asks one other process to do something, hears its news meanwhile, and brings back its reply."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pydantic_core

from regleta.errors import RegletaError
from regleta.features.cluster.pubsub import PATIENCE, Away, Hub, TooLarge, Unconfirmed
from regleta.tasks import background

_BEAT = 0.5
_SILENCE = PATIENCE + 1
_MOST_NEWS = 1000
_MOST_NEWS_BYTES = 4 * 2**20

Tell = Callable[[Any], Awaitable[None]]


class Gone(RegletaError):
    """No such process is listening, so nothing was done."""


class Lost(RegletaError):
    """The errand may have been done, but its reply did not come."""


class _Inbox:
    """The reports of one errand. A caller that reads slowly loses news, but not its reply."""

    def __init__(self) -> None:
        self._reports: asyncio.Queue[tuple[str, Any, int]] = asyncio.Queue()
        self._bytes = 0

    def add(self, kind: str, body: Any) -> None:
        if kind in ("reply", "failure"):
            self._reports.put_nowait((kind, body, 0))
        elif self._reports.qsize() < _MOST_NEWS and self._bytes < _MOST_NEWS_BYTES:
            size = len(pydantic_core.to_json(body))
            self._bytes += size
            self._reports.put_nowait((kind, body, size))

    async def next(self) -> tuple[str, Any]:
        try:
            kind, body, size = await asyncio.wait_for(self._reports.get(), _SILENCE)
        except TimeoutError:
            raise Lost("The gateway process that held it can no longer be heard.") from None
        self._bytes -= size
        return kind, body


class Errands:
    def __init__(self, hub: Hub, do: Callable[[Any, Tell], Awaitable[object]]) -> None:
        """`do` runs the errands that others send here. It must bound its own time."""
        self._hub = hub
        self._do = do
        self._inboxes: dict[str, _Inbox] = {}
        self._doing: dict[str, asyncio.Task[None]] = {}
        self._calling_off: set[asyncio.Task[None]] = set()
        hub.handlers |= {"errand": self._on_errand, "report": self._on_report, "cancel": self._on_cancel}

    async def ask(self, process: str, request: object, on_news: Tell) -> Any:
        errand = secrets.token_hex(16)
        inbox = self._inboxes[errand] = _Inbox()
        try:
            await self._hand_over(process, errand, request)
            while True:
                kind, body = await inbox.next()
                if kind == "reply":
                    return body
                if kind == "failure":
                    raise Lost(body)
                if kind == "news":
                    await on_news(body)
        except (asyncio.CancelledError, Lost):
            task = background(self._call_off(process, errand))
            self._calling_off.add(task)
            task.add_done_callback(self._calling_off.discard)
            raise
        finally:
            del self._inboxes[errand]

    async def wait(self, seconds: float) -> None:
        """Until no errand is under way, counting those that arrive meanwhile."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while tasks := self._tasks():
                    await asyncio.wait(tasks)

    async def finish(self, seconds: float) -> None:
        """Let the last reports go out, and end what is left."""
        await self.wait(seconds)
        for task in self._tasks():
            task.cancel()

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [task for task in (*self._doing.values(), *self._calling_off) if not task.done()]

    async def _hand_over(self, process: str, errand: str, request: object) -> None:
        try:
            if not await self._hub.send("errand", [errand, request], process):
                raise Gone
        except Unconfirmed:
            raise Lost("Redis went away while the answer was being passed on.") from None

    async def _call_off(self, process: str, errand: str) -> None:
        with suppress(Away):
            await self._hub.send("cancel", errand, process)

    def _on_report(self, _: str, report: Any) -> None:
        errand, kind, body = report
        if inbox := self._inboxes.get(errand):
            inbox.add(kind, body)

    def _on_cancel(self, _: str, errand: str) -> None:
        if task := self._doing.get(errand):
            task.cancel()

    def _on_errand(self, asker: str, message: Any) -> None:
        errand, request = message
        self._doing[errand] = background(self._serve(asker, errand, request))
        self._doing[errand].add_done_callback(lambda _: self._doing.pop(errand, None))

    async def _serve(self, asker: str, errand: str, request: object) -> None:
        async def report(kind: str, body: object = None) -> None:
            if not await self._hub.send("report", [errand, kind, body], asker):
                raise Gone

        work = asyncio.ensure_future(self._do(request, partial(report, "news")))
        try:
            with suppress(Away, Gone):
                while not (await asyncio.wait([work], timeout=_BEAT))[0]:
                    await report("alive")
                try:
                    await report("reply", work.result())
                except TooLarge as error:
                    await report("failure", str(error))
        finally:
            work.cancel()
