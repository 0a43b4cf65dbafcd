"""The passages that show why a page was found."""

import heapq
import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from regleta.text import fold, is_unspaced
from regleta_docs.domain.pages import Section, paragraphs
from regleta_docs.domain.queries import Query
from regleta_docs.domain.words import bare_forms, shared_start

LENGTH = 300
_LEAD = 80
_REACH = 160
_LONGEST_WORD = 30
_ROOT = 3
_INSIDE_A_WORD = 0.3
_MATCHES_WEIGHED = 50
_MARKUP = ("#", "---", "+++", "<")


@dataclass(frozen=True)
class Excerpt:
    section: str
    text: str
    place: str = ""
    """Such as "page 3" or "slide 2"."""


class _Match(NamedTuple):
    at: int
    part: str
    weight: float


class _Matcher:
    """Finds the parts of a text that answer to a query."""

    def __init__(self, query: Query, folded: str) -> None:
        """`folded` is all the text that it will be asked about."""
        self._query = query
        # Length stands in for rarity: "uso" says less than "dependencias".
        exact = {part: (part, len(part) * _INSIDE_A_WORD) for part in query.parts}
        exact |= {part: (part, len(part)) for part in query.verbatim}
        self._by_root: dict[str, list[str]] = {}
        for word in sorted(query.words):
            if forms := [word] if is_unspaced(word) else bare_forms(word):
                exact |= {form: (word, len(form)) for form in forms}
            else:
                self._by_root.setdefault(word[:_ROOT], []).append(word)
        self._exact = [(text, match) for text, match in exact.items() if text in folded]
        roots = (re.escape(root) + (r"\w*" if len(root) == _ROOT else r"(?!\w)") for root in self._by_root)
        # Looking for the character before a word is several times quicker than looking behind every one.
        self._relatives = re.compile(rf"[^a-z0-9]({'|'.join(roots) or '(?!)'})")
        self._likeness = cache(self._words_like)

    def find(self, folded: str) -> list[_Match]:
        matches = [_Match(folded.find(text), *match) for text, match in self._exact if text in folded]
        for found in self._relatives.finditer(f" {folded}"):
            matches += (_Match(found.start(), *like) for like in self._likeness(found[1]))
        return matches

    def weight(self, folded: str) -> float:
        """As of all that `find` gives, without the cost of placing each."""
        found = [match for text, match in self._exact if text in folded]
        for word in set(self._relatives.findall(f" {folded}")):
            found += self._likeness(word)
        return _weight(found)

    def _words_like(self, found: str) -> list[tuple[str, float]]:
        # Forms of one word differ in their endings, so a shared start stands in for a shared stem.
        return [
            (word, shared**2 / max(len(word), len(found)))
            for word in self._by_root[found[:_ROOT]]
            if 2 * (shared := shared_start(word, found)) >= min(len(word), len(found))
        ]

    def offset(self, text: str) -> int:
        """Where the literal query starts, or else the stretch with the most of its words."""
        if self._query.case_sensitive:
            return text.find(self._query.text)
        folded = fold(text)
        if (at := folded.find(self._query.literal)) < 0:
            matches = sorted(
                heapq.nlargest(_MATCHES_WEIGHED, self.find(folded), key=lambda match: match.weight)
            )
            starts = [match.at for match in matches]
            weights = [match[1:] for match in matches]
            at = max(
                starts,
                key=lambda at: _weight(weights[bisect_left(starts, at) : bisect_left(starts, at + _REACH)]),
                default=0,
            )
        return _unfolded_offset(text, at)


def excerpts(
    sections: Sequence[Section], query: Query, most: int, near: Section | None = None
) -> list[Excerpt]:
    """The best paragraphs of `sections`, which come best first and so settle ties.

    `near` is the passage nearest in meaning. It leads, unless a paragraph holds the query as typed.
    """
    own, nearest = _paragraphs(sections), _paragraphs([near] if near else [])
    folded = {paragraph.text: fold(paragraph.text) for paragraph in own + nearest}
    matcher = _Matcher(query, " ".join(folded.values()))

    def score(paragraph: Excerpt) -> tuple[bool, float, bool]:
        text = paragraph.text
        if query.case_sensitive:
            return query.text in text, 0, not text.startswith(_MARKUP)
        return query.literal in folded[text], matcher.weight(folded[text]), not text.startswith(_MARKUP)

    scores = {paragraph: score(paragraph) for paragraph in own}
    best = heapq.nlargest(most, scores, key=scores.__getitem__)
    shown = [paragraph for paragraph in best if any(scores[paragraph][:2])]
    if near and not any(scores[paragraph][0] for paragraph in shown):
        lead = max(nearest, key=score)
        # A long paragraph holds its own passages.
        shown = [lead, *(paragraph for paragraph in shown if lead.text not in paragraph.text)][:most]
    # A page found by its title alone has no matching paragraph, and shows its first.
    return [replace(paragraph, text=_cut(paragraph.text, matcher)) for paragraph in shown or best[:1]]


def _weight(matches: Sequence[tuple[str, float]]) -> float:
    """Each part of the query counts once, by its best match."""
    return math.fsum(dict(sorted(matches)).values())


def _paragraphs(sections: Sequence[Section]) -> list[Excerpt]:
    return [
        Excerpt(section.heading, text, section.place)
        for section in sections
        for text in paragraphs(section.text)
    ]


def _cut(text: str, matcher: _Matcher) -> str:
    """Up to `LENGTH` characters around the match, ending between words where there are spaces."""
    if len(text) <= LENGTH:
        return text
    start = max(0, min(matcher.offset(text) - _LEAD, len(text) - LENGTH))
    end = start + LENGTH
    if start > 0:
        start = max(start, text.find(" ", start, start + _LONGEST_WORD) + 1)
    if end < len(text) and (space := text.rfind(" ", end - _LONGEST_WORD, end)) > 0:
        end = space
    return ("…" if start > 0 else "") + text[start:end] + ("…" if end < len(text) else "")


def _unfolded_offset(text: str, remaining: int) -> int:
    # Folding changes lengths ("ß" becomes "ss"), so walk the original, a few characters at a time.
    step = 16
    for offset in range(0, len(text), step):
        remaining -= len(fold(text[offset : offset + step]))
        if remaining < 0:
            return offset
    return 0
