"""Search by meaning: the passages that are embedded, and how far their nearness to a query counts."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from regleta.ranking import Ranking
from regleta_docs.domain.contents import Contents
from regleta_docs.domain.pages import Page, Section, one_line, paragraphs
from regleta_docs.domain.queries import Query

# About the 256 tokens that small models read.
PASSAGE_LENGTH = 1_200
NEAREST_PASSAGES = 100
_LONGEST_WORD = 30
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n.*?^\1[ \t]*$", re.DOTALL | re.MULTILINE)
_HEADING_LINE = re.compile(r"\A.*(?:\n *(?:=+|-+) *$)?", re.MULTILINE)
# What identifiers and error codes have, and words do not: 0x1F, E404, 503, getUser, ECONNRESET.
_CODE = re.compile(r"[A-Za-z]\d|\d{3}|[a-z]{2}[A-Z]|[A-Z]{6}")

# The best page by words scores 1. If it has all the query's words, the nearest in meaning gains this much.
_WEIGHT = 0.8
_LEAST_COVERAGE = 1 / 3
# Where the query's exact text matters, meaning only settles close calls.
_EXACT_WEIGHT = 0.2
# A difference in similarity that is no accident, as a share of the range from unrelated to equal.
_CLEAR_LEAD = 0.25
_UNREAD, _READ = 0.15, 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Passage:
    """Equal only to itself, so that it is quick to hash."""

    path: str
    stamp: str
    """Of the page as it was when the passage was cut from it."""
    title: str
    section: Section
    """The section's heading, with a part of its text."""

    @property
    def embedded(self) -> str:
        """A passage seldom repeats its subject, so its title and heading go with it."""
        parts = dict.fromkeys((self.title, self.section.heading, one_line(self.section.text)))
        return "\n".join(filter(None, parts))


def passages(page: Page, stamp: str) -> list[Passage]:
    """They never span sections, so an edit changes only those of its own section."""
    parts = [
        replace(section, text=text)
        for position, section in enumerate(page.sections)
        for text in _split(_body(section, is_first=position == 0))
    ]
    return [Passage(page.path, stamp, page.title, part) for part in parts]


def asks_for_exact_text(query: Query) -> bool:
    """A page that is only like a quoted phrase, an identifier or a code is not the one that was asked for."""
    alone = " " not in query.text
    return query.case_sensitive or bool(query.required) or (alone and _has_exact_part(query))


@dataclass(frozen=True)
class Nearness:
    """The pages that are near a query in meaning."""

    scores: Mapping[str, float] = field(default_factory=dict)
    """By path, from 0 to 1."""
    matches: Mapping[str, Section] = field(default_factory=dict)
    """The pages that are near enough to match with no word in common, each with its nearest passage."""
    notice: str | None = None
    """Why meaning is left out."""

    @classmethod
    def of(cls, ranking: Ranking[Passage], contents: Contents) -> Self:
        """Models differ in scale, so scores run from the farthest passage to the nearest."""
        if not ranking.keys or ranking.weight <= _UNREAD:
            return cls(notice=ranking.notice)
        clear_lead = _CLEAR_LEAD * (1 - ranking.floor)
        # Well below the floor, one passage is as unrelated as another.
        farthest = max([ranking.floor - clear_lead, *ranking.scores[NEAREST_PASSAGES - 1 :]])
        spread = max(ranking.scores[0] - farthest, clear_lead)
        # Made-up words resemble any odd text, so a query that the model reads badly must come nearer.
        enough = ranking.floor + clear_lead * (1 - ranking.weight)
        # Jargon lowers the weight by half or so, and is read well enough. Another language leaves a trace.
        trust = min((ranking.weight - _UNREAD) / (_READ - _UNREAD), 1)
        scores: dict[str, float] = {}
        matches: dict[str, Section] = {}
        for passage, similarity in zip(ranking.keys, ranking.scores, strict=True):
            path = passage.path
            # The vectors may be a moment behind an edit or a deletion.
            if path not in scores and path in contents.titles and contents.stamps[path] == passage.stamp:
                scores[path] = trust * max(similarity - farthest, 0) / spread
                if similarity > enough:
                    matches[path] = passage.section
        return cls(scores, matches, ranking.notice)


def weight_of_meaning(query: Query, coverage: float, *, found_as_typed: bool) -> float:
    """What the nearest page in meaning gains, as a share of the best score by words.

    `coverage` is the share of the query's words that the best page has: the fewer, the likelier it is chance.
    """
    if found_as_typed or _has_exact_part(query):
        return _EXACT_WEIGHT
    return _WEIGHT / max(coverage, _LEAST_COVERAGE)


def _has_exact_part(query: Query) -> bool:
    return bool(query.verbatim or _CODE.search(query.text))


def _body(section: Section, *, is_first: bool) -> str:
    if section.level:
        return _HEADING_LINE.sub("", section.text, count=1)
    return _FRONT_MATTER.sub("", section.text, count=1) if is_first else section.text


def _split(text: str) -> Iterator[str]:
    """Whole paragraphs, as many as fit. A longer one is cut into even pieces."""
    passage = ""
    for paragraph in paragraphs(text):
        for piece in _pieces(paragraph):
            if passage and len(passage) + len(piece) > PASSAGE_LENGTH:
                yield passage
                passage = ""
            passage = f"{passage}\n\n{piece}" if passage else piece
    if passage:
        yield passage


def _pieces(paragraph: str) -> Iterator[str]:
    start = 0
    for left in range(math.ceil(len(paragraph) / PASSAGE_LENGTH), 1, -1):
        end = start + (len(paragraph) - start) // left
        end = paragraph.find(" ", end, end + _LONGEST_WORD) + 1 or end
        yield paragraph[start:end].rstrip()
        start = end
    yield paragraph[start:]
