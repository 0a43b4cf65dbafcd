"""What a search asks for."""

from dataclasses import dataclass
from typing import Self

from regleta_docs.domain.pages import page_path
from regleta_docs.domain.text import fold, one_line, words

SHORTEST_QUERY = 2
_QUOTES = "\"'`“”‘’«»"


class SearchError(ValueError):
    """The search cannot be run as it was asked."""


@dataclass(frozen=True)
class Query:
    text: str
    literal: str
    """The whole query, folded. Text that holds it matches, even inside a word."""
    terms: tuple[tuple[str, ...], ...]
    """The folded words of each piece between spaces. Text matches a term if it has all of them."""
    case_sensitive: bool
    folder: str
    """What a page's path must start with: empty, or ending in a slash."""

    @classmethod
    def parse(cls, text: str, *, case_sensitive: bool = False, folder: str = "") -> Self:
        text = one_line(text)
        if len(text) < SHORTEST_QUERY or not fold(text).strip():
            raise SearchError(f"The query needs {SHORTEST_QUERY} characters or more, spaces aside.")
        literal = fold(text).strip(_QUOTES + " ") or fold(text)
        terms = dict.fromkeys(_term(piece) for piece in literal.split())
        names = page_path(folder).replace("\\", "/").split("/")
        return cls(
            text=text,
            literal=literal,
            terms=tuple(term for term in terms if term),
            case_sensitive=case_sensitive,
            folder="".join(f"{name}/" for name in names if name not in ("", ".")),
        )

    @property
    def words(self) -> set[str]:
        return {word for term in self.terms for word in term}


def _term(piece: str) -> tuple[str, ...]:
    found = words(piece)
    # "C++" and "-v" are not asking for every lone "c" and "v".
    return () if len(piece) > 1 and sum(map(len, found)) == 1 else tuple(found)
