"""The passages that show why a page was found."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regleta_docs.domain.pages import Section
from regleta_docs.domain.queries import Query
from regleta_docs.domain.text import fold, one_line, words

LENGTH = 300
_LEAD = 80
_LONGEST_WORD = 30
_BLANK_LINE = re.compile(r"\n\s*\n")
_MARKUP = ("#", "---", "+++", "<")


@dataclass(frozen=True)
class Excerpt:
    section: str
    text: str


def excerpts(sections: Sequence[Section], query: Query, most: int) -> list[Excerpt]:
    """The best paragraphs of `sections`, which come best first and so settle ties."""
    wanted = query.words

    def merit(paragraph: Excerpt) -> tuple[bool, int, bool]:
        folded = fold(paragraph.text)
        literal = query.text in paragraph.text if query.case_sensitive else query.literal in folded
        shared = set() if query.case_sensitive else wanted.intersection(words(folded))
        # A word's length stands in for its rarity: "de" says less than "dependencias".
        return literal, sum(map(len, shared)), not paragraph.text.startswith(_MARKUP)

    merits = {paragraph: merit(paragraph) for paragraph in _paragraphs(sections)}
    best = heapq.nlargest(most, merits, key=merits.__getitem__)
    # A page found by its title alone has no matching paragraph, and shows its first.
    shown = [paragraph for paragraph in best if any(merits[paragraph][:2])] or best[:1]
    return [Excerpt(paragraph.section, _cut(paragraph.text, query)) for paragraph in shown]


def _paragraphs(sections: Sequence[Section]) -> Iterator[Excerpt]:
    for section in sections:
        for paragraph in _BLANK_LINE.split(section.text):
            if text := one_line(paragraph):
                yield Excerpt(section.heading, text)


def _cut(text: str, query: Query) -> str:
    """Up to `LENGTH` characters around the match, ending between words where there are spaces."""
    start = max(0, min(_match_offset(text, query) - _LEAD, len(text) - LENGTH))
    end = start + LENGTH
    if start > 0:
        start = max(start, text.find(" ", start, start + _LONGEST_WORD) + 1)
    if end < len(text) and (space := text.rfind(" ", end - _LONGEST_WORD, end)) > 0:
        end = space
    return ("…" if start > 0 else "") + text[start:end] + ("…" if end < len(text) else "")


def _match_offset(text: str, query: Query) -> int:
    if query.case_sensitive:
        return text.find(query.text)
    folded = fold(text)
    longest_first = sorted(query.words.intersection(words(folded)), key=lambda word: (-len(word), word))
    remaining = next((at for part in (query.literal, *longest_first) if (at := folded.find(part)) >= 0), 0)
    # Folding changes lengths ("ß" becomes "ss"), so walk the original, a few characters at a time.
    step = 16
    for offset in range(0, len(text), step):
        remaining -= len(fold(text[offset : offset + step]))
        if remaining < 0:
            return offset
    return 0
