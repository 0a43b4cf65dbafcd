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
        self._for_model: View | None = None

    @property
    def for_model(self) -> "View":
        """The same without the tools that are only for an MCP App."""
        if not self.catalogue.app_only:
            return self
        if self._for_model is None:
            self._for_model = _ModelView(self.catalogue, self.permissions)
            self._for_model.stand_in(self.stand_ins)
        return self._for_model

    def stand_in(self, tools: list[Entry]) -> None:
        self.stand_ins = tools
        self._tools |= {tool.name: [tool] for tool in tools}
        self._for_model = None

    def shown(self, kind: Kind) -> list[Entry]:
        """What the agent gets when it asks for a list."""
        if self.stand_ins and kind is Kind.TOOL:
            # Search does not find an app's tools, and a host lets an app call only those that are listed.
            return [*self.stand_ins, *filter(self.permits, self.catalogue.app_only.values())]
        return self.listed(kind)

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
        entries = self.for_model._permitted(kind) if self.stand_ins else self.for_model.listed(kind)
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


class _ModelView(View):
    @property
    def for_model(self) -> View:
        return self

    def permits(self, entry: Entry) -> bool:
        app_only = entry.kind is Kind.TOOL and entry.name in entry.section.app_only
        return not app_only and super().permits(entry)
