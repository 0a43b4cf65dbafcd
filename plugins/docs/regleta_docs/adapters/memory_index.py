"""An inverted index in memory, which ranks sections with BM25."""

import heapq
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from regleta_docs.application import Match, Ranking
from regleta_docs.domain.pages import Page, Section
from regleta_docs.domain.queries import Query
from regleta_docs.domain.text import fold, one_line, words

# BM25's usual k1 and b.
_SATURATION = 1.2
_LENGTH_PENALTY = 0.75
_LABEL_REPEATS = 2
# A page is worth its best section, and a little more for the next ones, so that length alone never wins.
_SECTION_SHARES = (1.0, 0.2, 0.1)
_TITLE_BOOST = 1.5
_SECTIONS_RETURNED = 10

Scores = dict[int, float]
"""By row number."""


class _Row(NamedTuple):
    path: str
    section: Section
    folded: str
    labels: str
    length: int


class MemoryIndex:
    """Once filled, it may be searched from several threads."""

    def __init__(self) -> None:
        self._pages: dict[str, Page] = {}
        self._folded_titles: dict[str, str] = {}
        self._rows: list[_Row] = []
        self._total_length = 0
        # For each word: a row number, its count there, the next row number... Tuples take ten times the room.
        self._postings: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))

    def add(self, page: Page) -> None:
        self._pages[page.path] = page
        self._folded_titles[page.path] = fold(page.title)
        # The title and the file's name count for the section that opens the page.
        opening = next((section for section in page.sections if section.heading), page.sections[0])
        for section in page.sections:
            names = f"{page.title} {PurePosixPath(page.path).stem}" if section is opening else ""
            folded = fold(one_line(section.text))
            labels = fold(f"{section.heading} {names}")
            found = words(folded) + words(labels) * _LABEL_REPEATS
            for word, count in Counter(found).items():
                self._postings[word].extend((len(self._rows), count))
            self._rows.append(_Row(page.path, section, folded, labels, len(found)))
            self._total_length += len(found)

    def page(self, path: str) -> Page:
        return self._pages[path]

    def titles(self) -> Mapping[str, str]:
        return {path: page.title for path, page in self._pages.items()}

    def rank(self, query: Query, limit: int) -> Ranking:
        scores = self._scores(query)
        rows_by_page = defaultdict(list)
        for number in sorted(scores, key=scores.__getitem__, reverse=True):
            if (path := self._rows[number].path).startswith(query.folder):
                rows_by_page[path].append(number)

        def order(path: str) -> tuple[float, str]:
            shares = zip(_SECTION_SHARES, rows_by_page[path], strict=False)
            boost = _TITLE_BOOST if query.literal in self._folded_titles[path] else 1
            return -boost * sum(share * scores[number] for share, number in shares), path

        best = [
            Match(path, [self._rows[number].section for number in rows_by_page[path][:_SECTIONS_RETURNED]])
            for path in heapq.nsmallest(limit, rows_by_page, key=order)
        ]
        return Ranking(best, total=len(rows_by_page))

    def _scores(self, query: Query) -> Scores:
        literal = self._bm25(self._literal_counts(query))
        if query.case_sensitive:
            return literal
        # The whole query, found as it was typed, weighs as much as all its words again.
        weight = max(1, len(query.words))
        scores = defaultdict(float, {number: weight * score for number, score in literal.items()})
        by_word = {word: self._bm25(self._word_counts(word)) for word in query.words}
        for term in query.terms:
            parts = [by_word[word] for word in dict.fromkeys(term)]
            parts.sort(key=len)
            rows = set(parts[0]).intersection(*parts[1:])
            for part in parts:
                for number in rows:
                    scores[number] += part[number]
        return scores

    def _word_counts(self, word: str) -> dict[int, int]:
        postings = self._postings.get(word, ())
        return dict(zip(postings[::2], postings[1::2], strict=True))

    def _literal_counts(self, query: Query) -> dict[int, int]:
        counts = {}
        for number, row in enumerate(self._rows):
            count = row.folded.count(query.literal)
            if count and query.case_sensitive:
                count = one_line(row.section.text).count(query.text)
            if count:
                counts[number] = count + row.labels.count(query.literal) * _LABEL_REPEATS
        return counts

    def _bm25(self, counts: dict[int, int]) -> Scores:
        rows = self._rows
        rarity = math.log(1 + (len(rows) - len(counts) + 0.5) / (len(counts) + 0.5))
        base = _SATURATION * (1 - _LENGTH_PENALTY)
        per_word = _SATURATION * _LENGTH_PENALTY * len(rows) / max(1, self._total_length)
        return {
            number: rarity * count / (count + base + per_word * rows[number].length)
            for number, count in counts.items()
        }
