"""Keeps an index in step with the catalogue, and searches it as one agent."""

import zlib
from collections.abc import Sequence
from functools import lru_cache

from regleta.catalogue.search.documents import Document, document_of
from regleta.catalogue.search.index import Index
from regleta.catalogue.search.languages import Stems
from regleta.catalogue.search.queries import Reader
from regleta.catalogue.section import Entry, Section
from regleta.catalogue.snapshot import Catalogue
from regleta.catalogue.view import View
from regleta.mounts.offer import Definition, Kind

REMEMBERED_VIEWS = 10_000


class Finder:
    """For one thread, which is not the event loop's: the first search of a catalogue indexes it."""

    def __init__(self) -> None:
        self._stems = Stems()
        self._reader = Reader(self._stems)
        self._catalogue = Catalogue()
        self._entries: list[Entry] = []
        self._index = Index([])
        self._read: dict[str, tuple[Sequence[Definition], list[Document]]] = {}
        self._visible = lru_cache(REMEMBERED_VIEWS)(self._visible_to)

    def search(self, view: View, query: str, limit: int) -> list[Entry]:
        if view.catalogue is not self._catalogue:
            self._follow(view.catalogue)
        concepts = self._reader.concepts(query, self._index.languages)
        visible = zlib.decompress(self._visible(view))
        ranked = [self._entries[number] for number in self._index.best(concepts, visible, limit)]
        named = view.find_mounted(Kind.TOOL, query.strip("\"'` \t\r\n"))
        return [*named, *(entry for entry in ranked if entry not in named)][:limit]

    def _visible_to(self, view: View) -> bytes:
        """Policies go by mounts and prefixes, so a byte for each tool packs into a few dozen in all."""
        return zlib.compress(bytes(map(view.permits, self._entries)))

    def _follow(self, catalogue: Catalogue) -> None:
        sections = catalogue.sections
        read = {name: (it.offer.lists[Kind.TOOL], self._documents(it)) for name, it in sections.items()}
        if list(read) != list(self._read) or any(read[name][1] is not self._read[name][1] for name in read):
            self._index = Index([document for _, documents in read.values() for document in documents])
        self._entries = [entry for section in sections.values() for entry in section.entries[Kind.TOOL]]
        self._catalogue, self._read = catalogue, read
        self._visible.cache_clear()

    def _documents(self, section: Section) -> list[Document]:
        tools, documents = self._read.get(section.mount.name, (None, []))
        if tools is section.offer.lists[Kind.TOOL]:
            return documents
        return [document_of(entry, self._stems) for entry in section.entries[Kind.TOOL]]
