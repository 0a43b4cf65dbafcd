"""Asks a server for its change notifications: those of its lists, and of the URIs that agents watch."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress

from mcp import MCPError

from regleta.mounts.upstream.link import LinkError, NotRun, background, is_response
from regleta.mounts.upstream.session import Session

_ANSWER_WAIT = 2
_RETRY = 1


class Feed:
    def __init__(self, session: Session, on_gap: Callable[[], None]) -> None:
        """`on_gap` is called when changes may have been missed."""
        self._session = session
        self._on_gap = on_gap
        self._lock = asyncio.Lock()
        self._uris: set[str] = set()
        self._stream: asyncio.Task[None] | None = None

    async def follow(self, uris: frozenset[str]) -> None:
        if not self._session.can("resources", "subscribe"):
            uris = frozenset()
        async with self._lock:
            await (self._listen_to(uris) if self._session.modern else self._subscribe_to(uris))

    def close(self) -> None:
        if self._stream:
            self._stream.cancel()

    async def _subscribe_to(self, uris: frozenset[str]) -> None:
        for uri in self._uris ^ uris:
            method = "resources/subscribe" if uri in uris else "resources/unsubscribe"
            with suppress(MCPError, LinkError, TimeoutError):
                await asyncio.wait_for(self._session.request(method, {"uri": uri}), _ANSWER_WAIT)
            self._uris ^= {uri}

    async def _listen_to(self, uris: frozenset[str]) -> None:
        lists = [name for name in ("tools", "prompts", "resources") if self._session.can(name, "listChanged")]
        if self._session.link.lost.done() or (uris == self._uris and (self._stream or not lists)):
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
        link = self._session.link
        while not link.lost.done():
            try:
                async with aclosing(
                    self._session.start("subscriptions/listen", {"notifications": wanted})
                ) as stream:
                    while not is_response(message := await anext(stream)):
                        if message["method"] != "notifications/subscriptions/acknowledged":
                            link.unclaimed(message)
                        elif opened.is_set():
                            self._on_gap()
                        opened.set()
                if "error" in message and not opened.is_set():
                    opened.set()
                    return
            except NotRun as error:
                link.lose(str(error))
            except LinkError:
                pass
            await asyncio.sleep(_RETRY)
