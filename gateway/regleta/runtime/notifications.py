"""Tells subscribers of changes, and keeps each mount told which of its URIs are subscribed to."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Iterator
from dataclasses import dataclass

from mcp.shared.subscriptions import ResourceUpdated, ServerEvent

from regleta.calls import Caller
from regleta.catalogue import Catalogue, Entry, Section, View
from regleta.extensions import Extension
from regleta.mounts.base import CHANGED_LISTS, Mount
from regleta.mounts.listing import Definition, Kind
from regleta.tasks import background

Listener = Callable[[ServerEvent], None]

_PATIENCE = 5

Wanted = dict[str, dict[str, frozenset[str]]]
"""The mounts' own URIs, by mount and then by the caller's identity."""


@dataclass(eq=False)
class _Subscriber:
    caller: Caller
    listener: Listener
    view: View


class Notifications(Extension):
    def __init__(self, view_of: Callable[[Caller], View]) -> None:
        self._view_of = view_of
        self._subscribers: set[_Subscriber] = set()

    def subscribe(self, caller: Caller, listener: Listener) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        subscriber = _Subscriber(caller, listener, self._view_of(caller))
        self._subscribers.add(subscriber)
        return lambda: self._subscribers.discard(subscriber)

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        if not self._subscribers:
            return
        touched = {kind: list(_relisted(kind, old, new)) for kind in Kind}
        for subscriber in list(self._subscribers):
            before, now = subscriber.view, self._view_of(subscriber.caller)
            subscriber.view = now
            for event, kinds in CHANGED_LISTS.items():
                if any(_differs(kind, touched[kind], before, now) for kind in kinds):
                    subscriber.listener(event)

    def own_listing_changed(self, identity: str, *, unknown: bool) -> None:
        """While the new one is `unknown`, any list may have changed."""
        for subscriber in [it for it in self._subscribers if it.caller.identity == identity]:
            before, now = subscriber.view, self._view_of(subscriber.caller)
            subscriber.view = now
            for event, kinds in CHANGED_LISTS.items():
                if unknown or any(_own(before, kind) != _own(now, kind) for kind in kinds):
                    subscriber.listener(event)

    def resource_updated(self, section: Section, own_uri: str, agent: str | None) -> None:
        meant = [(section.mount.name, own_uri)]
        for subscriber in [it for it in self._subscribers if agent in (None, it.caller.identity)]:
            view = subscriber.view
            # The agent may have subscribed by the public URI or by the bare one.
            for uri in {section.public_uri(own_uri), own_uri}:
                if [(it.mount, it.own_name) for it in view.find(Kind.RESOURCE, uri)] == meant:
                    subscriber.listener(ResourceUpdated(uri))


def _differs(kind: Kind, touched: list[Entry], before: View, now: View) -> bool:
    if kind is Kind.TOOL and (before.own_tools or now.own_tools):
        return _shown(before, kind) != _shown(now, kind)
    if any(map(now.permits, touched)) or _own(before, kind) != _own(now, kind):
        return True
    # Only a reload gives an agent another policy, and only a reload can change what names are.
    reloaded = before.permissions != now.permissions
    return reloaded and _shown(before, kind) != _shown(now, kind)


def _own(view: View, kind: Kind) -> dict[str, list[Definition]]:
    """What the caller may use of the listings that are theirs alone. Even an empty one replaces a tool."""
    parts = {
        it.mount.name: [entry.definition for entry in view.part_of(it, kind)] for it in view.catalogue.own
    }
    return {name: part for name, part in parts.items() if part or kind is Kind.TOOL}


def _shown(view: View, kind: Kind) -> list[Definition]:
    return list(map(view.definition, view.shown(kind)))


def _relisted(kind: Kind, old: Catalogue, new: Catalogue) -> Iterator[Entry]:
    """The entries, before and after, of each mount whose list was read again, added or removed."""
    for name in old.sections.keys() | new.sections.keys():
        sections = [catalogue.sections[name] for catalogue in (old, new) if name in catalogue.sections]
        if len(sections) == 1 or sections[0].listing.lists[kind] is not sections[1].listing.lists[kind]:
            for section in sections:
                yield from section.entries[kind]


class ResourceSubscriptions(Extension):
    def __init__(
        self,
        view_of: Callable[[Caller], View],
        mounts: Callable[[], Iterable[Mount]],
        prepare: Callable[[Caller], Coroutine[None, None, None]],
    ) -> None:
        """`prepare` learns what a caller's own servers list."""
        self._prepare = prepare
        self._share: Callable[[Wanted], Awaitable[None]] | None = None
        self._view_of = view_of
        self._mounts = mounts
        self._holders: dict[object, tuple[Caller, frozenset[str]]] = {}
        self._elsewhere: dict[str, Wanted] = {}
        self._stale = False
        self._telling: asyncio.Task[None] | None = None

    def share_through(self, share: Callable[[Wanted], Awaitable[None]]) -> None:
        """`share` tells the other processes what this one's clients have subscribed to."""
        self._share = share

    async def hold(self, holder: object, caller: Caller, uris: Collection[str]) -> None:
        """Replace what `holder` subscribes to, and return when an update can no longer be missed."""
        if uris or holder in self._holders:
            self._holders[holder] = (caller, frozenset(uris))
            await asyncio.wait([self._tell_soon()], timeout=_PATIENCE)

    def hold_for(self, process: str, wanted: Wanted) -> None:
        """Replace what the subscribers of another process subscribe to."""
        before = self._elsewhere.pop(process, {})
        if wanted:
            self._elsewhere[process] = wanted
        if wanted != before:
            self._tell_soon()

    def release(self, holder: object) -> None:
        if self._holders.pop(holder, None):
            self._tell_soon()

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        """A URI may now mean another mount, or one that was not there."""
        self.listing_changed()
        known = {section.mount for section in old.sections.values()}
        if any(it.mount.stands_in and it.mount not in known for it in new.sections.values()):
            self.learn_listings()

    def learn_listings(self, identity: str | None = None) -> None:
        """A URI of a caller's own server means nothing until that has listed, and a subscriber only waits."""
        waiting = {(it.identity, it.mounts): it for it, uris in self._holders.values() if uris}
        for caller in waiting.values():
            if identity in (None, caller.identity):
                background(self._prepare(caller))

    def listing_changed(self) -> None:
        if self._holders or self._elsewhere:
            self._tell_soon()

    def _tell_soon(self) -> asyncio.Task[None]:
        self._stale = True
        if self._telling is None or self._telling.done():
            self._telling = background(self._tell())
        return self._telling

    async def _tell(self) -> None:
        while self._stale:
            self._stale = False
            own = self.wanted()
            told = [self._share(own)] if self._share else []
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
        for caller, uris in self._holders.values():
            for uri in uris:
                if len(matches := self._view_of(caller).find(Kind.RESOURCE, uri)) == 1:
                    found[matches[0].mount, caller.identity].add(matches[0].own_name)
        wanted: Wanted = defaultdict(dict)
        for (mount, name), own_uris in found.items():
            wanted[mount][name] = frozenset(own_uris)
        return wanted
