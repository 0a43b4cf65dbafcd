"""Keeps each mount told which of its URIs are subscribed to, and by whom."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextvars import Context

from regleta.calls import Agent
from regleta.catalogue import View
from regleta.mounts.base import Mount
from regleta.mounts.offer import Kind

_PATIENCE = 5


class Watches:
    def __init__(self, view_of: Callable[[Agent], View], mounts: Callable[[], Iterable[Mount]]) -> None:
        self._view_of = view_of
        self._mounts = mounts
        self._holders: dict[object, tuple[Agent, frozenset[str]]] = {}
        self._stale = False
        self._telling: asyncio.Task[None] | None = None

    async def hold(self, holder: object, agent: Agent, uris: Collection[str]) -> None:
        """Replace what `holder` watches, and return when an update can no longer be missed."""
        if uris or holder in self._holders:
            self._holders[holder] = (agent, frozenset(uris))
            await asyncio.wait([self._tell_soon()], timeout=_PATIENCE)

    def release(self, holder: object) -> None:
        if self._holders.pop(holder, None):
            self._tell_soon()

    def catalogue_replaced(self) -> None:
        """A URI may now mean another mount, or one that was not there."""
        if self._holders:
            self._tell_soon()

    def _tell_soon(self) -> asyncio.Task[None]:
        self._stale = True
        if self._telling is None or self._telling.done():
            self._telling = asyncio.create_task(self._tell(), context=Context())
        return self._telling

    async def _tell(self) -> None:
        while self._stale:
            self._stale = False
            wanted = self._wanted()
            told = (asyncio.wait_for(mount.watch(wanted[mount.name]), _PATIENCE) for mount in self._mounts())
            await asyncio.gather(*told, return_exceptions=True)

    def _wanted(self) -> dict[str, dict[str, frozenset[str]]]:
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for agent, uris in self._holders.values():
            for uri in uris:
                if len(matches := self._view_of(agent).find(Kind.RESOURCE, uri)) == 1:
                    found[matches[0].mount, agent.name].add(matches[0].own_name)
        wanted: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        for (mount, name), own_uris in found.items():
            wanted[mount][name] = frozenset(own_uris)
        return wanted
