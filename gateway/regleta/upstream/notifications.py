"""Learns of a server's changes: from its notifications, or by reading its lists again as they expire."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing, suppress

from mcp import MCPError

from regleta.calls import Result
from regleta.mounts.listing import Kind
from regleta.tasks import background
from regleta.upstream.session import Session
from regleta.upstream.transport import NotRun, TransportError, is_response

_ANSWER_WAIT = 2
# Between two tries to listen, or two readings of a list. The pause grows while they bring nothing.
SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
_LONGEST_TTL_MS = 24 * 3600 * 1000


class Subscriptions:
    """One session's subscriptions, and the polling of the lists that they do not cover."""

    def __init__(self, session: Session, on_gap: Callable[[], None]) -> None:
        """`on_gap` is called when changes may have been missed."""
        self._session = session
        self._on_gap = on_gap
        self._lock = asyncio.Lock()
        self._uris: set[str] = set()
        self._stream: asyncio.Task[None] | None = None
        self._polls: list[asyncio.Task[None]] = []
        self.ttls: dict[Kind, float] = {}
        """For how many seconds each list stays fresh, if the server says."""

    async def subscribe(self, uris: frozenset[str]) -> None:
        if not self._session.can("resources", "subscribe"):
            uris = frozenset()
        async with self._lock:
            await (self._listen_to(uris) if self._session.modern else self._subscribe_to(uris))

    def note_ttl(self, kind: Kind, page: Result, *, first: bool) -> None:
        """A list expires with the first of its pages that does."""
        if isinstance(ttl_ms := page.get("ttlMs"), int | float):
            ttl = max(0, min(ttl_ms, _LONGEST_TTL_MS)) / 1000
            self.ttls[kind] = ttl if first else min(ttl, self.ttls.get(kind, ttl))

    def poll(self, refresh: Callable[[Iterable[Kind]], Awaitable[bool]]) -> None:
        self._polls = [background(self._poll(kind, refresh)) for kind in self.ttls]

    def close(self) -> None:
        for task in filter(None, (self._stream, *self._polls)):
            task.cancel()

    async def _poll(self, kind: Kind, refresh: Callable[[Iterable[Kind]], Awaitable[bool]]) -> None:
        # A listing never waits for a server, so a list cannot be read only once it is wanted.
        declared = self._session.can(kind.list_method.partition("/")[0], "listChanged")
        pause = SHORTEST_PAUSE
        while True:
            await asyncio.sleep(max(self.ttls[kind], pause) * random.uniform(1, 1.1))
            listen_refused = self._stream is not None and self._stream.done()
            changed = (listen_refused or not declared) and await refresh([kind])
            pause = SHORTEST_PAUSE if changed else _longer(pause)

    async def _subscribe_to(self, uris: frozenset[str]) -> None:
        for uri in self._uris ^ uris:
            method = "resources/subscribe" if uri in uris else "resources/unsubscribe"
            with suppress(MCPError, TransportError, TimeoutError):
                await asyncio.wait_for(self._session.request(method, {"uri": uri}), _ANSWER_WAIT)
            self._uris ^= {uri}

    async def _listen_to(self, uris: frozenset[str]) -> None:
        lists = [name for name in ("tools", "prompts", "resources") if self._session.can(name, "listChanged")]
        if self._session.transport.lost.done() or (uris == self._uris and (self._stream or not lists)):
            return
        wanted = {f"{name}ListChanged": True for name in lists} | {"resourceSubscriptions": sorted(uris)}
        # A stream's filter is fixed. The new one opens before the old one closes, so that nothing is missed.
        old, opened = self._stream, asyncio.Event()
        self._uris, self._stream = set(uris), background(self._listen(wanted, opened))
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(opened.wait(), _ANSWER_WAIT)
        finally:
            if old:
                old.cancel()

    async def _listen(self, wanted: object, opened: asyncio.Event) -> None:
        transport = self._session.transport
        pause, interrupted = SHORTEST_PAUSE, False
        while not transport.lost.done():
            started = time.monotonic()
            try:
                async with aclosing(
                    self._session.start("subscriptions/listen", {"notifications": wanted})
                ) as stream:
                    while not is_response(message := await anext(stream)):
                        if message["method"] == "notifications/cancelled":
                            break
                        if message["method"] != "notifications/subscriptions/acknowledged":
                            transport.handle_unrouted(message)
                        elif interrupted:
                            self._on_gap()
                        opened.set()
                if "error" in message and not opened.is_set():
                    opened.set()
                    return
            except NotRun as error:
                transport.mark_lost(str(error))
            except TransportError:
                pass
            steady = not interrupted or time.monotonic() - started > pause
            pause, interrupted = SHORTEST_PAUSE if steady else _longer(pause), True
            await asyncio.sleep(pause)


def _longer(pause: float) -> float:
    return min(pause * 1.5, LONGEST_PAUSE)
