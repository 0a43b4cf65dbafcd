"""The staff as a whole: who reports to whom, and how many were employed on a day."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from regleta_personnel.domain.employee import Employee

GroupField = Literal["department", "title", "location", "manager_id", "hired_on", "salary", "birth_date"]


Value = str | float | date | None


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


class ExtraColumn(NamedTuple):
    header: str


class Count(NamedTuple):
    by_value: Mapping[Value, int]
    """Those employed, by the stored value of the field. With no field, they are all under None."""
    without_hire_date: int
    """Of those employed."""
    without_leaving_date: int
    """Those who are inactive with no leaving date, and so are counted on no day."""


@dataclass(frozen=True, kw_only=True)
class Headcount:
    on: date
    today: date
    by: GroupField | ExtraColumn | None = None
    hidden: frozenset[str] = frozenset()
    """The ids of people who are in no figure."""

    def of(self, people: Iterable[Employee]) -> Count:
        people = [person for person in people if person.id not in self.hidden]
        employed = [person for person in people if person.employed_on(self.on, self.today)]
        return Count(
            Counter(map(self._value, employed)),
            sum(person.hired_on is None for person in employed),
            sum(person.stated_status == "inactive" and person.left_on is None for person in people),
        )

    def _value(self, person: Employee) -> Value:
        if isinstance(self.by, ExtraColumn):
            return person.extra.get(self.by.header)
        return getattr(person, self.by) if self.by else None
