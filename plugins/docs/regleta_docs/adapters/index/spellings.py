"""Words of the collection that a misspelt one may have meant."""

from difflib import get_close_matches
from sqlite3 import Connection

from regleta_docs.domain.queries import Query

_MOST_WORDS = 5
_MOST_SPELLINGS = 5
_LENGTHS = range(3, 41)
_LIKENESS = 0.75


def near_spellings(connection: Connection, query: Query) -> list[str]:
    asked = dict.fromkeys(word for term in query.terms for word in term if len(word) in _LENGTHS)
    found = (near for word in list(asked)[:_MOST_WORDS] for near in _near(connection, word))
    return list(dict.fromkeys(found))[:_MOST_SPELLINGS]


def _near(connection: Connection, word: str) -> list[str]:
    # A slip seldom spoils both of the first two letters.
    known = {
        term
        for letter in set(word[:2])
        for (term,) in connection.execute(
            "SELECT term FROM spelling_list WHERE term >= ? AND term < ? AND abs(length(term) - ?) <= 2",
            (letter, chr(ord(letter) + 1), len(word)),
        )
    }
    return [] if word in known else get_close_matches(word, known, 3, _LIKENESS)
