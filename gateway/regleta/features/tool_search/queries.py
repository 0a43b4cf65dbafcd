"""A request as the concepts that it asks for, each weighted by how much it is likely to mean."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from regleta.features.tool_search.words import (
    ENGLISH,
    Stems,
    is_fragment,
    is_grammar,
    language_of,
    pairs_of,
    words,
)

# Courtesy and filler. They still count a little, as a tool may be called `help` or `greet`.
_SMALL_TALK = """actually afternoon already always anyone anything anyway appreciate awesome basically bit
    certain cheers dear definitely else even ever everything exactly going gonna good got great guess hello
    help hey hi honestly hope hoping kind kindly know let like little look looking lot love make maybe mind
    morning much need nice oh ok okay particular perhaps please possible pretty probably quick quickly
    quite rather really right say someone something sorry specific still stuff super sure tell thank thanks
    thing things think trying use using want wanted wants way well wish wonder wondering yet"""
SMALL_TALK = frozenset(_SMALL_TALK.split())

# What marks a sentence as the request itself, among others that give its background.
ASKING = re.compile(
    r"[?\uff1f]|\b(?:please|(?:can|could|would|will) you|(?:i|we)(?: just| also)? (?:need|want)"
    r"|(?:['\u2019]d|would) (?:like|love)|(?:help|show|tell|give|find|get) (?:me|us))\b",
    re.IGNORECASE,
)

# The actions of software, and the few things that nearly every kind of software acts on.
_SYNONYMS = """
    create make add new generate build
    get fetch retrieve read show view display obtain
    list show enumerate browse
    search find lookup query locate
    update edit modify change alter replace
    delete remove erase drop discard clear
    write save store persist record
    send post publish submit
    run execute launch start invoke
    stop cancel abort terminate kill
    move rename relocate
    copy duplicate clone
    convert transform export
    calculate compute
    check verify validate
    analyze analyse inspect examine
    compare diff difference
    merge combine join
    summarize summarise summary
    draw plot chart graph visualize
    book reserve
    directory folder dir
    file document
    image picture photo
    url link webpage website
    info information detail metadata
    database db
    repository repo
    configuration config setting
    log history
    current now today latest
    multiple several many batch
"""
SYNONYMS = tuple(tuple(line.split()) for line in _SYNONYMS.strip().splitlines())

_FAINT = 0.3
_IMPLIED = 0.6
_PAIR = 0.3
_BACKGROUND = 0.6
_SATURATION = 1.2

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")
# A literal is an argument's value. Its kind says more about the tool than its words do.
_LITERAL = re.compile(
    r"(?<![!-~])[\"'`(<]?(?:"
    r"(?P<url>(?:https?://(?:www\.)?|www\.)(?P<host>[\w.-]+)[!-~]*)"
    r"|(?P<email>[\w.+-]+@[\w-]+\.[\w.]+)"
    r"|(?P<file>(?:[~.]{0,2}/|[A-Za-z]:\\)[!-~]+|[\w/-]+\.(?!com|org|net|io|js\b)[a-z][a-z0-9]{1,3}\b)"
    r")",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Concept:
    weight: float
    stems: Collection[str]
    """One word's, in each language."""
    synonyms: Collection[str] = ()


class QueryParser:
    def __init__(self, stems: Stems) -> None:
        self._stems = stems
        synonyms: dict[str, set[str]] = defaultdict(set)
        for group in SYNONYMS:
            for word in group:
                synonyms[stems.of(word)].update(stems.of(other) for other in group if other != word)
        self._synonyms: Mapping[str, set[str]] = dict(synonyms)

    def concepts(self, query: str, languages: Collection[str]) -> list[Concept]:
        """`languages` are those that tools are described in: a short query does not show its own."""
        found = list(_weighted_words(query))
        language = language_of([word for word, _ in found])
        # One short word does not tell: "DES" or "UN" may be just what is wanted.
        if sum(is_grammar(word, language) and not is_grammar(word, ENGLISH) for word, _ in found) < 2:
            language = ENGLISH
        kept = [(word, weight) for word, weight in found if not is_grammar(word, language)]
        mentions: dict[str, list[float]] = defaultdict(list)
        stems: dict[str, set[str]] = defaultdict(set)
        for word, weight in kept:
            stem = self._stems.of(word)
            mentions[stem].append(weight)
            stems[stem].update([stem], (self._stems.of(word, each) for each in languages))
        pairs = pairs_of([self._stems.of(word) for word, weight in kept if weight >= _IMPLIED])
        return [
            *(Concept(_saturated(mentions[it]), stems[it], self._synonyms.get(it, ())) for it in stems),
            *(Concept(_PAIR, [pair]) for pair in dict.fromkeys(pairs)),
        ]


def _saturated(weights: list[float]) -> float:
    """A word that is repeated counts for more, but never for much more than two."""
    return max(weights) * len(weights) * (_SATURATION + 1) / (len(weights) + _SATURATION)


def _weighted_words(query: str) -> Iterator[tuple[str, float]]:
    """People set the scene and then ask. What follows the asking is mostly more of the request."""
    sentences = _SENTENCE_END.split(query)
    asking = next((number for number, it in enumerate(sentences) if ASKING.search(it)), 0)
    yield from ((word, weight * _BACKGROUND) for word, weight in _words_of(" ".join(sentences[:asking])))
    yield from _words_of(" ".join(sentences[asking:]))


def _words_of(text: str) -> Iterator[tuple[str, float]]:
    start = 0
    for literal in _LITERAL.finditer(text):
        yield from _prose(text[start : literal.start()])
        start, kind = literal.end(), str(literal.lastgroup)
        yield from ((word, _FAINT) for word in words(literal[0].rpartition("//")[2]))
        yield kind, _IMPLIED
        yield from ((word, _IMPLIED) for word in words((literal["host"] or "").rpartition(".")[0]))
        if kind == "file" and (extension := re.search(r"\.(\w{2,4})\W*$", literal[0])):
            yield extension[1].lower(), _IMPLIED
    yield from _prose(text[start:])


def _prose(text: str) -> Iterator[tuple[str, float]]:
    return ((word, _FAINT if word in SMALL_TALK or is_fragment(word) else 1) for word in words(text))
