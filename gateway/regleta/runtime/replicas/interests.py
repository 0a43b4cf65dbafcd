"""Has every process watch the URIs that any has a subscriber for, as a server reports only those."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from regleta.runtime.routines import Routine
from regleta.runtime.watches import Wanted
from regleta.sharing.hub import Away, Hub

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

_REPEAT = 20
_FORGET = 3 * _REPEAT


class Interests:
    def __init__(self, hub: Hub, gateway: Gateway) -> None:
        self._hub = hub
        self._gateway = gateway
        self._own: Wanted = {}
        self._due = 0.0
        self._new_here = False
        self._heard_at: dict[str, float] = {}
        self._routine = Routine("share subscriptions", [self._forget_the_silent, self._announce_when_due])
        # A command would start servers for agents that it does not serve.
        if gateway.serving:
            gateway.watches.share = self._share
            hub.handlers["watching"] = self._on_watching
            hub.on_connected.append(self._on_connected)

    def start(self) -> None:
        if self._gateway.serving:
            self._routine.start()

    def stop(self) -> None:
        self._routine.abandon()

    async def _share(self, wanted: Wanted) -> None:
        mounts = self._gateway.mounts.values()
        asked = {m.name for m in mounts if m.config.plugin is None and not m.tells_every_process}
        if (own := {name: wanted[name] for name in wanted.keys() & asked}) != self._own:
            self._own, self._due = own, 0
            await self._routine.now()

    async def _announce_when_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, new_here, self._new_here = time.monotonic() + _REPEAT, self._new_here, False
        own = [[name, agent, list(uris)] for name, by in self._own.items() for agent, uris in by.items()]
        with suppress(Away):  # It is announced again on reconnecting.
            await self._hub.send("watching", [new_here, own])

    def _on_connected(self, _: bool) -> None:
        self._due, self._new_here = 0, True

    def _on_watching(self, process: str, message: Any) -> None:
        is_new, rows = message
        if is_new:
            self._due = 0
        wanted: Wanted = {}
        for name, agent, uris in rows:
            wanted.setdefault(name, {})[agent] = frozenset(uris)
        self._heard_at[process] = time.monotonic()
        self._gateway.watches.hold_for(process, wanted)

    async def _forget_the_silent(self) -> None:
        for process in [it for it, at in self._heard_at.items() if time.monotonic() - at > _FORGET]:
            del self._heard_at[process]
            self._gateway.watches.hold_for(process, {})
