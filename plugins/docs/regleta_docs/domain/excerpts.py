"""The passages that show why a page was found."""

import heapq
import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from regleta.text import fold
from regleta_docs.domain.pages import Section, paragraphs
from regleta_docs.domain.queries import Query, is_unspaced

LENGTH = 300
_LEAD = 80
_REACH = 160
_LONGEST_WORD = 30
_ROOT = 3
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

    def __init__(self, query: Query) -> None:
        self._query = query
        self._exact = [*query.verbatim, *(fold(word) for word in query.words if is_unspaced(word))]
        self._by_root: dict[str, list[str]] = {}
        for word in sorted(query.words):
            if not is_unspaced(word):
                self._by_root.setdefault(word[:_ROOT], []).append(word)
        roots = (re.escape(root) + (r"\w*" if len(root) == _ROOT else r"(?!\w)") for root in self._by_root)
        self._relatives = re.compile(rf"(?<![a-z0-9])(?:{'|'.join(roots) or '(?!)'})")

    def find(self, folded: str) -> list[_Match]:
        # Length stands in for rarity: "uso" says less than "dependencias".
        matches = [_Match(at, part, len(part)) for part in self._exact if (at := folded.find(part)) >= 0]
        for found in self._relatives.finditer(folded):
            for word in self._by_root[found[0][:_ROOT]]:
                # Forms of one word differ in their endings, so a shared start stands in for a shared stem.
                shared = _shared_start(word, found[0])
                if 2 * shared >= min(len(word), len(found[0])):
                    matches.append(_Match(found.start(), word, shared**2 / max(len(word), len(found[0]))))
        return matches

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
            at = max(
                starts,
                key=lambda at: _weight(matches[bisect_left(starts, at) : bisect_left(starts, at + _REACH)]),
                default=0,
            )
        return _unfolded_offset(text, at)


def excerpts(
    sections: Sequence[Section], query: Query, most: int, near: Section | None = None
) -> list[Excerpt]:
    """The best paragraphs of `sections`, which come best first and so settle ties.

    `near` is the passage nearest in meaning. It leads, unless a paragraph holds the query as typed.
    """
    matcher = _Matcher(query)

    def score(paragraph: Excerpt) -> tuple[bool, float, bool]:
        weight = 0 if query.case_sensitive else _weight(matcher.find(fold(paragraph.text)))
        return query.is_in(paragraph.text), weight, not paragraph.text.startswith(_MARKUP)

    scores = {paragraph: score(paragraph) for paragraph in _paragraphs(sections)}
    best = heapq.nlargest(most, scores, key=scores.__getitem__)
    shown = [paragraph for paragraph in best if any(scores[paragraph][:2])]
    if near and not any(scores[paragraph][0] for paragraph in shown):
        lead = max(_paragraphs([near]), key=score)
        # A long paragraph holds its own passages.
        shown = [lead, *(paragraph for paragraph in shown if lead.text not in paragraph.text)][:most]
    # A page found by its title alone has no matching paragraph, and shows its first.
    return [replace(paragraph, text=_cut(paragraph.text, matcher)) for paragraph in shown or best[:1]]


def _shared_start(word: str, other: str) -> int:
    while not other.startswith(word):
        word = word[:-1]
    return len(word)


def _weight(matches: Sequence[_Match]) -> float:
    """Each part of the query counts once, by its best match."""
    best = {match.part: match.weight for match in sorted(matches, key=lambda match: match.weight)}
    return math.fsum(best.values())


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
