"""Finds the tables that a search or a question needs, by words and meaning, then by foreign keys."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from regleta.ranking import Ranking, fuse
from regleta.text import fold, is_unspaced, unaccented
from regleta.text import words as runs_in
from regleta_sql.domain.names import full_name
from regleta_sql.domain.schema import ForeignKey, Table

_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_DIGITS_OR_LETTERS = re.compile(r"\d+|[^\d+#]+")
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman"}
# Singular and plural only have to meet, so the stem need not be a word: `movie` and `movies` give `movi`.
_ENDING = re.compile(r"(?<=...)(?:(?<=us)es|es|e|(?<!s)(?<!u)s)$")

LONGEST_SEARCH = 10_000

_MOST_WORDS = 100
_IN_NAME, _IN_COLUMN, _IN_COMMENT = 3.0, 1.0, 0.8
_PART_OF_A_WORD = 0.5
_STOP_WORDS = (
    "a all an and any are as at be by did do does each for from give has have how in is it list many me much "
    "of on or show that the their there to was we were what when where which who whose with"
)

DEPTH = 50
"""How many tables a ranking by meaning puts forward."""

_EMBEDDED_CHARACTERS = 400
# A question tends to use the very names of tables and columns, so words count for more.
_WEIGHT_OF_MEANING = 0.5
_FUSION_K = 5

MOST_NEEDED = 20

_BEST_MATCHES = 8
_LONGEST_JOIN = 3


def words(text: str) -> list[str]:
    """Comparable words: `OrderItems`, `order_items` and "order item" give the same."""
    runs = runs_in(fold(_CASE_CHANGE.sub(" ", unaccented(text))))
    return [_stem(word) for run in runs for word in _split(run)]


def _split(run: str) -> list[str]:
    """Where a script marks no word's end, each two characters count as one."""
    if is_unspaced(run):
        return [run[start : start + 2] for start in range(len(run) - 1)] or [run]
    return _DIGITS_OR_LETTERS.findall(run)


def _stem(word: str) -> str:
    stem = _ENDING.sub("", _IRREGULAR.get(word, word))
    return f"{stem[:-1]}i" if len(stem) > 3 and stem.endswith("y") else stem


def passage(table: Table) -> str:
    """What stands for a table in a search by meaning."""
    parts = (table.comment, *(column.name for column in table.columns))
    text = f"{full_name(table)}: {', '.join(filter(None, parts))}"[:_EMBEDDED_CHARACTERS]
    return _CASE_CHANGE.sub(" ", text).replace("_", " ")


def rank(tables: Sequence[Table], search: str, meaning: Ranking[str] | None = None) -> list[Table]:
    """The tables that match, the best first. The keys of `meaning` are their full names."""
    by_words = _rank_by_words(tables, search)
    if not (meaning and meaning.keys):
        return by_words
    known = {full_name(table): table for table in tables}
    matches = dict.fromkeys(map(full_name, by_words))
    # Some table is the nearest even to nonsense, so one that shares no word has to be surely near.
    near = [
        name
        for name, similarity in zip(meaning.keys, meaning.scores, strict=True)
        if name in matches or (name in known and similarity * meaning.weight >= meaning.floor)
    ]
    if len(search.split()) == 1 or (by_words and _is_named(by_words[0], search)):
        return [known[name] for name in matches | dict.fromkeys(near)]  # A name goes by its spelling.
    fused = fuse((matches, 1), (near, _WEIGHT_OF_MEANING * meaning.weight), k=_FUSION_K)
    return [known[name] for name in fused]


def _is_named(table: Table, search: str) -> bool:
    return search.strip().casefold() in (table.name.casefold(), full_name(table).casefold())


def _rank_by_words(tables: Sequence[Table], search: str) -> list[Table]:
    """A rare word counts for more than a common one."""
    # Column names repeat from table to table.
    split = cache(words)
    wanted = _search_terms(search)
    index = _index(tables, split)
    scores: dict[int, float] = defaultdict(float)
    for word in wanted:
        hits = _hits(word, index)
        for position, weight in hits.items():
            scores[position] += weight * math.log(1 + len(tables) / len(hits))

    def relevance(position: int) -> tuple[bool, float]:
        table = tables[position]
        # Of `orders` and `orders_archive`, a search for orders means the first.
        name = split(table.name)
        covered = sum(word in wanted for word in name) / max(len(name), 1)
        return _is_named(table, search), scores[position] * (1 + covered)

    return [tables[position] for position in sorted(sorted(scores), key=relevance, reverse=True)]


def _search_terms(search: str) -> list[str]:
    found, stop_words = list(dict.fromkeys(words(search))), set(words(_STOP_WORDS))
    return ([word for word in found if word not in stop_words] or found)[:_MOST_WORDS]


def _index(tables: Sequence[Table], split: Callable[[str], list[str]]) -> dict[str, dict[int, float]]:
    """For each word, the tables that have it, each with the weight of its best place there."""
    index: dict[str, dict[int, float]] = defaultdict(dict)
    for position, table in enumerate(tables):
        for weight, texts in (
            (_IN_COMMENT, [table.comment, *(column.comment for column in table.columns)]),
            (_IN_COLUMN, [table.schema, *(column.name for column in table.columns)]),
            (_IN_NAME, [table.name]),
        ):
            for text in filter(None, texts):
                for word in split(text):
                    index[word][position] = weight
    return index


def _hits(word: str, index: dict[str, dict[int, float]]) -> dict[int, float]:
    hits: dict[int, float] = {}
    for known, positions in index.items():
        if closeness := 1 if known == word else _PART_OF_A_WORD * _overlap(word, known):
            for position, weight in positions.items():
                hits[position] = max(hits.get(position, 0), weight * closeness)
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


@dataclass(frozen=True)
class Reference:
    source: Table
    key: ForeignKey


def references_to(table: Table, tables: Sequence[Table]) -> list[Reference]:
    return [
        Reference(source, key)
        for source in tables
        for key in source.foreign_keys
        if (key.target_schema, key.target) == (table.schema, table.name)
    ]


def needed_tables(tables: Sequence[Table], question: str, meaning: Ranking[str] | None = None) -> list[Table]:
    """The best matches, the tables that join them, then their neighbours. A small schema is given whole."""
    positions = {(table.schema, table.name): position for position, table in enumerate(tables)}
    neighbours: list[list[int]] = [[] for _ in tables]
    for position, table in enumerate(tables):
        for key in table.foreign_keys:
            if (target := positions.get((key.target_schema, key.target))) is not None:
                neighbours[position].append(target)
                neighbours[target].append(position)

    matches = [positions[table.schema, table.name] for table in rank(tables, question, meaning)]
    best = matches[:_BEST_MATCHES]
    chosen: list[int] = []
    for position in best:
        chosen += [position, *_between(position, set(chosen), neighbours)]
    # A question often names a value, such as a city, and not the table that holds it.
    chosen += [other for position in best for other in neighbours[position]]
    chosen += matches
    if len(tables) <= MOST_NEEDED:
        chosen += range(len(tables))
    return [tables[position] for position in list(dict.fromkeys(chosen))[:MOST_NEEDED]]


def _between(start: int, goals: set[int], neighbours: list[list[int]]) -> Iterator[int]:
    """The tables on a shortest way from `start` to any of `goals`."""
    came_from, frontier = {start: start}, [start]
    for _ in range(_LONGEST_JOIN):
        reached = {
            other: position
            for position in frontier
            for other in neighbours[position]
            if other not in came_from
        }
        came_from |= reached
        frontier = list(reached)
        if arrivals := [position for position in frontier if position in goals]:
            step = arrivals[0]
            while (step := came_from[step]) != start:
                yield step
            return
