"""What a search asks for and gets. Pages and queries are split into words by the same functions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import regex

from regleta.text import fold, is_unspaced, words
from regleta_docs.domain.pages import Section, one_line, page_path
from regleta_docs.domain.words import (
    LANGUAGES,
    grams,
    is_syllable,
    likely_languages,
    lone_stop_words,
    loose_syllables,
    stop_words,
    telling_grams,
)

SHORTEST_QUERY = 1
"""In Chinese, Japanese or Korean, where one character may be a word."""
_MOST_VERBATIM = 16
_MOST_WORDS_BESIDE_A_PHRASE = 3
_QUOTES = "\"'`“”‘’«»「」"
_PUNCTUATION = ".,;:!?¿¡()" + _QUOTES
# After a letter or digit it opens nothing: it is in a Hebrew abbreviation, means inches, or closes »this«.
_PHRASE = regex.compile(r'(?<![\p{Hebrew}\p{Latin}\d])["“«「]([^"“”«»「」]+)["”»」]')
# Other punctuation, such as Tibetan's, parts words as a space does.
_PIECE = regex.compile(r"[^\s[\p{Po}--\p{ASCII}]]+", regex.VERSION1)
# Not the "s" of "Kim's", or the "for" of "wait_for".
_BARE_WORD = regex.compile(r"(?<!\w['./-]?)\w++(?![./-]\w)")
_IDENTIFIER = re.compile(r"--?[a-z][\w-]*|[@$]\w+|\w+(?:(?:[._/]|::|->)\w+)+|\w+-\d\w*|\w+\+\+", re.ASCII)

Term = tuple[str, ...]
"""Folded words that must come in a row. Most terms are one word."""


class SearchError(ValueError):
    """The search cannot be run as it was asked."""


@dataclass(frozen=True)
class Query:
    text: str
    literal: str
    """The whole query, folded. Text that holds it matches, even inside a word."""
    terms: tuple[Term, ...]
    """Text that has any of them matches."""
    parts: tuple[str, ...]
    """Its words, signs and quotations, folded. Each matches inside a word, as it would by itself."""
    doubtful: tuple[str, ...]
    """Stop words that may be meant as names or nouns. Each matches, weakly, unless most pages have it."""
    languages: tuple[str, ...]
    """Whose stems the terms are scored by."""
    verbatim: tuple[str, ...]
    """The query's identifiers and quoted phrases, folded. Text that holds them ranks higher."""
    required: tuple[str, ...]
    """The quoted phrases that a page must hold."""
    case_sensitive: bool
    folder: str
    """What a page's path must start with: empty, or ending in a slash."""

    @classmethod
    def parse(cls, text: str, *, case_sensitive: bool = False, folder: str = "") -> Self:
        text = one_line(text)
        folded = fold(text)
        if (len(text) < 2 and not is_syllable(text)) or not folded.strip():
            raise SearchError("The query needs at least 2 characters, spaces aside.")
        literal = folded.strip(_QUOTES + " ") or folded
        found = words(literal)
        likely = likely_languages(found)
        pieces = _PIECE.findall(literal)
        # In capitals among other words, "IT" and "WHO" are names.
        names_like_grammar = {fold(word) for word in words(text) if len(word) > 1 and word.isupper()}
        stop = stop_words(found) - (set() if text.isupper() else names_like_grammar)
        capitalized = {fold(word) for word in words(text)[1:] if word.istitle() and word != "I"}
        doubtful = lone_stop_words(stop) | (stop & capitalized)
        phrases = [phrase.strip() for phrase in _PHRASE.findall(folded) if phrase.strip()][:_MOST_VERBATIM]
        # Among a few keywords, quotes are a demand. In a question they may be anything, such as pasted code.
        beside = sum(len(word) if is_unspaced(word) else 1 for word in words(_PHRASE.sub(" ", folded)))
        names = page_path(folder).replace("\\", "/").split("/")
        return cls(
            text=text,
            literal=literal,
            terms=_terms(pieces, stop),
            parts=tuple(dict.fromkeys([*phrases, *_parts(pieces, stop)] if found else [])),
            doubtful=tuple(sorted(doubtful.intersection(_BARE_WORD.findall(literal)))),
            languages=tuple(language for language in LANGUAGES if language in likely) or LANGUAGES,
            verbatim=tuple(dict.fromkeys(phrases + _IDENTIFIER.findall(folded)))[:_MOST_VERBATIM],
            required=tuple(phrases) if beside <= _MOST_WORDS_BESIDE_A_PHRASE else (),
            case_sensitive=case_sensitive,
            folder="".join(f"{name}/" for name in names if name not in ("", ".")),
        )

    def is_in(self, line: str) -> bool:
        """Whether a text with single spaces holds the whole query."""
        return self.text in line if self.case_sensitive else self.literal in fold(line)

    @property
    def words(self) -> set[str]:
        return {word for term in self.terms for word in term}


@dataclass(frozen=True)
class Match:
    path: str
    sections: Sequence[Section]
    """The page's matching sections, best first."""


@dataclass(frozen=True)
class Ranking:
    best: Sequence[Match]
    total: int


def _terms(pieces: Sequence[str], stop: set[str]) -> tuple[Term, ...]:
    terms = dict.fromkeys(term for piece in pieces for term in _piece_terms(piece, alone=len(pieces) == 1))
    return tuple([term for term in terms if len(term) > 1 or term[0] not in stop] or terms)


def _parts(pieces: Sequence[str], stop: set[str]) -> Iterator[str]:
    for piece in pieces:
        found = words(piece)
        telling = [word for word in found if len(word) > 1 and word not in stop and not is_unspaced(word)]
        if any(map(is_unspaced, found)):
            yield from telling
            yield from loose_syllables(piece) if found == [piece] else ()
        elif len(pieces) > 1 or len(found) == 1:
            yield from telling
            # Such as "=>" or "-v".
            signs = piece.strip(_PUNCTUATION) if found else piece
            if not telling and len(signs) > 1 and signs not in found:
                yield signs


def _piece_terms(piece: str, *, alone: bool) -> list[Term]:
    found = words(piece)
    if any(map(is_unspaced, found)):
        split = telling_grams if found == [piece] else grams
        return [(part,) for word in found for part in (split(word) if is_unspaced(word) else [word])]
    # "-v" is not asking for every lone "v".
    if not found or (alone and len(piece) > 1 and sum(map(len, found)) == 1):
        return []
    # By itself, "snake_case" is not asking for snakes. In a sentence, "client/server" is about both.
    return [tuple(found)] if alone else [tuple(found), *((word,) for word in found)]
