"""A tool as weighted terms, by BM25F. Nothing here depends on any other tool."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from regleta.catalogue import Entry
from regleta.features.tool_search.words import ENGLISH, Stems, is_fragment, is_grammar, language_of, words

LONGEST_FIELD = 4_000
MOST_SCHEMA_TEXTS = 500

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75


class _Field(NamedTuple):
    weight: float
    # Fixed, where BM25 takes the collection's mean, which tools that the agent cannot see would move.
    usual_length: int


_NAME = _Field(3, 3)
_MOUNT = _Field(1, 2)
_SUMMARY = _Field(1.5, 10)
_DETAILS = _Field(0.5, 30)
_PARAMETERS = _Field(0.5, 30)


@dataclass(frozen=True, slots=True)
class Document:
    language: str
    name: frozenset[str]
    """The stems of the tool's own name."""
    weights: Mapping[str, float]
    """From 0 to 1, for each stem and each pair of neighbouring stems."""


def document_of(entry: Entry, stems: Stems) -> Document:
    tool = entry.definition
    title = tool.get("title") or (tool.get("annotations") or {}).get("title") or ""
    # By custom the first line or sentence says what a tool does, and the rest how to use it.
    line, _, rest = (tool.get("description") or "").strip().partition("\n")
    sentence, _, more = line.partition(". ")
    parameters = " ".join(islice(_schema_texts(tool.get("inputSchema")), MOST_SCHEMA_TEXTS))
    name, mount, summary, details, inputs = (
        words(text[:LONGEST_FIELD])
        for text in (entry.own_name, entry.mount, f"{title} {sentence}", f"{more} {rest}", parameters)
    )
    language = language_of(summary + details + inputs)
    fields = ((_NAME, name), (_MOUNT, mount), (_SUMMARY, summary), (_DETAILS, details), (_PARAMETERS, inputs))
    counts: dict[str, float] = defaultdict(float)
    for field, found in fields:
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
    )


def pairs_of(stems: list[str]) -> list[str]:
    """In either order, so that "issue list" finds `list_issues`."""
    return [" ".join(sorted(pair)) for pair in pairwise(stems)]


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
