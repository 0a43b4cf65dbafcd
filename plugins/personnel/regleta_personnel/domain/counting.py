"""Headcount, statistics and turnover: arithmetic on the records of any staff, wherever it is kept."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from itertools import repeat
from operator import attrgetter, itemgetter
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


def group_counts(records: Sequence[Record], by: GroupField) -> list[tuple[Value, int]]:
    """The largest group first."""
    return _largest_first(Counter(_values(records, by)), by)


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
    def departments(self) -> list[tuple[Value, int]]:
        """The largest first."""
        return _largest_first(self.by_spelling, "department")


def _largest_first(counts: Mapping[Value, int], by: GroupField) -> list[tuple[Value, int]]:
    if by in _SPELT_FREELY:
        counts = _merged(counts, _names(counts))
    groups = sorted(counts.items(), key=lambda group: str(group[0]))
    return sorted(groups, key=itemgetter(1), reverse=True)


def _values(records: Sequence[Record], by: GroupField) -> Iterable[Value]:
    match by:
        case "hire_year":
            return [each.hired_on.year if each.hired_on else None for each in records]
        case "birth_year":
            return [each.birth_date.year if each.birth_date else None for each in records]
        case "salary":
            return [
                None if each.salary is None else (each.salary, each.currency, each.pay_period)
                for each in records
            ]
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


def samples(
    people: Sequence[Record], measure: Measure, by: GroupField | None, staff: Sequence[Record], today: date
) -> list[Sample]:
    """The largest first, without those whose number is unknown. Reports are found in all of `staff`."""
    values = _values(people, by) if by else repeat(None)
    paid = measure == "salary"
    # People are read in their order, and once: going group by group takes twice as long.
    units = (map(attrgetter(name), people) for name in ("currency", "pay_period"))
    keys = zip(values, *units, strict=False) if paid else values
    spelt: dict[Any, list[float]] = defaultdict(list)
    for key, number in zip(keys, _measured(people, measure, staff, today), strict=False):
        if number is not None:
            spelt[key].append(number)
    found = [
        Sample(key[0], key[1:], numbers) if paid else Sample(key, None, numbers)
        for key, numbers in spelt.items()
    ]
    if by in _SPELT_FREELY:
        found = _under_one_spelling(found)
    for sample in found:
        sample.numbers.sort()
    return sorted(found, key=lambda each: (-len(each.numbers), f"{each.value} {each.unit}"))


def _under_one_spelling(found: Sequence[Sample]) -> list[Sample]:
    spellings: Counter[Value] = Counter()
    for each in found:
        spellings[each.value] += len(each.numbers)
    names = _names(spellings)
    merged: dict[tuple[Value, Unit | None], list[float]] = defaultdict(list)
    for each in found:
        merged[names[each.value], each.unit] += each.numbers
    return [Sample(*key, numbers) for key, numbers in merged.items()]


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
                for hired, last in [(each.hired_on, today if each.end >= today else each.left_on)]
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

    def groups(self, by: GroupField) -> list[tuple[Value, Flow]]:
        """Those that most people left first."""
        counts = [Counter(_values(records, by)) for records in self]
        if by in _SPELT_FREELY:
            names = _names(sum(counts, Counter()))
            counts = [_merged(each, names) for each in counts]
        flows = [(name, Flow.of(*(each[name] for each in counts))) for name in set[Value]().union(*counts)]
        return sorted(flows, key=lambda group: (-group[1].left, -group[1].at_end, str(group[0])))
