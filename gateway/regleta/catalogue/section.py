"""One mount's part of the catalogue."""

from contextlib import suppress
from dataclasses import dataclass, field
from os.path import commonprefix

from mcp import InvalidUriTemplate, UriTemplate

from regleta import naming
from regleta.catalogue.links import with_public_app
from regleta.mounts.base import Mount
from regleta.mounts.offer import Definition, Kind, Offer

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


class Section:
    def __init__(self, mount: Mount, offer: Offer, max_name_length: int) -> None:
        """`offer` is the mount's, less the tools that are withheld."""
        self.mount = mount
        self.offer = offer
        self.prefixed = mount.config.prefix
        self.max_name_length = max_name_length
        self._listed_uris = {resource["uri"] for resource in self.offer.lists[Kind.RESOURCE]}
        self._templates: list[UriTemplate] = []
        for template in self.offer.lists[Kind.TEMPLATE]:
            # Such a template is still listed, and its public URIs still read.
            with suppress(InvalidUriTemplate):
                self._templates.append(UriTemplate.parse(template["uriTemplate"]))
        self.entries = {kind: [self._entry(kind, item) for item in self.offer.lists[kind]] for kind in Kind}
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
        return Entry(kind, self, name, own, public)


def _shared_beginning(kind: Kind, entries: list[Entry]) -> str:
    """What lets a policy pass over a whole mount. A URI has too many spellings to have one."""
    names = [] if kind.is_uri else [name for it in entries for name in (it.name, it.full_name)]
    return commonprefix(names)  # noqa: RUF071 - these are not paths
