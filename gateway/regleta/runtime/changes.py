"""Tells each subscriber of the changes that its agent may know about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mcp.shared.subscriptions import ResourceUpdated, ServerEvent

from regleta.calls import Agent
from regleta.catalogue import Catalogue, Entry, Section, View
from regleta.mounts.base import CHANGED_LISTS
from regleta.mounts.offer import Kind

Listener = Callable[[ServerEvent], None]


@dataclass(eq=False)
class _Subscriber:
    agent: Agent
    listener: Listener
    view: View


class Changes:
    def __init__(self, view_of: Callable[[Agent], View]) -> None:
        self._view_of = view_of
        self._subscribers: set[_Subscriber] = set()

    def subscribe(self, agent: Agent, listener: Listener) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        subscriber = _Subscriber(agent, listener, self._view_of(agent))
        self._subscribers.add(subscriber)
        return lambda: self._subscribers.discard(subscriber)

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        if not self._subscribers:
            return
        touched = {kind: list(_relisted(kind, old, new)) for kind in Kind}
        for subscriber in list(self._subscribers):
            before, now = subscriber.view, self._view_of(subscriber.agent)
            subscriber.view = now
            for event, kinds in CHANGED_LISTS.items():
                if any(_differs(kind, touched[kind], before, now) for kind in kinds):
                    subscriber.listener(event)

    def resource_updated(self, section: Section, own_uri: str, agent: str | None) -> None:
        for subscriber in [it for it in self._subscribers if agent in (None, it.agent.name)]:
            view = subscriber.view
            # The agent may have subscribed by the public URI or by the bare one.
            for uri in {section.public_uri(own_uri), own_uri}:
                if [(e.section, e.own_name) for e in view.find(Kind.RESOURCE, uri)] == [(section, own_uri)]:
                    subscriber.listener(ResourceUpdated(uri))


def _differs(kind: Kind, touched: list[Entry], before: View, now: View) -> bool:
    if kind is Kind.TOOL and (before.stand_ins or now.stand_ins):
        return [e.definition for e in before.shown(kind)] != [e.definition for e in now.shown(kind)]
    if any(map(now.permits, touched)):
        return True
    # Only a reload gives an agent another policy, and only a reload can change what names are.
    reloaded = before.permissions is not now.permissions
    return reloaded and [e.name for e in before.listed(kind)] != [e.name for e in now.listed(kind)]


def _relisted(kind: Kind, old: Catalogue, new: Catalogue) -> Iterator[Entry]:
    """The entries, before and after, of each mount whose list was read again, added or removed."""
    for name in old.sections.keys() | new.sections.keys():
        sections = [catalogue.sections[name] for catalogue in (old, new) if name in catalogue.sections]
        if len(sections) == 1 or sections[0].offer.lists[kind] is not sections[1].offer.lists[kind]:
            for section in sections:
                yield from section.entries[kind]
