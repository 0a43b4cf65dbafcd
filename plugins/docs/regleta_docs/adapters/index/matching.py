"""Finds the pages that hold a text, even inside a word, and the words of the pages that are like another.

For text as it was typed, trigrams give the candidates and a scan decides.
"""

import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection

import regex
import Stemmer  # type: ignore[import-not-found]

from regleta.text import words
from regleta_docs.adapters.index.tables import quoted
from regleta_docs.domain.words import shared_start

_MOST_TRIGRAMS = 24
_LAST = "\U0010ffff"

# Stemming every page in these too would multiply the index, so only a query's unknown words are.
_MORE_LANGUAGES = ("german", "turkish", "french", "portuguese", "italian", "dutch")
_LATIN = regex.compile(r"\p{Latin}+")
_SHORTEST_STEM = 4
# These join endings to their words, and have no stemmer, or one that misses many.
_SUFFIXING = regex.compile(
    r"[\p{Bengali}\p{Tamil}\p{Telugu}\p{Kannada}\p{Malayalam}\p{Gujarati}\p{Gurmukhi}\p{Oriya}\p{Sinhala}"
    r"\p{Georgian}]{4}"
)
_MOST_FORMS = 20
_COMMON = 500
_PHRASES_KEPT = 200


class PhrasePages:
    """The pages that have each phrase. Common ones are slow to list and often asked, so they are kept."""

    def __init__(self) -> None:
        self._version: object = None
        self._common: dict[str, Sequence[int]] = {}

    def follow(self, connection: Connection) -> None:
        """Call it in each transaction, to forget what any process may have changed since the last."""
        version = connection, connection.execute("PRAGMA data_version").fetchone(), connection.total_changes
        if version != self._version:
            self._version, self._common = version, {}

    def of(self, connection: Connection, phrase: str) -> Sequence[int]:
        pages = self._common.pop(phrase, None)
        if pages is None:
            listing = connection.execute("SELECT json_group_array(rowid) FROM page_stems(?)", (phrase,))
            pages = array("q", json.loads(listing.fetchone()[0]))
        if len(pages) >= _COMMON:
            self._common[phrase] = pages
            if len(self._common) > _PHRASES_KEPT:
                del self._common[next(iter(self._common))]
        return pages


def ids(connection: Connection, sql: str, *parameters: str) -> set[int]:
    # One JSON array crosses into Python several times faster than its rows would.
    return set(json.loads(connection.execute(sql, parameters).fetchone()[0]))


def candidates(connection: Connection, folded: str) -> set[int]:
    """Every page that holds `folded`, and some that only hold its pieces."""
    if len(folded) < 3:
        trigrams = _starting_with(connection, "trigram_list", folded)
        return {page for trigram in trigrams for page in _with_trigrams(connection, [trigram])}
    starts = range(0, len(folded) - 2, 1 + len(folded) // _MOST_TRIGRAMS)
    return _with_trigrams(connection, {folded[at : at + 3] for at in starts})


def surely_holding(connection: Connection, folded: str) -> set[int]:
    """Pages that need no scan for `folded`: those with a word that starts with it."""
    if len(folded) < 3 or not (folded.isascii() and folded.isalnum()):
        return set()
    return ids(connection, "SELECT json_group_array(rowid) FROM spellings(?)", f"{quoted(folded)}*")


def holding(
    connection: Connection, pages: Iterable[int], text: str, *, as_typed: bool = False
) -> Iterator[int]:
    """Those of `pages` that hold `text`, which is folded unless `as_typed`."""
    rows = connection.execute(
        f"SELECT id, CAST({'plain' if as_typed else 'folded'} AS BLOB) FROM texts "
        "WHERE id IN (SELECT value FROM json_each(?))",
        (json.dumps(list(pages)),),
    )
    # Python searches bytes faster than SQLite's instr.
    wanted = text.encode()
    return (page for page, content in rows if wanted in content)


def with_other_forms(connection: Connection, word: str) -> set[int]:
    """The pages that have `word` with another ending, in a language that the index does not stem."""
    forms: set[str] = set()
    if _LATIN.fullmatch(word):
        for language in _MORE_LANGUAGES:
            stem_of = Stemmer.Stemmer(language, 0).stemWord
            if len(stem := stem_of(word)) >= _SHORTEST_STEM:
                known = _starting_with(connection, "spelling_list", stem)
                forms.update(form for form in known if stem in (words(form)[0], stem_of(words(form)[0])))
    elif start := _SUFFIXING.match(word):
        for form in _starting_with(connection, "spelling_list", start[0][:-1]):
            bare = words(form)[0]
            if word.startswith(bare) or 2 * shared_start(word, bare) > max(len(word), len(bare)):
                forms.add(form)
    expression = " OR ".join(map(quoted, sorted(forms, key=len)[:_MOST_FORMS])) or '""'
    return ids(connection, "SELECT json_group_array(rowid) FROM spellings(?)", expression)


def _starting_with(connection: Connection, vocabulary: str, start: str) -> list[str]:
    sql = f"SELECT term FROM {vocabulary} WHERE term >= ? AND term <= ?"
    return [term for (term,) in connection.execute(sql, (start, start + _LAST * 2))]


def _with_trigrams(connection: Connection, trigrams: Iterable[str]) -> set[int]:
    expression = " AND ".join(map(quoted, trigrams))
    return ids(connection, "SELECT json_group_array(rowid) FROM trigrams(?)", expression)
