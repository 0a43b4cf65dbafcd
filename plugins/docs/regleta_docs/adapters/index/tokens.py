"""Text as the tokens that FTS5 stores, and terms as the expressions that find them."""

import threading
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

from regleta_docs.domain.languages import LANGUAGES
from regleta_docs.domain.queries import Term
from regleta_docs.domain.text import grams, is_unspaced, words

VERSION = f"Snowball {Stemmer.version()}, Unicode {unicodedata.unidata_version}"
_CACHED_PIECES = 30_000
_LONGEST_CACHED = 40


class Tokenizer:
    """Stems each word in every language, so a page's language is never guessed and may be a mixture.

    A stem is marked with its language's initial: "running" is stored as "erun" and "srunning".
    """

    def __init__(self) -> None:
        self._stemmers = {language: Stemmer.Stemmer(language, 0) for language in LANGUAGES}
        # A stemmer works in a buffer of its own.
        self._stemming = threading.Lock()
        self._cached = lru_cache(_CACHED_PIECES)(self._piece)

    def tokens(self, folded: str) -> str:
        """One language after the other, so that neighbouring words stay neighbours."""
        pieces = [self._piece(p) if len(p) > _LONGEST_CACHED else self._cached(p) for p in folded.split()]
        return " ".join(map(" ".join, zip(*pieces, strict=True)))

    def phrases(self, terms: Iterable[Term], languages: Sequence[str]) -> list[str]:
        """The FTS5 phrases that find these terms."""
        found = (
            term[0] if is_unspaced(term[0]) else " ".join(self._stem(word, language) for word in term)
            for term in terms
            for language in languages
        )
        return [quoted(phrase) for phrase in dict.fromkeys(found)]

    def _piece(self, piece: str) -> tuple[str, ...]:
        found = words(piece)
        unspaced = [gram for word in found if is_unspaced(word) for gram in grams(word)]
        spaced = [word for word in found if not is_unspaced(word)]
        stems = [" ".join(self._stem(word, language) for word in spaced) for language in LANGUAGES]
        return *stems, " ".join(unspaced)

    def _stem(self, word: str, language: str) -> str:
        with self._stemming:
            return f"{language[0]}{self._stemmers[language].stemWord(word)}"


def quoted(text: str) -> str:
    """An FTS5 string, inside which nothing is syntax."""
    return '"' + text.replace('"', '""') + '"'
