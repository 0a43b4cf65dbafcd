"""Request and response between processes over Redis pub/sub, with progress events."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pydantic_core

from regleta.errors import RegletaError
from regleta.features.cluster.pubsub import TIMEOUT, PubSub, RedisUnavailable, TooLarge, Unconfirmed
from regleta.tasks import background

_BEAT = 0.5
_SILENCE = TIMEOUT + 1
_MOST_EVENTS = 1000
_MOST_EVENTS_BYTES = 4 * 2**20

Tell = Callable[[Any], Awaitable[None]]


class Gone(RegletaError):
    """No such process is listening, so nothing was done."""


class Lost(RegletaError):
    """The request may have been done, but its reply did not come."""


class _Inbox:
    """The reports of one request. A caller that reads slowly loses events, but not its reply."""

    def __init__(self) -> None:
        self._reports: asyncio.Queue[tuple[str, Any, int]] = asyncio.Queue()
        self._bytes = 0

    def add(self, kind: str, body: Any) -> None:
        if kind in ("reply", "failure"):
            self._reports.put_nowait((kind, body, 0))
        elif self._reports.qsize() < _MOST_EVENTS and self._bytes < _MOST_EVENTS_BYTES:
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


class Rpc:
    def __init__(
        self, pubsub: PubSub, do: Callable[[Any, Tell], Awaitable[object]], prefix: str = ""
    ) -> None:
        """`do` runs the requests that others send here with the same `prefix`. It must bound its own time."""
        self._prefix = prefix
        self._pubsub = pubsub
        self._do = do
        self._inboxes: dict[str, _Inbox] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._cancelling: set[asyncio.Task[None]] = set()
        # The topics' names are shared with replicas that run an earlier release.
        pubsub.on(f"{prefix}errand", self._on_request)
        pubsub.on(f"{prefix}report", self._on_report)
        pubsub.on(f"{prefix}cancel", self._on_cancel)

    async def ask(self, process: str, request: object, on_event: Tell) -> Any:
        request_id = secrets.token_hex(16)
        inbox = self._inboxes[request_id] = _Inbox()
        try:
            await self._send(process, request_id, request)
            while True:
                kind, body = await inbox.next()
                if kind == "reply":
                    return body
                if kind == "failure":
                    raise Lost(body)
                if kind == "news":
                    await on_event(body)
        except (asyncio.CancelledError, Lost):
            task = background(self._cancel(process, request_id))
            self._cancelling.add(task)
            task.add_done_callback(self._cancelling.discard)
            raise
        finally:
            del self._inboxes[request_id]

    async def wait(self, seconds: float) -> None:
        """Until no request is under way, counting those that arrive meanwhile."""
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
        return [task for task in (*self._running.values(), *self._cancelling) if not task.done()]

    async def _send(self, process: str, request_id: str, request: object) -> None:
        try:
            if not await self._pubsub.send(f"{self._prefix}errand", [request_id, request], process):
                raise Gone
        except Unconfirmed:
            raise Lost("Redis became unavailable while the answer was being passed on.") from None

    async def _cancel(self, process: str, request_id: str) -> None:
        with suppress(RedisUnavailable):
            await self._pubsub.send(f"{self._prefix}cancel", request_id, process)

    def _on_report(self, _: str, report: Any) -> None:
        request_id, kind, body = report
        if inbox := self._inboxes.get(request_id):
            inbox.add(kind, body)

    def _on_cancel(self, _: str, request_id: str) -> None:
        if task := self._running.get(request_id):
            task.cancel()

    def _on_request(self, asker: str, message: Any) -> None:
        request_id, request = message
        self._running[request_id] = background(self._serve(asker, request_id, request))
        self._running[request_id].add_done_callback(lambda _: self._running.pop(request_id, None))

    async def _serve(self, asker: str, request_id: str, request: object) -> None:
        async def report(kind: str, body: object = None) -> None:
            if not await self._pubsub.send(f"{self._prefix}report", [request_id, kind, body], asker):
                raise Gone

        work = asyncio.ensure_future(self._do(request, partial(report, "news")))
        try:
            with suppress(RedisUnavailable, Gone):
                while not (await asyncio.wait([work], timeout=_BEAT))[0]:
                    await report("alive")
                try:
                    await report("reply", work.result())
                except TooLarge as error:
                    await report("failure", str(error))
        finally:
            work.cancel()
