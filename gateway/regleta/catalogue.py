"""Public names: an immutable snapshot of what the mounts list, and one caller's view of it."""

import base64
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any, Protocol, TypeVar

from mcp import InvalidUriTemplate, UriTemplate

from regleta import naming
from regleta.calls import Result
from regleta.errors import InvalidCursor, nearest, quoted
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.settings.tables import ToolOverride

Rename = Callable[[str], str]

ALIASES = "regleta/aliases"
"""In a listed resource's `_meta`: the mount's other URIs for the same content."""

_WEB_SCHEMES = ("http://", "https://")

_LONGEST_UNLISTED = 65_536

Item = TypeVar("Item")


def public_name(mount: Mount, own: str, max_length: int) -> str:
    """What callers call a tool or a prompt, or would if it were not withheld."""
    return naming.public_name(mount.name, own, max_length) if mount.config.prefix else own


@dataclass(frozen=True, slots=True)
class Entry:
    """A tool, prompt, resource or template, under its public name and its mount's own."""

    kind: Kind
    section: "Section"
    name: str
    own_name: str
    full_name: str
    """The name as it was before cleaning and shortening."""
    definition: Definition = field(repr=False)
    override: ToolOverride | None = None

    @property
    def bare_name(self) -> str:
        """What callers may call it without its mount's prefix."""
        return (self.override and self.override.name) or self.own_name

    @property
    def original_name(self) -> str:
        """Its full name as it would be with no rename."""
        return self.section.full_name(self.own_name) if self.override else self.full_name

    @property
    def mount(self) -> str:
        return self.section.mount.name

    @property
    def writes(self) -> bool:
        """Whether it is a tool that is not marked read-only."""
        marks = self.definition.get("annotations") or {}
        return self.kind is Kind.TOOL and marks.get("readOnlyHint") is not True

    @property
    def other_names(self) -> tuple[str, ...]:
        """What else a rule may call it: bare or prefixed, as before a rename, and by each alias."""
        if not self.kind.is_uri:
            names = self.own_name, naming.full_name(self.mount, self.own_name)
            if (new := self.bare_name) == self.own_name:
                return names
            former = public_name(self.section.mount, self.own_name, self.section.max_name_length)
            return *names, former, new, naming.full_name(self.mount, new)
        own = self.section.aliases.get(self.own_name, (self.own_name,))
        return *own, *(naming.public_uri(self.mount, uri) for uri in own)

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.name, *self.other_names


class Section:
    """One mount's entries. It is reused by the next catalogue if the mount's listing has not changed."""

    def __init__(self, mount: Mount, listing: Listing, max_name_length: int) -> None:
        """`listing` is the mount's, less the tools that are withheld."""
        self.mount = mount
        self.listing = listing
        self.prefixed = mount.config.prefix
        self.max_name_length = max_name_length
        self._listed_uris = {resource["uri"] for resource in self.listing.lists[Kind.RESOURCE]}
        self.aliases = {uri: uris for uris in map(_all_uris, listing.lists[Kind.RESOURCE]) for uri in uris}
        """For a resource that has several URIs, all of them by each."""
        self._templates: list[UriTemplate] = []
        for template in self.listing.lists[Kind.TEMPLATE]:
            # Such a template is still listed, and its public URIs still read.
            with suppress(InvalidUriTemplate):
                self._templates.append(UriTemplate.parse(template["uriTemplate"]))
        self.entries = {kind: [self._entry(kind, item) for item in self.listing.lists[kind]] for kind in Kind}
        tools = self.entries[Kind.TOOL]
        self.hidden = {it.own_name: it for it in tools if it.override and it.override.hidden}
        """The tools that the config hides from everyone, by their own names."""
        self.entries[Kind.TOOL] = [it for it in tools if it.own_name not in self.hidden]
        self.app_only = {it.name: it for it in self.entries[Kind.TOOL] if naming.is_app_only(it.definition)}
        self.beginnings = {kind: _common_prefix(kind, entries) for kind, entries in self.entries.items()}

    def has_uri(self, own: str) -> bool:
        return own in self._listed_uris or any(
            template.match(own) is not None for template in self._templates
        )

    def resource(self, own: str) -> Entry:
        """An entry for one of the mount's URIs, listed or not."""
        return Entry(Kind.RESOURCE, self, self.public_uri(own), own, self.full_name(own), {})

    def public_uri(self, own: str) -> str:
        return naming.public_uri(self.mount.name, own) if self.prefixed else own

    def public_link(self, own: str) -> str:
        """A URI in a result. A link to the web stays one, unless the mount serves it."""
        to_the_web = own[:8].lower().startswith(_WEB_SCHEMES) and not self.has_uri(own)
        return own if to_the_web else self.public_uri(own)

    def full_name(self, own: str) -> str:
        return naming.full_name(self.mount.name, own) if self.prefixed else own

    def _entry(self, kind: Kind, definition: Definition) -> Entry:
        own = definition[kind.id_field]
        override = self.listing.overrides.get(own) if kind is Kind.TOOL else None
        bare = (override and override.name) or own
        name = self.public_uri(own) if kind.is_uri else public_name(self.mount, bare, self.max_name_length)
        public = _with_public_app({**definition, kind.id_field: name}, self.public_link)
        if ALIASES in (public.get("_meta") or ()):
            meta = {key: value for key, value in public.pop("_meta").items() if key != ALIASES}
            public |= {"_meta": meta} if meta else {}
        return Entry(kind, self, name, own, self.full_name(bare), public, override)


def _all_uris(resource: Definition) -> tuple[str, ...]:
    """Empty for a resource with no alias."""
    aliases = (resource.get("_meta") or {}).get(ALIASES)
    if not isinstance(aliases, list):
        return ()
    return resource["uri"], *(alias for alias in aliases if isinstance(alias, str))


def _common_prefix(kind: Kind, entries: list[Entry]) -> str:
    """What lets a policy pass over a whole mount. A URI has too many spellings to have one."""
    names = [] if kind.is_uri else [name for it in entries for name in (it.name, it.full_name)]
    return commonprefix(names)  # noqa: RUF071 - these are not paths


IsKnown = Callable[[Section], bool]
"""Whether the caller knows of a mount."""


class Catalogue:
    """All mounts' entries. A change makes a new catalogue, so a call in flight keeps its own."""

    def __init__(self, sections: Iterable[Section] = (), base: "Catalogue | None" = None) -> None:
        """Over a `base`, which is not copied, `sections` are some callers' own and replace its stand-ins."""
        self.base = base
        self.own: list[Section] = []
        self.sections: dict[str, Section] = dict(base.sections) if base else {}
        self.conflicts: dict[str, str] = {}
        """Why a mount was left out."""
        self.entries: dict[Kind, MutableMapping[str, Entry]] = {
            kind: ChainMap({}, base.entries[kind]) if base else {} for kind in Kind
        }
        self.app_only: dict[str, Entry] = dict(base.app_only) if base else {}
        self._bare: dict[tuple[Kind, str], list[Entry]] = {}
        for section in sections:
            if conflict := self._conflict(section):
                self.conflicts[section.mount.name] = conflict
            else:
                self._add(section)

    def candidates(self, kind: Kind, name: str, is_known: IsKnown) -> Iterator[list[Entry]]:
        """What `name` could mean, the best candidates first: a public name beats a bare one."""
        if entry := self.entries[kind].get(name):
            yield [entry]
        if kind is Kind.RESOURCE:
            yield from self._uri_candidates(name, is_known)
        else:
            shared = self.base._bare.get((kind, name), ()) if self.base else ()
            yield [*shared, *self._bare.get((kind, name), ())]

    def withholder(self, name: str) -> tuple[Section, str] | None:
        """Where a tool of this public or bare name is withheld or hidden, and its own name."""
        for section in self.sections.values():
            for own in (*section.mount.withheld, *section.hidden):
                bare = ((override := section.listing.overrides.get(own)) and override.name) or own
                if name in (bare, naming.public_name(section.mount.name, bare, section.max_name_length)):
                    return section, own
        return None

    def _uri_candidates(self, uri: str, is_known: IsKnown) -> Iterator[list[Entry]]:
        mount, own = naming.split_public_uri(uri) or ("", "")
        named = [section] if (section := self.sections.get(mount)) and section.prefixed else []
        unprefixed = [section for section in self.sections.values() if not section.prefixed]
        yield [section.resource(own) for section in named if section.has_uri(own)]
        yield [section.resource(uri) for section in unprefixed if section.has_uri(uri)]
        yield [section.resource(uri) for section in self.sections.values() if section.has_uri(uri)]
        # A tool may return links that its server neither lists nor templates.
        yield [section.resource(own) for section in named if is_known(section)]
        if len(known := list(filter(is_known, unprefixed))) == 1:
            yield [known[0].resource(uri)]

    def _conflict(self, section: Section) -> str | None:
        for kind, entries in section.entries.items():
            for entry in entries:
                earlier = self.entries[kind].get(entry.name)
                # A data: URI is never prefixed, and is the same resource whoever lists it.
                if earlier and earlier.mount != entry.mount and not entry.name.startswith("data:"):
                    return (
                        f"Its {kind.noun} {quoted(entry.name)} is also offered by the mount "
                        f"{earlier.mount!r}. Remove `prefix = false` from one of them."
                    )
        return None

    def _add(self, section: Section) -> None:
        self.sections[section.mount.name] = section
        self.app_only |= section.app_only
        if self.base:
            self.own.append(section)
        for kind, entries in section.entries.items():
            for entry in entries:
                if self.entries[kind].setdefault(entry.name, entry).section.mount.stands_in:
                    self.entries[kind][entry.name] = entry
                if section.prefixed and kind is not Kind.RESOURCE:
                    self._bare.setdefault((kind, entry.bare_name), []).append(entry)


Presenter = Callable[[Entry, Definition], Definition]
"""Gives an entry's definition as some callers are shown it: a changed copy, or the same object."""


class Denials(Protocol):
    @property
    def cover_scripts(self) -> bool: ...

    def cover(self, mount: str, *spellings: str) -> bool: ...


class Permissions(Protocol):
    @property
    def deny(self) -> Denials: ...

    def allows_mount(self, mount: str) -> bool: ...

    def may_allow(self, mount: str, beginning: str) -> bool: ...

    def allows_name(
        self, mount: str, name: str, full_name: str, *others: str, writes: bool = False
    ) -> bool: ...

    def allows_uri(self, mount: str, uri: str, *others: str) -> bool: ...


@dataclass(frozen=True, slots=True)
class Narrowed:
    """Permissions, less everything outside some mounts."""

    whole: Permissions
    mounts: frozenset[str]

    @property
    def deny(self) -> Denials:
        return self.whole.deny

    def allows_mount(self, mount: str) -> bool:
        return mount in self.mounts and self.whole.allows_mount(mount)

    def may_allow(self, mount: str, beginning: str) -> bool:
        return mount in self.mounts and self.whole.may_allow(mount, beginning)

    def allows_name(self, mount: str, name: str, full_name: str, *others: str, writes: bool = False) -> bool:
        return mount in self.mounts and self.whole.allows_name(mount, name, full_name, *others, writes=writes)

    def allows_uri(self, mount: str, uri: str, *others: str) -> bool:
        return mount in self.mounts and self.whole.allows_uri(mount, uri, *others)


class View:
    """What one set of permissions may see of a catalogue. Listing, routing and suggestions all ask it."""

    def __init__(
        self,
        catalogue: Catalogue,
        permissions: Permissions,
        presenters: Sequence[Presenter] = (),
        whole: "View | None" = None,
    ) -> None:
        """A narrowed view has a `whole`, under which all that is costly to work out is kept."""
        self.whole = whole
        self.catalogue = catalogue
        self.permissions = permissions
        self.presenters = presenters
        self._definitions: dict[tuple[Kind, str], Definition] = {}
        self._tools: dict[str, list[Entry]] = {}
        self._listed: dict[Kind, list[Entry]] = {}
        self._known: dict[str, bool] = {}
        self.own_tools: list[Entry] = []
        """The gateway's own."""
        self._searches = False
        self._for_model: View | None = None

    @property
    def for_model(self) -> "View":
        """The same without the tools that are only for an MCP App."""
        if not self.catalogue.app_only:
            return self
        if self._for_model is None:
            whole = self.whole and self.whole.for_model
            self._for_model = _ModelView(self.catalogue, self.permissions, self.presenters, whole)
            self._for_model.set_own_tools(self.own_tools, searches=self._searches)
        return self._for_model

    def narrowed(self, mounts: frozenset[str]) -> "View":
        """It has none of the gateway's own tools yet, as those may tell of the mounts."""
        return View(self.catalogue, Narrowed(self.permissions, mounts), self.presenters, self)

    def set_own_tools(self, tools: list[Entry], *, searches: bool) -> None:
        """An agent that `searches` is shown them in place of the mounts' tools, and any other beside them."""
        self.own_tools, self._searches = tools, searches
        self._tools |= {tool.name: [tool] for tool in tools}
        self._for_model = None

    def shown(self, kind: Kind) -> list[Entry]:
        """What the agent gets when it asks for a list."""
        if self._searches and kind is Kind.TOOL:
            # Search does not find an app's tools, and a host lets an app call only those that are listed.
            return [*self.own_tools, *filter(self.permits, self.catalogue.app_only.values())]
        if self.own_tools and kind is Kind.TOOL:
            return [*self.listed(kind), *self.own_tools]
        return self.listed(kind)

    def definition(self, entry: Entry) -> Definition:
        """A listed entry as this view's callers are shown it."""
        if not self.presenters:
            return entry.definition
        if self.whole and entry.mount != naming.RESERVED_MOUNT:
            return self.whole.definition(entry)
        if (definition := self._definitions.get((entry.kind, entry.name))) is None:
            definition = entry.definition
            for present in self.presenters:
                definition = present(entry, definition)
            self._definitions[entry.kind, entry.name] = definition
        return definition

    def permits(self, entry: Entry) -> bool:
        if entry.kind.is_uri:
            return self.permissions.allows_uri(entry.mount, entry.name, *entry.other_names)
        names = (entry.name, entry.full_name, *entry.other_names)
        if entry.section.mount.stands_in:
            current = self.catalogue.sections.get(entry.mount) is entry.section
            return (
                current and self.may_use(entry.mount) and not self.permissions.deny.cover(entry.mount, *names)
            )
        return self.permissions.allows_name(entry.mount, *names, writes=entry.writes)

    def may_use(self, mount: str) -> bool:
        """Whether a rule could allow something of a mount, whatever it turns out to list."""
        tools = naming.full_name(mount, "")
        return self.permissions.may_allow(mount, tools) and not self.permissions.deny.cover(
            mount, f"{tools}*"
        )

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
        by_prefix = section.prefixed and not section.mount.stands_in
        if by_prefix and not self.permissions.may_allow(section.mount.name, section.beginnings[kind]):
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
        if len(name) > _LONGEST_UNLISTED and name not in self.catalogue.entries[kind]:
            return []  # Decoding megabytes, and trying each template on them, would hold up every call.
        for entries in self.catalogue.candidates(kind, name, self._knows):
            if permitted := [entry for entry in entries if self.permits(entry)]:
                return permitted
        return []

    def suggestion(self, kind: Kind, name: str) -> str:
        # An agent that searches is spared a list of its own of every tool.
        entries = self.for_model._permitted(kind) if self._searches else self.for_model.listed(kind)
        spellings = {entry.bare_name: entry.name for entry in entries} | {e.name: e.name for e in entries}
        match = nearest(name, spellings)
        return f" Did you mean {spellings[match]!r}?" if match else ""

    def sections(self) -> list[Section]:
        return list(filter(self._knows, self.catalogue.sections.values()))

    def instructions(self) -> str:
        return "\n\n".join(
            f"## {section.mount.name}\n\n{text}" if section.prefixed else text
            for section in self.sections()
            if (text := section.listing.instructions)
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


def with_public_links(result: Result, rename: Rename) -> Result:
    """Rewrite, in place, the result of a tool, a prompt or a read."""
    match result:
        case {"content": [{"type": "text"}]} if "messages" not in result and "contents" not in result:
            return _with_public_app(result, rename)  # The commonest result, with nothing to search.
    messages = _objects(result.get("messages"))
    blocks = _objects(result.get("content")) + _objects([message.get("content") for message in messages])
    links = [block for block in blocks if block.get("type") == "resource_link"]
    embedded = _objects([block.get("resource") for block in blocks if block.get("type") == "resource"])
    for holder in (*links, *embedded, *_objects(result.get("contents"))):
        if isinstance(holder.get("uri"), str):
            holder["uri"] = rename(holder["uri"])
    return _with_public_app(result, rename)


def _with_public_app(holder: dict[str, Any], rename: Rename) -> dict[str, Any]:
    """Rewrite the address of an MCP App's page, in both of its spellings."""
    if isinstance(meta := holder.get("_meta"), dict):
        ui = meta.get("ui")
        if isinstance(ui, dict) and isinstance(ui.get("resourceUri"), str):
            meta = {**meta, "ui": {**ui, "resourceUri": rename(ui["resourceUri"])}}
        if isinstance(meta.get("ui/resourceUri"), str):
            meta = {**meta, "ui/resourceUri": rename(meta["ui/resourceUri"])}
        holder["_meta"] = meta
    return holder


def _objects(items: object) -> list[dict[str, Any]]:
    """A malformed result is not this module's to refuse: the SDK does, when it sends it."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def page_of(
    items: Sequence[Item], name_of: Callable[[Item], str], cursor: str | None, size: int
) -> tuple[Sequence[Item], str | None]:
    """The page at `cursor`, and the cursor of the next one."""
    start = _resume(items, name_of, cursor) if cursor else 0
    end = start + size
    if end >= len(items):
        return items[start:], None
    return items[start:end], base64.urlsafe_b64encode(f"{end}:{name_of(items[end])}".encode()).decode()


def _resume(items: Sequence[Item], name_of: Callable[[Item], str], cursor: str) -> int:
    try:
        digits, name = base64.urlsafe_b64decode(cursor).decode().split(":", 1)
        position = int(digits)
    except ValueError:
        raise InvalidCursor from None
    if position < 0:
        raise InvalidCursor
    if position < len(items) and name_of(items[position]) == name:
        return position
    return next((index for index, item in enumerate(items) if name_of(item) == name), position)
