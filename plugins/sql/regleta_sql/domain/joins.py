"""Foreign keys as a graph: what refers to a table, and which tables a question needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regleta_sql.domain.schema import ForeignKey, Table
from regleta_sql.domain.search import rank

MOST_NEEDED = 20

_BEST_MATCHES = 8
_LONGEST_JOIN = 3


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


def needed_tables(tables: Sequence[Table], question: str) -> list[Table]:
    """The best matches, the tables that join them, then their neighbours. A small schema is given whole."""
    places = {(table.schema, table.name): place for place, table in enumerate(tables)}
    neighbours: list[list[int]] = [[] for _ in tables]
    for place, table in enumerate(tables):
        for key in table.foreign_keys:
            if (target := places.get((key.target_schema, key.target))) is not None:
                neighbours[place].append(target)
                neighbours[target].append(place)

    matches = [places[table.schema, table.name] for table in rank(tables, question)]
    best = matches[:_BEST_MATCHES]
    chosen: list[int] = []
    for place in best:
        chosen += [place, *_between(place, set(chosen), neighbours)]
    # A question often names a value, such as a city, and not the table that holds it.
    chosen += [other for place in best for other in neighbours[place]]
    chosen += matches
    if len(tables) <= MOST_NEEDED:
        chosen += range(len(tables))
    return [tables[place] for place in list(dict.fromkeys(chosen))[:MOST_NEEDED]]


def _between(start: int, goals: set[int], neighbours: list[list[int]]) -> Iterator[int]:
    """The tables on a shortest way from `start` to any of `goals`."""
    came_from, frontier = {start: start}, [start]
    for _ in range(_LONGEST_JOIN):
        reached = {
            other: place for place in frontier for other in neighbours[place] if other not in came_from
        }
        came_from |= reached
        frontier = list(reached)
        if arrivals := [place for place in frontier if place in goals]:
            step = arrivals[0]
            while (step := came_from[step]) != start:
                yield step
            return
