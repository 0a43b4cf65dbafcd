"""Passes on the changes that this process's servers announce, and acts on those of the others.

What is heard from another process is never passed on, so nothing echoes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextvars import Context
from typing import TYPE_CHECKING, Any, NamedTuple

from regleta.mounts.base import Mount
from regleta.mounts.offer import Kind
from regleta.sharing.hub import Away, Hub, TooLarge

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

# Every process may report the same change, as when each watches one folder. Those reports are merged.
_GATHERING = 0.1
_RETRY = 0.5
_MOST_CHANGES = 10_000


class Change(NamedTuple):
    mount: str
    list_of: str | None = None
    uri: str | None = None
    agent: str | None = None


_ANYTHING = Change("")


class Relay:
    def __init__(self, hub: Hub, gateway: Gateway) -> None:
        self._hub = hub
        self._gateway = gateway
        self._unsent: set[Change] = set()
        self._heard: set[Change] = set()
        self._sending: asyncio.Task[None] | None = None
        self._acting: asyncio.TimerHandle | None = None
        hub.handlers["changes"] = self._on_changes
        hub.on_connected.append(self._on_connected)

    def resource_updated(self, mount: Mount, uri: str, agent: str | None) -> None:
        change = Change(mount.name, None, uri, agent)
        self._heard.discard(change)  # The listeners here have just been told.
        self._pass_on(mount, [change])

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        self._pass_on(mount, [Change(mount.name, kind.name) for kind in kinds])

    async def finish(self, seconds: float) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=seconds)
            self._sending.cancel()

    def _pass_on(self, mount: Mount, changes: Iterable[Change]) -> None:
        if not mount.tells_every_process:
            _gather(self._unsent, changes)
        if self._unsent and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send(), context=Context())

    async def _send(self) -> None:
        while changes := self._unsent:
            self._unsent = set()
            try:
                await self._hub.send("changes", list(changes))
            except TooLarge:
                self._unsent.add(_ANYTHING)
            except Away:
                # The others may still have Redis, and would not know that they have missed something.
                _gather(self._unsent, changes)
                await asyncio.sleep(_RETRY)

    def _on_connected(self, missed: bool) -> None:
        if missed:
            self._on_changes("", [_ANYTHING])

    def _on_changes(self, _: str, changes: Any) -> None:
        _gather(self._heard, (Change(*change) for change in changes))
        self._acting = self._acting or asyncio.get_running_loop().call_later(_GATHERING, self._act)

    def _act(self) -> None:
        gateway, changes = self._gateway, self._heard
        self._heard, self._acting = set(), None
        for name, list_of, uri, agent in self._everything() if _ANYTHING in changes else changes:
            if section := gateway.catalogue.sections.get(name):
                if uri is not None:
                    gateway.changes.resource_updated(section, uri, agent)
                elif list_of and section.mount.state == "ready":
                    # Listeners are told once the list is read, as for a change that was announced here.
                    section.mount.relist([Kind[list_of]])

    def _everything(self) -> list[Change]:
        changes = [Change(name, kind.name) for name in self._gateway.mounts for kind in Kind]
        for name, by_agent in self._gateway.watches.wanted().items():
            changes += (Change(name, None, uri, agent) for agent, uris in by_agent.items() for uri in uris)
        return changes


def _gather(changes: set[Change], more: Iterable[Change]) -> None:
    changes.update(more)
    if len(changes) > _MOST_CHANGES:
        changes.clear()
        changes.add(_ANYTHING)
