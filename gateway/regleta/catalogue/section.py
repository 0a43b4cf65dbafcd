"""One mount's part of the catalogue."""

from contextlib import suppress
from dataclasses import dataclass, field
from os.path import commonprefix

from mcp import InvalidUriTemplate, UriTemplate

from regleta import naming
from regleta.catalogue.links import with_public_app
from regleta.mounts.base import Mount
from regleta.mounts.offer import Definition, Kind, Offer

ALIASES = "regleta/aliases"
"""In a listed resource's `_meta`: the mount's other URIs for the same content."""

_WEB_SCHEMES = ("http://", "https://")


@dataclass(frozen=True, slots=True)
class Entry:
    """A tool, prompt, resource or template, and the way to it."""

    kind: Kind
    section: "Section"
    name: str
    own_name: str
    definition: Definition = field(repr=False)

    @property
    def mount(self) -> str:
        return self.section.mount.name

    @property
    def full_name(self) -> str:
        """The name as it was before cleaning and shortening."""
        return naming.full_name(self.mount, self.own_name) if self.section.prefixed else self.name

    @property
    def other_names(self) -> tuple[str, ...]:
        """What else a rule may call it: bare or prefixed, and by each of its aliases."""
        if not self.kind.is_uri:
            return self.own_name, naming.full_name(self.mount, self.own_name)
        own = self.section.aliases.get(self.own_name, (self.own_name,))
        return *own, *(naming.public_uri(self.mount, uri) for uri in own)

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.name, *self.other_names


class Section:
    def __init__(self, mount: Mount, offer: Offer, max_name_length: int) -> None:
        """`offer` is the mount's, less the tools that are withheld."""
        self.mount = mount
        self.offer = offer
        self.prefixed = mount.config.prefix
        self.max_name_length = max_name_length
        self._listed_uris = {resource["uri"] for resource in self.offer.lists[Kind.RESOURCE]}
        self.aliases = {uri: uris for uris in map(_all_uris, offer.lists[Kind.RESOURCE]) for uri in uris}
        """For a resource that has several URIs, all of them by each."""
        self._templates: list[UriTemplate] = []
        for template in self.offer.lists[Kind.TEMPLATE]:
            # Such a template is still listed, and its public URIs still read.
            with suppress(InvalidUriTemplate):
                self._templates.append(UriTemplate.parse(template["uriTemplate"]))
        self.entries = {kind: [self._entry(kind, item) for item in self.offer.lists[kind]] for kind in Kind}
        self.app_only = {it.name: it for it in self.entries[Kind.TOOL] if naming.is_app_only(it.definition)}
        self.beginnings = {kind: _shared_beginning(kind, entries) for kind, entries in self.entries.items()}

    def offers_uri(self, own: str) -> bool:
        return own in self._listed_uris or any(
            template.match(own) is not None for template in self._templates
        )

    def resource(self, own: str) -> Entry:
        """The way to one of the mount's URIs, listed or not."""
        return Entry(Kind.RESOURCE, self, self.public_uri(own), own, {})

    def public_uri(self, own: str) -> str:
        return naming.public_uri(self.mount.name, own) if self.prefixed else own

    def public_link(self, own: str) -> str:
        """A URI in a result. A link to the web stays one, unless the mount serves it."""
        to_the_web = own[:8].lower().startswith(_WEB_SCHEMES) and not self.offers_uri(own)
        return own if to_the_web else self.public_uri(own)

    def _entry(self, kind: Kind, definition: Definition) -> Entry:
        own = definition[kind.id_field]
        if kind.is_uri:
            name = self.public_uri(own)
        else:
            name = naming.public_name(self.mount.name, own, self.max_name_length) if self.prefixed else own
        public = with_public_app({**definition, kind.id_field: name}, self.public_link)
        if ALIASES in (public.get("_meta") or ()):
            meta = {key: value for key, value in public.pop("_meta").items() if key != ALIASES}
            public |= {"_meta": meta} if meta else {}
        return Entry(kind, self, name, own, public)


def _all_uris(resource: Definition) -> tuple[str, ...]:
    """Empty for a resource with no alias."""
    aliases = (resource.get("_meta") or {}).get(ALIASES)
    if not isinstance(aliases, list):
        return ()
    return resource["uri"], *(alias for alias in aliases if isinstance(alias, str))


def _shared_beginning(kind: Kind, entries: list[Entry]) -> str:
    """What lets a policy pass over a whole mount. A URI has too many spellings to have one."""
    names = [] if kind.is_uri else [name for it in entries for name in (it.name, it.full_name)]
    return commonprefix(names)  # noqa: RUF071 - these are not paths
