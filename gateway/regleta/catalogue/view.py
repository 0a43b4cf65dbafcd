"""The catalogue as one agent sees it. What it may not use is simply not there."""

from collections.abc import Iterable
from typing import Protocol

from regleta.catalogue.section import Entry, Section
from regleta.catalogue.snapshot import Catalogue
from regleta.errors import nearest
from regleta.mounts.offer import Kind

LONGEST_UNLISTED = 65_536


class Permissions(Protocol):
    def allows_mount(self, mount: str) -> bool: ...

    def may_allow(self, mount: str, beginning: str) -> bool: ...

    def allows_name(self, mount: str, name: str, full_name: str, *others: str) -> bool: ...

    def allows_uri(self, mount: str, uri: str, *others: str) -> bool: ...


class View:
    def __init__(self, catalogue: Catalogue, permissions: Permissions) -> None:
        self.catalogue = catalogue
        self.permissions = permissions
        self._tools: dict[str, list[Entry]] = {}
        self._listed: dict[Kind, list[Entry]] = {}
        self._known: dict[str, bool] = {}
        self.stand_ins: list[Entry] = []
        """The gateway's own tools, if the agent is shown them in place of the mounts'."""

    def stand_in(self, tools: list[Entry]) -> None:
        self.stand_ins = tools
        self._tools |= {tool.name: [tool] for tool in tools}

    def shown(self, kind: Kind) -> list[Entry]:
        """What the agent gets when it asks for a list."""
        return self.stand_ins if self.stand_ins and kind is Kind.TOOL else self.listed(kind)

    def permits(self, entry: Entry) -> bool:
        if entry.kind.is_uri:
            return self.permissions.allows_uri(entry.mount, entry.name, *entry.other_names)
        return self.permissions.allows_name(entry.mount, entry.name, entry.full_name, *entry.other_names)

    def listed(self, kind: Kind) -> list[Entry]:
        if kind not in self._listed:
            self._listed[kind] = self._permitted(kind)
        return self._listed[kind]

    def _permitted(self, kind: Kind) -> list[Entry]:
        listed = self.catalogue.entries[kind]
        entries = (it for section in self.catalogue.sections.values() for it in self.part_of(section, kind))
        # Two mounts may list the same data: URI.
        return [entry for entry in entries if listed[entry.name] is entry]

    def part_of(self, section: Section, kind: Kind) -> Iterable[Entry]:
        """What the agent may use of a mount. One that no rule reaches costs nothing for its size."""
        if section.prefixed and not self.permissions.may_allow(section.mount.name, section.beginnings[kind]):
            return ()
        return filter(self.permits, section.entries[kind])

    def find(self, kind: Kind, name: str) -> list[Entry]:
        """What the agent means by `name`: nothing, one entry, or several if a bare name is ambiguous."""
        if kind is not Kind.TOOL:
            return self.find_mounted(kind, name)
        # Only names that exist are kept, so the catalogue bounds this.
        if name not in self._tools and (found := self.find_mounted(kind, name)):
            self._tools[name] = found
        return self._tools.get(name, [])

    def find_mounted(self, kind: Kind, name: str) -> list[Entry]:
        if len(name) > LONGEST_UNLISTED and name not in self.catalogue.entries[kind]:
            return []  # Decoding megabytes, and trying each template on them, would hold up every call.
        for entries in self.catalogue.readings(kind, name, self._knows):
            if permitted := [entry for entry in entries if self.permits(entry)]:
                return permitted
        return []

    def suggestion(self, kind: Kind, name: str) -> str:
        # An agent that searches is spared a list of its own of every tool.
        entries = self._permitted(kind) if self.stand_ins else self.listed(kind)
        spellings = {entry.own_name: entry.name for entry in entries} | {e.name: e.name for e in entries}
        match = nearest(name, spellings)
        return f" Did you mean {spellings[match]!r}?" if match else ""

    def sections(self) -> list[Section]:
        return list(filter(self._knows, self.catalogue.sections.values()))

    def instructions(self) -> str:
        return "\n\n".join(
            f"## {section.mount.name}\n\n{text}" if section.prefixed else text
            for section in self.sections()
            if (text := section.offer.instructions)
        )

    def _knows(self, section: Section) -> bool:
        """Whether the agent may use the mount at all."""
        name = section.mount.name
        if name not in self._known:
            parts = (any(self.part_of(section, kind)) for kind in Kind)
            self._known[name] = self.permissions.allows_mount(name) or any(parts)
        return self._known[name]
