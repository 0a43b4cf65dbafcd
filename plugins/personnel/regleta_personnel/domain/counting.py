"""Headcount, statistics and turnover: arithmetic on the records of any staff, wherever it is kept."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from heapq import nsmallest
from itertools import chain, compress, repeat
from operator import attrgetter, itemgetter
from statistics import fmean, median
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from regleta_personnel.domain.employee import Employee, Status
from regleta_personnel.domain.search import Filters, department_key
from regleta_personnel.domain.timeline import Record, Unit

GroupField = Literal[
    "department", "title", "location", "manager_id", "hire_year", "salary", "birth_year", "extra"
]
Measure = Literal["salary", "tenure", "age", "reports"]

T = TypeVar("T")

DAYS_IN_A_YEAR = 365.25
MAX_GROUPS = 1_000

_TEXT_FILTERS = ("department", "title", "location", "manager_id")
_SPELT_FREELY = ("department", "title", "location", "extra")


Pay = tuple[float, str | None, str | None]
"""A salary with its unit, as the same amount in another unit is another group."""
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


class Groups(NamedTuple, Generic[T]):
    first: Sequence[T] = ()
    """Up to `MAX_GROUPS`."""
    total: int = 0


def group_counts(records: Sequence[Record], by: GroupField) -> Mapping[Value, int]:
    counts = Counter(_values(records, by))
    return _merged(counts, _names(counts)) if by in _SPELT_FREELY else counts


def largest(counts: Mapping[Value, int]) -> Groups[tuple[Value, int]]:
    return Groups([(value, counts[value]) for value in _first(counts, counts.values(), _order)], len(counts))


def _first(groups: Collection[T], ranks: Collection[int], order: Callable[[T], Any]) -> list[T]:
    """The highest rank first, and ties in `order`. Everyone may be a group, so few are sorted."""
    chosen: list[T] = []
    lowest = min(sorted(ranks)[-MAX_GROUPS:], default=0)
    by_rank = defaultdict(list)
    for group, rank in compress(zip(groups, ranks, strict=True), map(lowest.__le__, ranks)):
        by_rank[rank].append(group)
    for rank in sorted(by_rank, reverse=True):
        chosen += nsmallest(MAX_GROUPS - len(chosen), by_rank[rank], key=order)
    return chosen


def _order(value: Value) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return False, value[0], value[1] or "", value[2] or ""
    return value is None, value


class Roll(NamedTuple):
    """Today's staff by department. It is the commonest count, and a store makes it without any record."""

    by_spelling: Mapping[Value, int]
    yet_to_start: int

    @classmethod
    def of(cls, people: Iterable[Employee], today: date, hidden: Collection[str]) -> "Roll":
        shown = [person for person in people if person.id not in hidden]
        active = Counter[Value](person.department for person in shown if person.employed_on(today, today))
        return cls(active, sum(person.is_yet_to_start(today) for person in shown))

    @property
    def total(self) -> int:
        return sum(self.by_spelling.values())

    @property
    def departments(self) -> Mapping[Value, int]:
        return _merged(self.by_spelling, _names(self.by_spelling))


def _values(records: Sequence[Record], by: GroupField) -> Iterable[Value]:
    match by:
        case "hire_year":
            return [each.hired_on.year if each.hired_on else None for each in records]
        case "birth_year":
            return [each.birth_date.year if each.birth_date else None for each in records]
        case "salary":
            return (
                None if each.salary is None else (each.salary, each.currency, each.pay_period)
                for each in records
            )
    return map(attrgetter(by), records)


def _names(counts: Mapping[Value, int]) -> dict[Value, Value]:
    """Spellings that differ in case or accents are one group, named by the commonest."""
    commonest: dict[str, str] = {}
    texts = sorted((value for value in counts if isinstance(value, str)), key=lambda t: (-counts[t], t))
    return {None: None, **{text: commonest.setdefault(department_key(text), text) for text in texts}}


def _merged(counts: Mapping[Value, int], names: Mapping[Value, Value]) -> Counter[Value]:
    merged: Counter[Value] = Counter()
    for value, people in counts.items():
        merged[names[value]] += people
    return merged


class Summary(NamedTuple):
    mean: float
    median: float
    min: float
    max: float

    @classmethod
    def of(cls, numbers: Iterable[float]) -> "Summary":
        ordered = sorted(numbers)
        return cls(fmean(ordered), median(ordered), ordered[0], ordered[-1])


class Sample(NamedTuple):
    """The numbers of one group, in one unit."""

    value: Value
    unit: Unit | None
    numbers: list[float]


class Samples(NamedTuple):
    """Without those whose number is unknown."""

    groups: Groups[Sample]
    """The largest first."""
    people: int
    units: Collection[Unit | None]
    numbers: list[float]
    """Everyone's, if they are in one unit."""


def samples(
    people: Sequence[Record], measure: Measure, by: GroupField | None, staff: Sequence[Record], today: date
) -> Samples:
    """Reports are found in all of `staff`."""
    values = _values(people, by) if by else repeat(None)
    paid = measure == "salary"
    # People are read in their order, and once: going group by group takes twice as long.
    units = (map(attrgetter(name), people) for name in ("currency", "pay_period"))
    keys = zip(values, *units, strict=False) if paid else values
    found: dict[Any, list[float]] = defaultdict(list)
    for key, number in zip(keys, _measured(people, measure, staff, today), strict=False):
        if number is not None:
            found[key].append(number)
    if by in _SPELT_FREELY:
        found = _under_one_spelling(found, paid=paid)
    sizes = list(map(len, found.values()))
    first = [
        Sample(key[0], key[1:], found[key]) if paid else Sample(key, None, found[key])
        for key in _first(found, sizes, _order_in_unit if paid else _order)
    ]
    for sample in first:
        sample.numbers.sort()
    in_use: set[Unit | None] = set(map(itemgetter(1, 2), found)) if paid else {None} if found else set()
    numbers = sorted(chain.from_iterable(found.values())) if len(in_use) == 1 else []
    return Samples(Groups(first, len(found)), sum(sizes), in_use, numbers)


def _order_in_unit(key: tuple[Value, str | None, str | None]) -> tuple[Any, ...]:
    return _order(key[0]), key[1] or "", key[2] or ""


def _under_one_spelling(spelt: Mapping[Any, list[float]], *, paid: bool) -> dict[Any, list[float]]:
    spellings: Counter[Value] = Counter()
    for key, numbers in spelt.items():
        spellings[key[0] if paid else key] += len(numbers)
    names = _names(spellings)
    merged: dict[Any, list[float]] = defaultdict(list)
    for key, numbers in spelt.items():
        merged[(names[key[0]], *key[1:]) if paid else names[key]] += numbers
    return merged


def _measured(
    people: Sequence[Record], measure: Measure, staff: Sequence[Record], today: date
) -> Iterable[float | None]:
    """Each person's number, if it is known."""
    match measure:
        case "salary":
            return map(attrgetter("salary"), people)
        case "age":
            year, day = today.year, (today.month, today.day)
            return [
                year - born.year - (day < (born.month, born.day)) if born and born <= today else None
                for born in map(attrgetter("birth_date"), people)
            ]
        case "tenure":
            return [
                (last - hired).days / DAYS_IN_A_YEAR if hired and last and hired <= last else None
                for each in people
                for hired, left in [(each.hired_on, each.left_on)]
                for last in [today if each.end >= today else left and min(left, today)]
            ]
    reports = Counter([each.manager_id for each in on_day(staff, today) if each.manager_id != each.id])
    return [reports.get(each.id) for each in people]


class Flow(NamedTuple):
    hired: int
    left: int
    at_start: int
    at_end: int

    @classmethod
    def of(cls, hired: int, left: int, at_start: int, at_end: int, throughout: int) -> "Flow":
        return cls(hired, left, at_start + throughout, at_end + throughout)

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
    throughout: Sequence[Record]
    """Those who were there all along, with no change. They are most, and in none of the other four."""

    @classmethod
    def of(cls, everyone: Sequence[Record], start: date, end: date) -> "Turnover":
        throughout, records = [], []
        for each in everyone:
            if each.left_on:
                records.append(each)
            elif each.start < start and end <= each.end and each.since <= start and end <= each.until:
                throughout.append(each)
            elif each.start <= end:
                records.append(each)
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
        return cls(hired, left, on_day(records, start), on_day(records, end), throughout)

    def overall(self) -> Flow:
        return Flow.of(*map(len, self))

    def groups(self, by: GroupField) -> Groups[tuple[Value, Flow]]:
        """Those that most people left first."""
        counts = [Counter(_values(records, by)) for records in self]
        if by in _SPELT_FREELY:
            names = _names(sum(counts, Counter()))
            counts = [_merged(each, names) for each in counts]
        hired, left, at_start, at_end, throughout = counts
        # One number, in which a leaver outweighs all who stayed.
        ranks, weight = dict(throughout), len(self.at_end) + len(self.throughout) + 1
        for each, times in (hired, 0), (at_start, 0), (at_end, 1), (left, weight):
            for value, people in each.items():
                ranks[value] = ranks.get(value, 0) + people * times
        first = _first(ranks, ranks.values(), _order)
        return Groups([(value, Flow.of(*(each[value] for each in counts))) for value in first], len(ranks))
