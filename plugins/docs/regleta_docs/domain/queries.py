"""What a search asks for."""

import re
from dataclasses import dataclass
from typing import Self

from regleta_docs.domain.languages import STOP_WORDS, likely_languages
from regleta_docs.domain.pages import page_path
from regleta_docs.domain.text import fold, grams, is_unspaced, one_line, words

SHORTEST_QUERY = 2
MOST_TERMS = 400
_MOST_VERBATIM = 16
_MOST_WORDS_BESIDE_A_PHRASE = 3
_LONGEST_UNSPACED_WORD = 4
_QUOTES = "\"'`“”‘’«»「」"
_PHRASE = re.compile(r'["“«「]([^"“”«»「」]+)["”»」]')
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
    languages: tuple[str, ...]
    """Whose stems the terms are compared by."""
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
        if len(text) < SHORTEST_QUERY or not folded.strip():
            raise SearchError(f"The query needs {SHORTEST_QUERY} characters or more, spaces aside.")
        literal = folded.strip(_QUOTES + " ") or folded
        languages = likely_languages(words(literal))
        phrases = [phrase.strip() for phrase in _PHRASE.findall(folded) if phrase.strip()][:_MOST_VERBATIM]
        # Among a few keywords, quotes are a demand. In a question they may be anything, such as pasted code.
        beside = sum(len(word) if is_unspaced(word) else 1 for word in words(_PHRASE.sub(" ", folded)))
        names = page_path(folder).replace("\\", "/").split("/")
        return cls(
            text=text,
            literal=literal,
            terms=_terms(literal, languages),
            languages=languages,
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


def _terms(literal: str, languages: tuple[str, ...]) -> tuple[Term, ...]:
    pieces = literal.split()
    terms = dict.fromkeys(term for piece in pieces for term in _piece_terms(piece, alone=len(pieces) == 1))
    stop_terms = {(word,) for language in languages for word in STOP_WORDS[language]}
    return tuple([term for term in terms if term not in stop_terms] or terms)[:MOST_TERMS]


def _piece_terms(piece: str, *, alone: bool) -> list[Term]:
    found = words(piece)
    if any(map(is_unspaced, found)):
        # A short run by itself is a word or two, whose single characters would match almost any page.
        if found == [piece] and 1 < len(piece) <= _LONGEST_UNSPACED_WORD:
            return [(gram,) for gram in grams(piece) if len(gram) == 2]
        return [(part,) for word in found for part in (grams(word) if is_unspaced(word) else [word])]
    # "-v" is not asking for every lone "v".
    if not found or (alone and len(piece) > 1 and sum(map(len, found)) == 1):
        return []
    # By itself, "snake_case" is not asking for snakes. In a sentence, "client/server" is about both.
    return [tuple(found)] if alone else [tuple(found), *((word,) for word in found)]
