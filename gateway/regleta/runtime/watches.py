"""Keeps each mount told which of its URIs are subscribed to, and by whom."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import Context

from regleta.calls import Agent
from regleta.catalogue import View
from regleta.mounts.base import Mount
from regleta.mounts.offer import Kind

_PATIENCE = 5

Wanted = dict[str, dict[str, frozenset[str]]]
"""The mounts' own URIs, by mount and then by agent."""


class Watches:
    def __init__(self, view_of: Callable[[Agent], View], mounts: Callable[[], Iterable[Mount]]) -> None:
        self.share: Callable[[Wanted], Awaitable[None]] | None = None
        """Tells the other processes what this one's subscribers watch."""
        self._view_of = view_of
        self._mounts = mounts
        self._holders: dict[object, tuple[Agent, frozenset[str]]] = {}
        self._elsewhere: dict[str, Wanted] = {}
        self._stale = False
        self._telling: asyncio.Task[None] | None = None

    async def hold(self, holder: object, agent: Agent, uris: Collection[str]) -> None:
        """Replace what `holder` watches, and return when an update can no longer be missed."""
        if uris or holder in self._holders:
            self._holders[holder] = (agent, frozenset(uris))
            await asyncio.wait([self._tell_soon()], timeout=_PATIENCE)

    def hold_for(self, process: str, wanted: Wanted) -> None:
        """Replace what the subscribers of another process watch."""
        before = self._elsewhere.pop(process, {})
        if wanted:
            self._elsewhere[process] = wanted
        if wanted != before:
            self._tell_soon()

    def release(self, holder: object) -> None:
        if self._holders.pop(holder, None):
            self._tell_soon()

    def catalogue_replaced(self) -> None:
        """A URI may now mean another mount, or one that was not there."""
        if self._holders or self._elsewhere:
            self._tell_soon()

    def _tell_soon(self) -> asyncio.Task[None]:
        self._stale = True
        if self._telling is None or self._telling.done():
            self._telling = asyncio.create_task(self._tell(), context=Context())
        return self._telling

    async def _tell(self) -> None:
        while self._stale:
            self._stale = False
            own = self.wanted()
            told = [self.share(own)] if self.share else []
            told += [mount.watch(self._with_elsewhere(own, mount.name)) for mount in self._mounts()]
            await asyncio.gather(*(asyncio.wait_for(it, _PATIENCE) for it in told), return_exceptions=True)

    def _with_elsewhere(self, own: Wanted, mount: str) -> dict[str, frozenset[str]]:
        by_agent: dict[str, frozenset[str]] = {}
        for wanted in (own, *self._elsewhere.values()):
            for agent, uris in wanted.get(mount, {}).items():
                by_agent[agent] = uris.union(by_agent.get(agent, ()))
        return by_agent

    def wanted(self) -> Wanted:
        """By this process's own subscribers."""
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for agent, uris in self._holders.values():
            for uri in uris:
                if len(matches := self._view_of(agent).find(Kind.RESOURCE, uri)) == 1:
                    found[matches[0].mount, agent.name].add(matches[0].own_name)
        wanted: Wanted = defaultdict(dict)
        for (mount, name), own_uris in found.items():
            wanted[mount][name] = frozenset(own_uris)
        return wanted
