"""All the sections at one moment. It is never changed, only replaced."""

from collections.abc import Callable, Iterable, Iterator

from regleta import naming
from regleta.catalogue.section import Entry, Section
from regleta.errors import quoted
from regleta.mounts.offer import Kind

IsKnown = Callable[[Section], bool]
"""Whether the caller knows of a mount."""


class Catalogue:
    def __init__(self, sections: Iterable[Section] = ()) -> None:
        self.sections: dict[str, Section] = {}
        self.conflicts: dict[str, str] = {}
        """Why a mount was left out."""
        self.entries: dict[Kind, dict[str, Entry]] = {kind: {} for kind in Kind}
        self.app_only: dict[str, Entry] = {}
        self._bare: dict[tuple[Kind, str], list[Entry]] = {}
        for section in sections:
            if conflict := self._conflict(section):
                self.conflicts[section.mount.name] = conflict
            else:
                self._add(section)

    def readings(self, kind: Kind, name: str, is_known: IsKnown) -> Iterator[list[Entry]]:
        """What `name` could mean, the best readings first: a public name beats a bare one."""
        if entry := self.entries[kind].get(name):
            yield [entry]
        if kind is Kind.RESOURCE:
            yield from self._uri_readings(name, is_known)
        else:
            yield self._bare.get((kind, name), [])

    def _uri_readings(self, uri: str, is_known: IsKnown) -> Iterator[list[Entry]]:
        mount, own = naming.split_public_uri(uri) or ("", "")
        named = [section] if (section := self.sections.get(mount)) and section.prefixed else []
        unprefixed = [section for section in self.sections.values() if not section.prefixed]
        yield [section.resource(own) for section in named if section.offers_uri(own)]
        yield [section.resource(uri) for section in unprefixed if section.offers_uri(uri)]
        yield [section.resource(uri) for section in self.sections.values() if section.offers_uri(uri)]
        # A tool may return links that its server neither lists nor templates.
        yield [section.resource(own) for section in named if is_known(section)]
        if len(known := list(filter(is_known, unprefixed))) == 1:
            yield [known[0].resource(uri)]

    def _conflict(self, section: Section) -> str | None:
        for kind, entries in section.entries.items():
            for entry in entries:
                earlier = self.entries[kind].get(entry.name)
                # A data: URI is never prefixed, and is the same resource whoever lists it.
                if earlier and not entry.name.startswith("data:"):
                    return (
                        f"Its {kind.noun} {quoted(entry.name)} is also offered by the mount "
                        f"{earlier.mount!r}. Remove `prefix = false` from one of them."
                    )
        return None

    def _add(self, section: Section) -> None:
        self.sections[section.mount.name] = section
        self.app_only |= section.app_only
        for kind, entries in section.entries.items():
            for entry in entries:
                self.entries[kind].setdefault(entry.name, entry)
                if section.prefixed and kind is not Kind.RESOURCE:
                    self._bare.setdefault((kind, entry.own_name), []).append(entry)
