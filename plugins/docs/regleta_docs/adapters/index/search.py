"""Finds a query's pages and ranks them, or else suggests other spellings."""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, islice
from sqlite3 import Connection

from regleta.text import fold
from regleta_docs.adapters.index import matching, tables
from regleta_docs.adapters.index.matching import PhrasePages, holding, ids
from regleta_docs.adapters.index.tables import SECTION_BITS, Phrases, quoted
from regleta_docs.domain.meaning import Nearness, weight_of_meaning
from regleta_docs.domain.pages import one_line
from regleta_docs.domain.queries import Match, Query, Ranking, Term
from regleta_docs.domain.words import is_syllable

# What a word is worth in a title, in a heading and in the text.
_PAGE_SCORE = "-bm25(page_stems, 4, 2, 1)"
_SECTION_SCORE = "-bm25(section_stems, 2, 1)"
# The best section counts whole and the next ones a little, so that length alone never wins.
_SECTION_SHARES = (1.0, 0.2, 0.1)
# What holding text as it was typed adds, as a share of the best score.
_IDENTIFIER_SHARE = 1.0
_PHRASE_SHARE = 0.3
_WORD_SHARE = 0.1
_VERBATIM_SHARE = 0.2
_TITLE_SHARE = 0.3
_DOUBTFUL_SHARE = 0.3
_TELLING_LENGTH = 6
_LEAST_RARITY = 1e-6

# These bound a search's work. Scoring costs microseconds a row, and counting almost nothing.
_MOST_PHRASES = 64
_FEW_PHRASES = 6
# For a few phrases, and for more.
_SHORTLISTING_ROWS = (5_000, 1_000)
_SCORING_ROWS = (20_000, 3_000)
_SHORTLIST = 50
# Handing SQLite more pages than this costs more than scoring the rows that they would spare.
_MOST_FILTERED = 1_000
_PHRASES_LISTED = 400
_LOOSE_PARTS = 2
_LOOSE_CHECKS = 80
_MOST_LOOSE = 1_000
# As many pages as the longest answer has.
_RARE = 100
_LITERAL_CHECKS = 200
_SECTIONS_RETURNED = 5

Scores = dict[int, float]

_MOST_WORDS = 5
_MOST_SPELLINGS = 5
_LENGTHS = range(3, 41)
_LIKENESS = 0.75


class Search:
    """One query. Its rarest words and its meaning shortlist pages, whose sections are then scored."""

    def __init__(
        self,
        connection: Connection,
        query: Query,
        phrases: Mapping[Term, Phrases],
        hidden: Collection[str],
        near: Nearness,
        listed: PhrasePages,
    ) -> None:
        self._listed = listed
        self._listed.follow(connection)
        self._connection = connection
        self._query = query
        self._phrases = phrases
        by_path = "SELECT json_group_array(id) FROM pages WHERE path IN (SELECT value FROM json_each(?))"
        self._hidden = ids(self._connection, by_path, json.dumps(list(hidden))) if hidden else set()
        with_paths = "SELECT id, path FROM pages WHERE path IN (SELECT value FROM json_each(?))"
        paths = dict(connection.execute(with_paths, (json.dumps(list(near.scores)),))) if near.scores else {}
        self._nearness: Scores = {page: near.scores[path] for page, path in paths.items()}
        self._near = {page for page, path in paths.items() if path in near.matches}
        # "0" is the character after "/".
        inside = "SELECT json_group_array(id) FROM pages WHERE path >= ? AND path < ?"
        self._in_folder = (
            ids(connection, inside, query.folder, query.folder[:-1] + "0") if query.folder else None
        )
        self._likely = dict.fromkeys(phrase for term in query.terms for phrase in phrases[term].likely)
        self._pages_with = {
            phrase: pages
            for position, phrase in enumerate(self._likely)
            if (pages := self._with_phrase(phrase, only_if_rare=position >= _PHRASES_LISTED))
        }

    def ranking(self, limit: int) -> Ranking:
        query = self._query
        candidates = self._in_scope(matching.candidates(self._connection, query.literal))
        pages = self._matching(candidates)
        loose: Scores = {}
        if not (query.case_sensitive or query.required):
            loose = self._loose_scores(len(pages))
            doubtful = self._doubtful_scores()
            loose = _added(loose, doubtful, set(doubtful))
        pages.update(loose)
        rarest = self._rarest(*_SHORTLISTING_ROWS)
        scored = self._rarest(*_SCORING_ROWS)
        rough = _added(self._page_scores(rarest, pages), loose, pages)

        def likeliest(among: set[int], most: int) -> set[int]:
            best_first = sorted(among.intersection(rough), key=rough.__getitem__, reverse=True)
            return set(islice(chain(best_first, (page for page in among if page not in rough)), most))

        size = max(limit, _SHORTLIST)
        containing: set[int] = set()
        unread = candidates & pages
        while unread and len(containing) < size:
            batch = likeliest(unread, _LITERAL_CHECKS)
            containing |= self._holding(batch, query.literal)
            unread -= batch
        shortlist = likeliest(pages, size) | likeliest(containing, size) | self._near
        shortlist |= pages.intersection(self._nearness)
        sections = self._section_scores(scored, shortlist)
        # BM25 is a sum over phrases, so the rarest need not be scored again.
        scores = _added(self._page_scores(scored[len(rarest) :], shortlist), rough, shortlist)
        for page, found in sections.items():
            best_first = sorted(found.values(), reverse=True)
            scores[page] = scores.get(page, 0) + sum(map(float.__mul__, _SECTION_SHARES, best_first))
        best = self._in_order(shortlist, scores, containing)[:limit]
        matches = [self._match(page, sections.get(page, {}), candidate=page in candidates) for page in best]
        return Ranking(matches, total=len(pages) + len(self._near - pages))

    def _matching(self, candidates: set[int]) -> set[int]:
        query = self._query
        if query.case_sensitive:
            return set(holding(self._connection, candidates, query.text, as_typed=True))
        if query.required:
            pages = set.intersection(
                *(matching.candidates(self._connection, text) for text in query.required)
            )
            for text in query.required:
                pages = self._holding(pages, text)
            return self._in_scope(pages)
        pages = self._in_scope(set().union(*self._pages_with.values()))
        unread = candidates - pages
        if len(unread) > _LITERAL_CHECKS:
            pages |= unread & matching.surely_holding(self._connection, query.literal)
        pages |= self._holding(unread - pages, query.literal)
        return pages

    def _with_phrase(self, phrase: str, *, only_if_rare: bool = False) -> Collection[int]:
        if not only_if_rare:
            return self._listed.of(self._connection, phrase)
        first = f"SELECT json_group_array(rowid) FROM (SELECT rowid FROM page_stems(?) LIMIT {_RARE})"
        pages = ids(self._connection, first, phrase)
        return pages if len(pages) < _RARE else set()

    def _holding(self, pages: set[int], text: str) -> set[int]:
        return set(holding(self._connection, pages, text))

    def _loose_scores(self, matched: int) -> Scores:
        """For pages that have a part of the query only inside a word, or with another ending.

        A word that fills the longest answer by itself needs no more pages. Once the other words fill it,
        only the rarest are looked for, in a few pages.
        """
        whole = {part: self._with_word(part) for part in self._query.parts}
        # Among many words that match, only one that no page has whole could change the answer.
        few = 1 if matched >= _RARE and len(whole) > _FEW_PHRASES else _RARE
        rare = [part for part in whole if len(whole[part]) < few and not self._is_in_a_known_word(part)]
        scores: Scores = {}
        for position, part in enumerate(sorted(rare, key=lambda part: (len(whole[part]), -len(part)))):
            is_full = matched + len(scores) >= _RARE
            if is_full and (position >= _LOOSE_PARTS or (len(part) < 3 and part.isascii())):
                continue
            found = self._loosely_with(part, whole[part], _LOOSE_CHECKS if is_full else None)
            rarity = self._rarity(len(found) + len(whole[part]))
            # The shorter a part, the likelier it is in a word by chance.
            for page in found:
                scores[page] = scores.get(page, 0) + rarity * min(len(part) / _TELLING_LENGTH, 1) ** 2
        return scores

    def _doubtful_scores(self) -> Scores:
        scores: Scores = defaultdict(float)
        for word in self._query.doubtful:
            pages = set().union(*map(self._with_phrase, self._phrases[word,].likely)) - self._hidden
            if 2 * len(pages) <= self._page_count - len(self._hidden) + 1:
                score = _DOUBTFUL_SHARE * self._rarity(len(pages))
                for page in self._in_scope(pages):
                    scores[page] += score
        return scores

    def _rarity(self, having: int) -> float:
        """As in BM25."""
        return max(math.log((self._page_count - having + 0.5) / (having + 0.5)), _LEAST_RARITY)

    @cached_property
    def _page_count(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM pages").fetchone()[0])

    def _with_word(self, word: str) -> set[int]:
        """All its pages if it is rare, and otherwise enough to tell that it is not."""
        phrases = self._phrases[word,].likely if (word,) in self._phrases else ()
        found = [self._pages_with[phrase] for phrase in phrases if phrase in self._pages_with]
        if self._hidden or self._in_folder is not None:
            return self._in_scope(set().union(*found))
        return set().union(*(islice(pages, _RARE) for pages in found))

    def _is_in_a_known_word(self, part: str) -> bool:
        terms = self._query.terms if len(part) == 1 else ()
        return any(part in term[0] and self._with_word(term[0]) for term in terms)

    def _loosely_with(self, part: str, whole: set[int], most_read: int | None) -> set[int]:
        if is_syllable(part):  # Each is a token, wherever it stands.
            return self._in_scope(set(self._with_phrase(quoted(part)))) - whole
        unread = self._in_scope(matching.candidates(self._connection, part)) - whole
        found = set(islice(holding(self._connection, islice(unread, most_read), part), _MOST_LOOSE))
        for phrase in self._phrases[part,].unlikely if (part,) in self._phrases else ():
            found |= self._in_scope(set(self._with_phrase(phrase))) - whole
        return found if found or whole else self._in_scope(matching.with_other_forms(self._connection, part))

    def _in_scope(self, pages: set[int]) -> set[int]:
        if self._hidden:
            pages = pages - self._hidden
        return pages if self._in_folder is None else pages & self._in_folder

    def _rarest(self, most_rows: int, most_if_long: int) -> list[str]:
        """As many phrases as fit in so many rows, and at least one. Many rare ones leave less to the rest."""
        chosen: list[str] = []
        rows = 0
        for phrase in sorted(self._pages_with, key=lambda phrase: len(self._pages_with[phrase])):
            rows += len(self._pages_with[phrase])
            room = most_rows if len(chosen) < _FEW_PHRASES else most_if_long
            if chosen and (rows > room or len(chosen) == _MOST_PHRASES):
                break
            chosen.append(phrase)
        return chosen

    def _page_scores(self, phrases: list[str], pages: Collection[int]) -> Scores:
        if len(pages) > _MOST_FILTERED:
            every = self._connection.execute(
                f"SELECT rowid, {_PAGE_SCORE} FROM page_stems(?)", (_any_of(phrases),)
            )
            return {page: score for page, score in every if page in pages}
        # The plus keeps SQLite from running the whole match again for each page.
        return dict(
            self._connection.execute(
                f"SELECT rowid, {_PAGE_SCORE} FROM page_stems(?) "
                "WHERE +rowid IN (SELECT value FROM json_each(?))",
                (_any_of(phrases), json.dumps(list(pages))),
            )
        )

    def _section_scores(self, phrases: list[str], pages: Collection[int]) -> dict[int, Scores]:
        """By page, and then by position in the page."""
        scores: dict[int, Scores] = defaultdict(dict)
        for section, score in self._connection.execute(
            f"SELECT rowid, {_SECTION_SCORE} FROM section_stems(?) "
            f"WHERE rowid >> {SECTION_BITS} IN (SELECT value FROM json_each(?))",
            (_any_of(phrases), json.dumps(list(pages))),
        ):
            page, position = divmod(section, 1 << SECTION_BITS)
            scores[page][position] = score
        return scores

    def _in_order(self, pages: set[int], scores: Scores, containing: set[int]) -> list[int]:
        query = self._query
        top = max(scores.values(), default=1)
        relevance = {page: scores.get(page, 0) / top for page in pages}
        weight = weight_of_meaning(query, self._coverage(scores), found_as_typed=bool(containing))
        for page in pages.intersection(self._nearness):
            relevance[page] += weight * self._nearness[page]
        for page in containing & pages:
            relevance[page] += self._literal_share(len(containing))
        for text in query.verbatim:
            for page in self._holding(pages, text):
                relevance[page] += _VERBATIM_SHARE / len(query.verbatim)
        paths = {}
        for page, path, title in self._connection.execute(
            "SELECT id, path, title FROM pages WHERE id IN (SELECT value FROM json_each(?))",
            (json.dumps(list(pages)),),
        ):
            paths[page] = path
            # BM25 gives no weight to a word that most pages have, even to the page that is named for it.
            if query.literal in (title := fold(title)):
                relevance[page] += _TITLE_SHARE * (1 + len(query.literal) / len(title))
        return sorted(pages, key=lambda page: (-relevance[page], page not in containing, paths[page]))

    def _coverage(self, scores: Scores) -> float:
        """The share of the query's phrases that the best page has. It matters only beside meaning."""
        if not self._nearness:
            return 1
        best = max(scores, key=scores.__getitem__, default=None)
        return sum(best in pages for pages in self._pages_with.values()) / (len(self._likely) or 1)

    def _literal_share(self, containing: int) -> float:
        literal = self._query.literal
        if literal.isalpha() and len(self._query.terms) == 1:
            return _WORD_SHARE
        if self._query.verbatim == (literal,):
            return _IDENTIFIER_SHARE
        # The fewer pages hold a phrase, the surer it is that they are the ones meant.
        return max(_PHRASE_SHARE, 1 / containing)

    def _match(self, page_id: int, scores: Scores, *, candidate: bool) -> Match:
        page = tables.load(self._connection, page_id)
        query = self._query

        def holding_query(positions: Iterable[int]) -> set[int]:
            return {at for at in positions if candidate and query.is_in(one_line(page.sections[at].text))}

        # The best section nearly always holds a long query, which spares folding the others.
        is_long = len(query.terms) > _FEW_PHRASES
        positions = range(len(page.sections))
        as_typed = holding_query(heapq.nlargest(1, scores, key=scores.__getitem__) if is_long else ())
        as_typed = as_typed or holding_query(positions)
        relevance = {position: (position in as_typed, scores.get(position, 0)) for position in positions}
        best = heapq.nlargest(_SECTIONS_RETURNED, relevance, key=relevance.__getitem__)
        shown = [position for position in best if any(relevance[position])] or best
        return Match(page.path, [page.sections[position] for position in shown])


def _any_of(phrases: list[str]) -> str:
    return " OR ".join(phrases) or '""'


def _added(scores: Scores, more: Scores, pages: set[int]) -> Scores:
    return scores | {page: scores.get(page, 0) + more[page] for page in pages.intersection(more)}


def near_spellings(connection: Connection, query: Query, paths: Container[str] | None) -> list[str]:
    asked = dict.fromkeys(word for term in query.terms for word in term if len(word) in _LENGTHS)
    found = (near for word in list(asked)[:_MOST_WORDS] for near in _near(connection, word, paths))
    return list(dict.fromkeys(found))[:_MOST_SPELLINGS]


def _near(connection: Connection, word: str, paths: Container[str] | None) -> list[str]:
    def is_shown(term: str) -> bool:
        containing = "SELECT path FROM spellings(?) JOIN pages ON pages.id = spellings.rowid"
        return paths is None or any(
            path in paths for (path,) in connection.execute(containing, (quoted(term),))
        )

    # A typo seldom spoils both of the first two letters.
    known = {
        term
        for letter in set(word[:2])
        for (term,) in connection.execute(
            "SELECT term FROM spelling_list WHERE term >= ? AND term < ? AND abs(length(term) - ?) <= 2",
            (letter, chr(ord(letter) + 1), len(word)),
        )
    }
    if not known or (word in known and is_shown(word)):
        return []
    return list(islice(filter(is_shown, get_close_matches(word, known, len(known), _LIKENESS)), 3))
