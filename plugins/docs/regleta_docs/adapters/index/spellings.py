"""Words of the collection that a misspelt one may have meant."""

from collections.abc import Container
from difflib import get_close_matches
from itertools import islice
from sqlite3 import Connection

from regleta_docs.adapters.index.tokens import quoted
from regleta_docs.domain.queries import Query

_MOST_WORDS = 5
_MOST_SPELLINGS = 5
_LENGTHS = range(3, 41)
_LIKENESS = 0.75


def near_spellings(connection: Connection, query: Query, paths: Container[str] | None) -> list[str]:
    asked = dict.fromkeys(word for term in query.terms for word in term if len(word) in _LENGTHS)
    found = (near for word in list(asked)[:_MOST_WORDS] for near in _near(connection, word, paths))
    return list(dict.fromkeys(found))[:_MOST_SPELLINGS]


def _near(connection: Connection, word: str, paths: Container[str] | None) -> list[str]:
    def is_shown(term: str) -> bool:
        holders = "SELECT path FROM spellings(?) JOIN pages ON pages.id = spellings.rowid"
        return paths is None or any(path in paths for (path,) in connection.execute(holders, (quoted(term),)))

    # A slip seldom spoils both of the first two letters.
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
