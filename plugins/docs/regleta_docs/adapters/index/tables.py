"""The index's tables, and a page as their tokens and rows."""

import threading
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import PurePosixPath
from sqlite3 import Connection, OperationalError
from typing import NamedTuple

import regex
import Stemmer  # type: ignore[import-not-found]

from regleta.text import fold, is_unspaced, words
from regleta_docs.domain.pages import Page, Section, one_line
from regleta_docs.domain.queries import Term
from regleta_docs.domain.words import LANGUAGES, bare_forms, grams

# Raise it with any change to the tables, or to how a file becomes text or tokens.
_REVISION = 4
# Every alphabet, punctuation and kana.
_FOLDING_PROBE = range(0x80, 0x3100)
SECTION_BITS = 24
"""A section's id is its page's id, followed by this many bits for its position."""
_STEMS = "content='', tokenize=\"ascii tokenchars '+#'\""
_IDS_ONLY = "content='', detail=none, columnsize=0"
_TABLES = {
    "format": "TABLE format(version)",
    "pages": "TABLE pages(id INTEGER PRIMARY KEY, path TEXT UNIQUE, title, stamp)",
    "sections": "TABLE sections(id INTEGER PRIMARY KEY, heading, text, place, level, anchors)",
    "left_out": "TABLE left_out(path TEXT PRIMARY KEY, stamp, reason)",
    "texts": "TABLE texts(id INTEGER PRIMARY KEY, folded, plain)",
    "page_stems": f"VIRTUAL TABLE page_stems USING fts5(title, heading, body, {_STEMS})",
    "section_stems": f"VIRTUAL TABLE section_stems USING fts5(heading, body, {_STEMS})",
    "trigram_list": "VIRTUAL TABLE trigram_list USING fts5vocab(trigrams, row)",
    "trigrams": f"VIRTUAL TABLE trigrams USING fts5(body, {_IDS_ONLY}, tokenize='trigram case_sensitive 1')",
    "spelling_list": "VIRTUAL TABLE spelling_list USING fts5vocab(spellings, row)",
    "spellings": f"VIRTUAL TABLE spellings USING fts5(body, {_IDS_ONLY}, tokenize=ascii)",
}
# These scripts tell a word's language well enough.
_LANGUAGE_OF_SCRIPT = regex.compile(
    r"(?P<russian>\p{Cyrillic})|(?P<greek>\p{Greek})|(?P<hindi>\p{Devanagari})|(?P<tamil>\p{Tamil})"
    r"|(?P<armenian>\p{Armenian})"
)
_CACHED_PIECES = 30_000
_LONGEST_CACHED = 40

_IN_PAGE = f"id >= :page << {SECTION_BITS} AND id < (:page + 1) << {SECTION_BITS}"
_COLUMNS = {
    "page_stems": "title, heading, body",
    "section_stems": "heading, body",
    "trigrams": "body",
    "spellings": "body",
}


class Phrases(NamedTuple):
    """The FTS5 phrases that find a term."""

    likely: list[str]
    unlikely: list[str]
    """In the languages that the query does not seem to be in."""


class Tokenizer:
    """Stems each word in every language, so a page's language is never guessed and may be a mixture.

    A stem is marked with its language's initial: "running" is stored as "erun" and "srunning".
    """

    def __init__(self) -> None:
        self._stemmers = {
            language: Stemmer.Stemmer(language, 0)
            for language in (*LANGUAGES, *_LANGUAGE_OF_SCRIPT.groupindex)
        }
        # A stemmer works in a buffer of its own.
        self._stemming = threading.Lock()
        self._cached = lru_cache(_CACHED_PIECES)(self._piece)

    def tokens(self, text: str) -> str:
        """One language after the other, so that neighbouring words stay neighbours."""
        pieces = [self._piece(p) if len(p) > _LONGEST_CACHED else self._cached(p) for p in text.split()]
        return " ".join(map(" ".join, zip(*pieces, strict=True)))

    def phrases(self, terms: Iterable[Term], languages: Sequence[str]) -> dict[Term, Phrases]:
        others = [language for language in LANGUAGES if language not in languages]
        return {term: Phrases(self._phrases(term, languages), self._phrases(term, others)) for term in terms}

    def _phrases(self, term: Term, languages: Sequence[str]) -> list[str]:
        if len(term) == 1 and (unstemmed := [*term] if is_unspaced(term[0]) else bare_forms(term[0])):
            return list(map(quoted, unstemmed))
        return [quoted(" ".join(self._stem(word, language) for word in term)) for language in languages]

    def _piece(self, piece: str) -> tuple[str, ...]:
        found = words(fold(piece))
        unstemmed = [each for word in found for each in (grams if is_unspaced(word) else bare_forms)(word)]
        spaced = [word for word in found if not is_unspaced(word)]
        stems = [" ".join(self._stem(word, language) for word in spaced) for language in LANGUAGES]
        return *stems, " ".join(unstemmed)

    def _stem(self, word: str, language: str) -> str:
        script = None if word.isascii() else _LANGUAGE_OF_SCRIPT.match(word)
        with self._stemming:
            return f"{language[0]}{self._stemmers[(script and script.lastgroup) or language].stemWord(word)}"


def quoted(text: str) -> str:
    """An FTS5 string, inside which nothing is syntax."""
    return '"' + text.replace('"', '""') + '"'


@cache
def _format() -> str:
    """All that stored tokens depend on. An index of another format is rebuilt."""
    folding = zlib.crc32(fold("".join(map(chr, _FOLDING_PROBE))).encode())
    unicode = f"Unicode {unicodedata.unidata_version}, regex {regex.__version__}"
    return f"{_REVISION}, Snowball {Stemmer.version()}, {unicode}, fold {folding}"


def is_current(connection: Connection) -> bool:
    with suppress(OperationalError):
        return connection.execute("SELECT version FROM format").fetchall() == [(_format(),)]
    return False


def create(connection: Connection) -> None:
    # Another process may have done it while this one waited for the lock.
    if is_current(connection):
        return
    for name, definition in _TABLES.items():
        connection.execute(f"DROP TABLE IF EXISTS {name}")
        connection.execute(f"CREATE {definition}")
    connection.execute("INSERT INTO format VALUES (?)", (_format(),))


def find(connection: Connection, path: str) -> int | None:
    row = connection.execute("SELECT id FROM pages WHERE path = ?", (path,)).fetchone()
    return row[0] if row else None


def load(connection: Connection, page_id: int) -> Page:
    path, title = connection.execute("SELECT path, title FROM pages WHERE id = ?", (page_id,)).fetchone()
    rows = connection.execute(
        f"SELECT heading, text, place, level, anchors FROM sections WHERE {_IN_PAGE} ORDER BY id",
        {"page": page_id},
    )
    return Page(path, title, tuple(Section(*row) for row in rows))


def insert(connection: Connection, tokenizer: Tokenizer, page: Page, stamp: str) -> None:
    page_id = connection.execute(
        "INSERT INTO pages(path, title, stamp) VALUES (?, ?, ?)", (page.path, page.title, stamp)
    ).lastrowid
    assert page_id is not None
    connection.executemany(
        "INSERT INTO sections VALUES (?, ?, ?, ?, ?, ?)",
        (
            (n, each.heading, each.text, each.place, each.level, each.anchors)
            for n, each in enumerate(page.sections, page_id << SECTION_BITS)
        ),
    )
    plain = one_line(page.text)
    folded = fold(plain)
    connection.execute("INSERT INTO texts VALUES (?, ?, ?)", (page_id, folded, plain))
    for table, rows in _searchable(tokenizer, page_id, page, folded).items():
        marks = ", ".join("?" * (_COLUMNS[table].count(",") + 2))
        connection.executemany(f"INSERT INTO {table}(rowid, {_COLUMNS[table]}) VALUES ({marks})", rows)


def delete(connection: Connection, tokenizer: Tokenizer, page_id: int) -> None:
    page = load(connection, page_id)
    # An FTS5 table that keeps no copy of a row must be told its tokens again to forget it.
    for table, rows in _searchable(tokenizer, page_id, page, fold(one_line(page.text))).items():
        marks = ", ".join("?" * (_COLUMNS[table].count(",") + 2))
        connection.executemany(
            f"INSERT INTO {table}({table}, rowid, {_COLUMNS[table]}) VALUES ('delete', {marks})", rows
        )
    connection.execute(f"DELETE FROM sections WHERE {_IN_PAGE}", {"page": page_id})
    connection.execute("DELETE FROM texts WHERE id = ?", (page_id,))
    connection.execute("DELETE FROM pages WHERE id = ?", (page_id,))


def _searchable(
    tokenizer: Tokenizer, page_id: int, page: Page, folded: str
) -> dict[str, list[tuple[int | str, ...]]]:
    names = dict.fromkeys((fold(page.title), fold(PurePosixPath(page.path).stem)))
    title = tokenizer.tokens(" ".join(names))
    headings = [tokenizer.tokens(section.heading) for section in page.sections]
    bodies = [tokenizer.tokens(section.text) for section in page.sections]
    sections = enumerate(zip(headings, bodies, strict=True), page_id << SECTION_BITS)
    return {
        "page_stems": [(page_id, title, " ".join(headings), " ".join(bodies))],
        "section_stems": [(section_id, heading, body) for section_id, (heading, body) in sections],
        # With the padding, every character of the text starts a trigram.
        "trigrams": [(page_id, folded + "  ")],
        "spellings": [(page_id, folded)],
    }
