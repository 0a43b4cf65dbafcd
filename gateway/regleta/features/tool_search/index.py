"""An inverted index of the catalogue's tools, weighted by BM25F and searched as one caller."""

import math
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import compress, islice
from operator import itemgetter
from typing import NamedTuple

from regleta.catalogue import Catalogue, Entry, Section, View
from regleta.features.tool_search.queries import Concept, QueryParser
from regleta.features.tool_search.words import (
    ENGLISH,
    Stems,
    is_fragment,
    is_grammar,
    language_of,
    pairs_of,
    spaced,
    words,
)
from regleta.mounts.listing import Definition, Kind
from regleta.ranking import SemanticIndex

LONGEST_FIELD = 4_000
MAX_SCHEMA_TEXTS = 500
_EMBEDDED_CHARACTERS = 400

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75

_SYNONYM = 0.6
_WHOLE_NAME = 0.5
_SHORTLIST = 100
_MAX_CONCEPTS = 32

_MOST_OWN_TOOLS = 20_000
REMEMBERED_VIEWS = 10_000


class _Field(NamedTuple):
    weight: float
    # Fixed, where BM25 takes the collection's mean, which tools that the agent cannot see would move.
    usual_length: int


_NAME = _Field(3, 3)
_MOUNT = _Field(1, 2)
_ABOUT_MOUNT = _Field(1, 10)
_SUMMARY = _Field(1.5, 10)
_DETAILS = _Field(0.5, 30)
_PARAMETERS = _Field(0.5, 30)


class Passage(NamedTuple):
    """What stands for a tool in a search by meaning. People's own accounts may give one name several."""

    name: str
    text: str


def passage_of(entry: Entry) -> Passage:
    description = entry.definition.get("description") or entry.definition.get("title") or ""
    parts = (
        f"{spaced(entry.mount)} {spaced(entry.bare_name)}:",
        " ".join(description[:LONGEST_FIELD].split())[:_EMBEDDED_CHARACTERS],
        (entry.section.listing.description or "")[:_EMBEDDED_CHARACTERS],
    )
    return Passage(entry.name, " ".join(filter(None, parts)))


@dataclass(frozen=True, slots=True)
class Document:
    """A tool as weighted terms. Nothing in it depends on any other tool."""

    language: str
    name: frozenset[str]
    """The stems of the tool's own name."""
    weights: Mapping[str, float]
    """From 0 to 1, for each stem and each pair of neighbouring stems."""
    passage: Passage


def document_of(entry: Entry, stems: Stems) -> Document:
    tool = entry.definition
    title = tool.get("title") or (tool.get("annotations") or {}).get("title") or ""
    # By custom the first line or sentence says what a tool does, and the rest how to use it.
    line, _, rest = (tool.get("description") or "").strip().partition("\n")
    sentence, _, more = line.partition(". ")
    parameters = " ".join(islice(_schema_texts(tool.get("inputSchema")), MAX_SCHEMA_TEXTS))
    name, mount, summary, details, inputs = (
        words(text[:LONGEST_FIELD])
        for text in (entry.bare_name, entry.mount, f"{title} {sentence}", f"{more} {rest}", parameters)
    )
    language = language_of(summary + details + inputs)
    fields = ((_NAME, name), (_MOUNT, mount), (_SUMMARY, summary), (_DETAILS, details), (_PARAMETERS, inputs))
    about = words((entry.section.listing.description or "")[:LONGEST_FIELD])
    counts: dict[str, float] = defaultdict(float)
    for field, found in (*fields, (_ABOUT_MOUNT, about)):
        kept = [word for word in found if not is_grammar(word, language)]
        # Names are mostly English, whatever the language of the description.
        terms = list(map(stems.of, kept))
        if field in (_NAME, _SUMMARY):
            terms += pairs_of(terms)
        if language != ENGLISH:
            terms += [stems.of(word, language) for word in kept]
        length = sum(not is_fragment(word) for word in kept) / field.usual_length
        # A field that is shorter than usual earns nothing by it.
        share = field.weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * max(length, 1))
        for term in terms:
            counts[term] += share
    return Document(
        language,
        frozenset(stems.of(word) for word in name if not is_grammar(word, ENGLISH)),
        {term: count / (count + _SATURATION) for term, count in counts.items()},
        passage_of(entry),
    )


def _schema_texts(schema: object) -> Iterator[str]:
    """The names, descriptions and choices of parameters at any depth, the shallow ones first."""
    nodes = [schema]
    for node in nodes:
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, dict):
            for keyword, value in node.items():
                if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
                    yield from value
                    nodes += value.values()
                elif keyword in ("description", "const", "enum"):
                    texts = value if isinstance(value, list) else [value]
                    yield from (text for text in texts if isinstance(text, str))
                elif keyword not in ("default", "examples"):
                    nodes.append(value)


class Index:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.languages = {document.language for document in documents}
        self.passages = [document.passage for document in documents]
        self._names = [document.name for document in documents]
        self._tools: dict[str, list[int]] = defaultdict(list)
        self._weights: dict[str, array[float]] = defaultdict(lambda: array("f"))
        for number, document in enumerate(documents):
            for term, weight in document.weights.items():
                self._tools[term].append(number)
                self._weights[term].append(weight)

    def best(self, concepts: Sequence[Concept], visible: bytes, limit: int) -> list[int]:
        """`visible` has a 1 for each tool that may be found. The others do not move any score."""
        scores, total = [0.0] * len(visible), visible.count(1)
        asked: dict[str, float] = defaultdict(float)
        weighed = [(it, worth) for it in concepts if (worth := self._worth(it, visible, total))]
        # In a long request the commonest words cost the most time, and decide the least.
        for concept, worth in nlargest(_MAX_CONCEPTS, weighed, key=lambda it: max(it[1].values())):
            self._add(worth, scores)
            for term in worth:
                share = concept.weight * (1 if term in concept.stems else _SYNONYM)
                asked[term] = max(asked[term], min(share, 1))

        def with_name(number: int) -> float:
            """A request that has all of a name means that tool, rather than one with a longer name."""
            name = self._names[number]
            covered = math.fsum(asked.get(stem, 0) for stem in name) / (len(name) or 1)
            return scores[number] * (1 + _WHOLE_NAME * covered)

        matching = filter(visible.__getitem__, compress(range(len(scores)), scores))
        return nlargest(limit, nlargest(_SHORTLIST, matching, key=scores.__getitem__), key=with_name)

    def _worth(self, concept: Concept, visible: bytes, total: int) -> dict[str, float]:
        """What each of the concept's terms is worth: the fewer tools have it, the more."""
        having = {term: self._count(term, visible, total) for term in (*concept.stems, *concept.synonyms)}
        # A rare synonym, or a stem in a rare language, is no better evidence than the word itself.
        usual = max(having[stem] for stem in concept.stems)
        worth = {}
        for term, count in having.items():
            if count:
                rarity = math.log((total + 1) / (max(count, usual) + 0.5))
                worth[term] = concept.weight * rarity * (1 if term in concept.stems else _SYNONYM)
        return worth

    def _count(self, term: str, visible: bytes, total: int) -> int:
        tools = self._tools.get(term, ())
        if total == len(visible) or not tools:
            return len(tools)
        # The extra item makes `itemgetter` give a tuple even for one tool.
        seen: tuple[int, ...] = itemgetter(0, *tools)(visible)
        return seen.count(1) - visible[0]

    def _add(self, worth: dict[str, float], scores: list[float]) -> None:
        """A tool scores once for a concept, by the best of its terms."""
        if len(worth) == 1:
            [(term, value)] = worth.items()
            for number, weight in zip(self._tools[term], self._weights[term], strict=True):
                scores[number] += value * weight
            return
        gains: dict[int, float] = {}
        for term, value in worth.items():
            found = zip(self._tools[term], map(value.__mul__, self._weights[term]), strict=True)
            if not gains:
                gains = dict(found)
                continue
            for number, gain in found:
                if number not in gains or gain > gains[number]:
                    gains[number] = gain
        for number, gain in gains.items():
            scores[number] += gain


class Finder:
    """For one thread, which is not the event loop's: the first search of a catalogue indexes it."""

    def __init__(self) -> None:
        self._stems = Stems()
        self._parser = QueryParser(self._stems)
        self._catalogue = Catalogue()
        self._entries: list[Entry] = []
        self._index = Index([])
        self._read: dict[str, tuple[Sequence[Definition], list[Document]]] = {}
        self._own: dict[str, list[tuple[Entry, Document]]] = {}
        """By name, each different tool of callers' own listings. One index serves them all."""
        self._visible = lru_cache(REMEMBERED_VIEWS)(self._visible_to)
        self._embedded: Index | None = None

    def search(self, view: View, query: str, limit: int) -> list[Entry]:
        self._read_catalogue(view.catalogue)
        concepts = self._parser.concepts(query, self._index.languages)
        visible = self._seen_by(view)
        tools = view.catalogue.entries[Kind.TOOL]
        ranked = [tools[self._entries[number].name] for number in self._index.best(concepts, visible, limit)]
        named = view.find_mounted(Kind.TOOL, query.strip("\"'` \t\r\n"))
        return [*named, *(entry for entry in ranked if entry not in named)][:limit]

    def passages(self, view: View, vectors: SemanticIndex[Passage]) -> set[Passage]:
        """Those that the caller may find, once `vectors` has been given every tool's."""
        self._read_catalogue(view.catalogue)
        if self._embedded is not self._index:
            vectors.update({passage: passage.text for passage in self._index.passages})
            self._embedded = self._index
        return set(compress(self._index.passages, self._seen_by(view)))

    def _read_catalogue(self, catalogue: Catalogue) -> None:
        shared = catalogue.base or catalogue
        if shared is not self._catalogue or sum(map(len, self._own.values())) > _MOST_OWN_TOOLS:
            self._update(shared)
        self._add_own(catalogue.own)

    def _seen_by(self, view: View) -> bytes:
        """A byte for each indexed tool. Narrowed views are not remembered, as a caller can make many."""
        seen = zlib.decompress(self._visible(view.whole or view))
        if view.whole is None:
            return seen
        tools, mounts = view.catalogue.entries[Kind.TOOL], {it.mount.name for it in view.sections()}
        return bytes(
            sees and tools[it.name].mount in mounts for sees, it in zip(seen, self._entries, strict=True)
        )

    def _visible_to(self, view: View) -> bytes:
        """Policies go by mounts and prefixes, so a byte for each tool packs into a few dozen in all."""
        tools = view.catalogue.entries[Kind.TOOL]

        def sees(indexed: Entry) -> bool:
            entry = tools.get(indexed.name)
            same = entry is indexed or (entry is not None and entry.definition == indexed.definition)
            return entry is not None and same and view.permits(entry)

        return zlib.compress(bytes(map(sees, self._entries)))

    def _add_own(self, sections: list[Section]) -> None:
        new = [
            entry
            for section in sections
            for entry in section.entries[Kind.TOOL]
            if all(entry.definition != known.definition for known, _ in self._own.get(entry.name, ()))
        ]
        if not new:
            return
        for entry in new:
            self._own.setdefault(entry.name, []).append((entry, document_of(entry, self._stems)))
        own = [pair for pairs in self._own.values() for pair in pairs]
        shared = [document for _, documents in self._read.values() for document in documents]
        self._index = Index([*shared, *(document for _, document in own)])
        self._entries[len(shared) :] = [entry for entry, _ in own]
        self._visible.cache_clear()

    def _update(self, catalogue: Catalogue) -> None:
        sections = catalogue.sections
        read = {name: (it.listing.lists[Kind.TOOL], self._documents(it)) for name, it in sections.items()}
        same = list(read) == list(self._read) and all(read[name][1] is self._read[name][1] for name in read)
        if self._own or not same:
            self._index = Index([document for _, documents in read.values() for document in documents])
        self._entries = [entry for section in sections.values() for entry in section.entries[Kind.TOOL]]
        self._catalogue, self._read, self._own = catalogue, read, {}
        self._visible.cache_clear()

    def _documents(self, section: Section) -> list[Document]:
        tools, documents = self._read.get(section.mount.name, (None, []))
        if tools is section.listing.lists[Kind.TOOL]:
            return documents
        return [document_of(entry, self._stems) for entry in section.entries[Kind.TOOL]]
