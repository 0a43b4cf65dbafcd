"""Ranks tables by the words that they share with a search or a question."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from regleta_sql.domain.names import full_name
from regleta_sql.domain.schema import Table
from regleta_sql.domain.words import words

LONGEST_SEARCH = 10_000

_MOST_WORDS = 100
_IN_NAME, _IN_COLUMN, _IN_COMMENT = 3.0, 1.0, 0.8
_PART_OF_A_WORD = 0.5
_FILLER = (
    "a all an and any are as at be by did do does each for from give has have how in is it list many me much "
    "of on or show that the their there to was we were what when where which who whose with"
)


def rank(tables: Sequence[Table], search: str) -> list[Table]:
    """The tables that match, the best first. A rare word counts for more than a common one."""
    # Column names repeat from table to table.
    split = cache(words)
    wanted = _telling_words(search)
    index = _index(tables, split)
    scores: dict[int, float] = defaultdict(float)
    for word in wanted:
        hits = _hits(word, index)
        for place, weight in hits.items():
            scores[place] += weight * math.log(1 + len(tables) / len(hits))

    def merit(place: int) -> tuple[bool, float]:
        table = tables[place]
        is_named = search.strip().casefold() in (table.name.casefold(), full_name(table).casefold())
        # Of `orders` and `orders_archive`, a search for orders means the first.
        name = split(table.name)
        covered = sum(word in wanted for word in name) / max(len(name), 1)
        return is_named, scores[place] * (1 + covered)

    return [tables[place] for place in sorted(sorted(scores), key=merit, reverse=True)]


def _telling_words(search: str) -> list[str]:
    found, filler = list(dict.fromkeys(words(search))), set(words(_FILLER))
    return ([word for word in found if word not in filler] or found)[:_MOST_WORDS]


def _index(tables: Sequence[Table], split: Callable[[str], list[str]]) -> dict[str, dict[int, float]]:
    """For each word, the tables that have it, each with the weight of its best place there."""
    index: dict[str, dict[int, float]] = defaultdict(dict)
    for place, table in enumerate(tables):
        for weight, texts in (
            (_IN_COMMENT, [table.comment, *(column.comment for column in table.columns)]),
            (_IN_COLUMN, [table.schema, *(column.name for column in table.columns)]),
            (_IN_NAME, [table.name]),
        ):
            for text in filter(None, texts):
                for word in split(text):
                    index[word][place] = weight
    return index


def _hits(word: str, index: dict[str, dict[int, float]]) -> dict[int, float]:
    hits: dict[int, float] = {}
    for known, places in index.items():
        if closeness := 1 if known == word else _PART_OF_A_WORD * _overlap(word, known):
            for place, weight in places.items():
                hits[place] = max(hits.get(place, 0), weight * closeness)
    return hits


def _overlap(word: str, known: str) -> bool:
    """Finds words that were run together (`countrylanguage`) or cut short (`cust`)."""
    if len(word) < 3:
        return False
    return (
        known.startswith(word)
        or (len(word) > 3 and word in known)
        or (len(known) > 3 and word.startswith(known))
    )
