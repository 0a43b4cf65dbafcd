"""Who reports to whom."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MAX_CHART_PEOPLE = 500


class Line(NamedTuple):
    manager_id: str | None
    active: bool


class Branch(NamedTuple):
    """The chart of one person, with their managers, or of everyone, down to `depth` levels of reports."""

    top: str | None
    depth: int
    with_inactive: bool = False
    hidden: frozenset[str] = frozenset()
    """The ids of people who do not exist to the caller."""


class Chart:
    """A forest. The reports of someone who is left out go under the next manager up who is shown."""

    def __init__(self, lines: Mapping[str, Line], *, with_inactive: bool, always: str | None = None) -> None:
        self._managers = {
            person: line.manager_id for person, line in lines.items() if line.manager_id in lines
        }
        self.cycles = sorted(self._cycles(lines))
        """Each one's members, from the one at whom it is cut, upwards."""
        self._shown = {
            person for person, line in lines.items() if line.active or with_inactive or person == always
        }
        for cycle in self.cycles:
            # Cut above whoever is asked for, so that everyone else in the cycle is under them.
            top = always if always in cycle else cycle[0]
            del self._managers[top]
        self._reports: dict[str | None, list[str]] = defaultdict(list)
        for person in lines:
            if person in self._shown:
                self._reports[self._shown_manager(person)].append(person)

    def reports(self, person: str | None) -> list[str]:
        """Of None, those with nobody above them."""
        return self._reports.get(person, [])

    def managers(self, person: str) -> Iterator[str]:
        """The nearest first."""
        while (manager := self._shown_manager(person)) is not None:
            yield manager
            person = manager

    def _shown_manager(self, person: str) -> str | None:
        skipped = []
        manager = self._managers.get(person)
        while manager is not None and manager not in self._shown:
            skipped.append(manager)
            manager = self._managers.get(manager)
        # Each leaver is passed once, however many people are under them.
        self._managers.update(dict.fromkeys(skipped, manager))
        return manager

    def _cycles(self, lines: Mapping[str, Line]) -> Iterator[list[str]]:
        reached_from: dict[str, str] = {}
        for start in lines:
            path = []
            current: str | None = start
            while current is not None and current not in reached_from:
                reached_from[current] = start
                path.append(current)
                current = self._managers.get(current)
            if current is not None and reached_from[current] == start and path:
                cycle = path[path.index(current) :]
                # The same cut, from whichever side the cycle was reached.
                first = cycle.index(min(cycle))
                yield cycle[first:] + cycle[:first]
