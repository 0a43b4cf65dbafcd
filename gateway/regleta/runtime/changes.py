"""Tells each subscriber of the changes that its agent may know about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mcp.shared.subscriptions import ResourceUpdated, ServerEvent

from regleta.calls import Agent
from regleta.catalogue import Catalogue, Entry, Section, View
from regleta.mounts.base import CHANGED_LISTS
from regleta.mounts.offer import Kind

Listener = Callable[[ServerEvent], None]


@dataclass(frozen=True, eq=False)
class _Subscriber:
    agent: Agent
    listener: Listener


class Changes:
    def __init__(self, view_of: Callable[[Agent], View]) -> None:
        self._view_of = view_of
        self._subscribers: set[_Subscriber] = set()

    def subscribe(self, agent: Agent, listener: Listener) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        subscriber = _Subscriber(agent, listener)
        self._subscribers.add(subscriber)
        return lambda: self._subscribers.discard(subscriber)

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        if not self._subscribers:
            return
        for event, kinds in CHANGED_LISTS.items():
            touched = [entry for kind in kinds for entry in _relisted(kind, old, new)]
            for subscriber in list(self._subscribers):
                if any(map(self._view_of(subscriber.agent).permits, touched)):
                    subscriber.listener(event)

    def resource_updated(self, section: Section, own_uri: str) -> None:
        for subscriber in list(self._subscribers):
            view = self._view_of(subscriber.agent)
            # The agent may have subscribed by the public URI or by the bare one.
            for uri in {section.public_uri(own_uri), own_uri}:
                if [(e.section, e.own_name) for e in view.find(Kind.RESOURCE, uri)] == [(section, own_uri)]:
                    subscriber.listener(ResourceUpdated(uri))


def _relisted(kind: Kind, old: Catalogue, new: Catalogue) -> Iterator[Entry]:
    """The entries, before and after, of each mount whose list was read again, added or removed."""
    for name in old.sections.keys() | new.sections.keys():
        sections = [catalogue.sections[name] for catalogue in (old, new) if name in catalogue.sections]
        if len(sections) == 1 or sections[0].offer.lists[kind] is not sections[1].offer.lists[kind]:
            for section in sections:
                yield from section.entries[kind]
