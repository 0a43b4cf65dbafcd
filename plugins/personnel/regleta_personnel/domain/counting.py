"""Headcount, statistics and turnover: arithmetic on the records of any staff, wherever it is kept."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from operator import attrgetter
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

from regleta_personnel.domain.employee import Employee, Status
from regleta_personnel.domain.search import Filters, department_key
from regleta_personnel.domain.timeline import Record, Unit

GroupField = Literal[
    "department", "title", "location", "manager_id", "hire_year", "salary", "birth_year", "extra"
]
Measure = Literal["salary", "tenure", "age", "reports"]

DAYS_IN_A_YEAR = 365.25

_TEXT_FILTERS = ("department", "title", "location", "manager_id")
_SPELT_FREELY = ("department", "title", "location", "extra")


class Pay(NamedTuple):
    """As a group's value. The same amount in another unit is another group."""

    salary: float
    unit: Unit


Value = str | int | Pay | None


def matching(records: Sequence[Record], filters: Filters, ids: Collection[str] | None) -> Sequence[Record]:
    """`ids` are those of the people who match `filters.query`, as a record has no words to search."""
    if ids is not None:
        records = [record for record in records if record.id in ids]
    for name in _TEXT_FILTERS:
        if getattr(filters, name) is not None:
            records = _with_text(records, filters, name)
    if filters.hired_from or filters.hired_to:
        first, last = filters.hired_from or date.min, filters.hired_to or date.max
        records = [record for record in records if record.hired_on and first <= record.hired_on <= last]
    if filters.left_from or filters.left_to:
        first, last = filters.left_from or date.min, filters.left_to or date.max
        records = [record for record in records if record.left_on and first <= record.left_on <= last]
    if month := filters.hired_month:
        records = [record for record in records if record.hired_on and record.hired_on.month == month]
    return records


def _with_text(records: Sequence[Record], filters: Filters, name: str) -> list[Record]:
    """By the search's own rule, which is asked once about each text that people share."""
    alone = replace(Filters(today=filters.today), **{name: getattr(filters, name)})
    passes = cache(lambda text: alone.matches(Employee("", **{name: text})))
    text_of = attrgetter(name)
    return [record for record in records if passes(text_of(record))]


def on_day(records: Iterable[Record], day: date, status: Status | None = "active") -> list[Record]:
    """One record for each person who had that status then."""
    if status == "active":
        return [each for each in records if each.start <= day <= each.end and each.since <= day <= each.until]
    held = [each for each in records if each.since <= day <= each.until]
    return held if status is None else [each for each in held if not each.start <= day <= each.end]


def group_counts(records: Sequence[Record], by: GroupField) -> list[tuple[Value, int]]:
    """The largest group first."""
    counts = Counter(_values(records, by))
    names = _names(counts, by)
    return sorted(_merged(counts, names).items(), key=lambda group: (-group[1], str(group[0])))


def _values(records: Sequence[Record], by: GroupField) -> Iterable[Value]:
    match by:
        case "hire_year":
            return [each.hired_on.year if each.hired_on else None for each in records]
        case "birth_year":
            return [each.birth_date.year if each.birth_date else None for each in records]
        case "salary":
            return [None if each.salary is None else Pay(each.salary, each.unit) for each in records]
    return map(attrgetter(by), records)


def _names(counts: Mapping[Value, int], by: GroupField | None) -> dict[Value, Value]:
    """Spellings that differ in case or accents are one group, named by the commonest."""
    if by not in _SPELT_FREELY:
        return {value: value for value in counts}
    commonest: dict[str, str] = {}
    texts = sorted((value for value in counts if isinstance(value, str)), key=lambda t: (-counts[t], t))
    return {None: None, **{text: commonest.setdefault(department_key(text), text) for text in texts}}


def _merged(counts: Mapping[Value, int], names: Mapping[Value, Value]) -> Counter[Value]:
    merged: Counter[Value] = Counter()
    for value, people in counts.items():
        merged[names[value]] += people
    return merged


class Summary(NamedTuple):
    people: int
    mean: float
    median: float
    min: float
    max: float

    @classmethod
    def of(cls, numbers: Iterable[float]) -> "Summary":
        ordered = sorted(numbers)
        return cls(len(ordered), fmean(ordered), median(ordered), ordered[0], ordered[-1])


@dataclass(frozen=True)
class Statistics:
    measured: int
    overall: Summary | None
    """None if nobody was measured, or if they were in different units."""
    units: Collection[Unit | None]
    groups: Sequence[tuple[Value, Unit | None, Summary]]
    """The largest first. No group mixes units."""

    @classmethod
    def of(
        cls, people: Sequence[Record], numbers: Iterable[float | None], by: GroupField | None, *, paid: bool
    ) -> "Statistics":
        """There is a number, or None, for each person. If they are `paid`, each is in that person's unit."""
        nothing = [None] * len(people)
        values = _values(people, by) if by else nothing
        units = map(attrgetter("unit"), people) if paid else nothing
        spelt: dict[Unit | None, dict[Value, list[float]]] = defaultdict(lambda: defaultdict(list))
        for unit, value, number in zip(units, values, numbers, strict=True):
            if number is not None:
                spelt[unit][value].append(number)
        spellings: Counter[Value] = Counter()
        for in_unit in spelt.values():
            spellings.update({value: len(found) for value, found in in_unit.items()})
        names = _names(spellings, by)
        named: dict[tuple[Value, Unit | None], list[float]] = defaultdict(list)
        for unit, in_unit in spelt.items():
            for value, found in in_unit.items():
                # Sorted once here, the runs cost little to merge for the group and for the whole.
                named[names[value], unit] += sorted(found)
        groups = [(*key, Summary.of(found)) for key, found in named.items()]
        groups.sort(key=lambda group: (-group[2].people, str(group[0]), str(group[1])))
        overall = None
        if len(spelt) == 1:
            overall = Summary.of(each for found in named.values() for each in found) if by else groups[0][2]
        return cls(spellings.total(), overall, set(spelt), groups if by or len(spelt) > 1 else [])


def measured(
    people: Sequence[Record], measure: Measure, staff: Sequence[Record], today: date
) -> Iterable[float | None]:
    """Each person's number, if it is known. Their reports are found in `staff`, whatever the filters."""
    match measure:
        case "salary":
            return [each.salary for each in people]
        case "age":
            return map(_ages(today), [each.birth_date for each in people])
        case "tenure":
            return [_tenure(each, today) for each in people]
    reports = Counter([each.manager_id for each in on_day(staff, today) if each.manager_id != each.id])
    return [reports.get(each.id) for each in people]


def _ages(today: date) -> Callable[[date | None], int | None]:
    @cache
    def age(born: date | None) -> int | None:
        if born is None or born > today:
            return None
        return today.year - born.year - ((today.month, today.day) < (born.month, born.day))

    return age


def _tenure(person: Record, today: date) -> float | None:
    last = today if person.end >= today else person.left_on
    if person.hired_on is None or last is None or last < person.hired_on:
        return None
    return (last - person.hired_on).days / DAYS_IN_A_YEAR


class Flow(NamedTuple):
    hired: int
    left: int
    at_start: int
    at_end: int

    @property
    def average_headcount(self) -> float:
        return (self.at_start + self.at_end) / 2

    @property
    def rate(self) -> float | None:
        return self.left / self.average_headcount if self.average_headcount else None


class Turnover(NamedTuple):
    """Each hire and each leaving with the record of its own day, and the staff at both ends."""

    hired: Sequence[Record]
    left: Sequence[Record]
    at_start: Sequence[Record]
    at_end: Sequence[Record]

    @classmethod
    def of(cls, records: Sequence[Record], start: date, end: date) -> "Turnover":
        hired = [
            each
            for each in records
            if start <= each.start <= end and each.since <= each.start <= each.until and each.start > date.min
        ]
        left = [
            each
            for each in records
            if each.left_on and start <= each.left_on <= end and each.since <= each.left_on <= each.until
        ]
        return cls(hired, left, on_day(records, start), on_day(records, end))

    def overall(self) -> Flow:
        return Flow(*map(len, self))

    def groups(self, by: GroupField) -> list[tuple[Value, Flow]]:
        """Those that most people left first."""
        counts: list[Counter[Any]] = [Counter(_values(records, by)) for records in self]
        names = _names(sum(counts, Counter()), by)
        merged = [_merged(each, names) for each in counts]
        flows = [(name, Flow(*(each[name] for each in merged))) for name in set().union(*merged)]
        return sorted(flows, key=lambda group: (-group[1].left, -group[1].at_end, str(group[0])))
