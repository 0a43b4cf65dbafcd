"""Headcount, statistics and turnover: arithmetic on the records of any staff, wherever it is kept."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, partial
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
    counts = Counter(_values(records, by))
    if by in _SPELT_FREELY:
        counts = _merged(counts, _names(counts, by))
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
    numbers: Sequence[float]


def samples(
    people: Sequence[Record], measure: Measure, by: GroupField | None, staff: Sequence[Record], today: date
) -> list[Sample]:
    """The largest first, without those whose number is unknown. Reports are found in all of `staff`."""
    spelt: dict[Value, list[Record]] = defaultdict(list)
    for value, person in zip(_values(people, by) if by else repeat(None), people, strict=False):
        spelt[value].append(person)
    names = _names({value: len(members) for value, members in spelt.items()}, by)
    measured = _measuring(measure, staff, today)
    found: dict[tuple[Value, Unit | None], list[float]] = defaultdict(list)
    for value, members in spelt.items():
        for unit, numbers in measured(members).items():
            found[names[value], unit] += numbers
    groups = [Sample(value, unit, sorted(numbers)) for (value, unit), numbers in found.items() if numbers]
    return sorted(
        groups, key=lambda group: (-len(group.numbers), str(group.value), group.unit and str(group.unit))
    )


def _measuring(
    measure: Measure, staff: Sequence[Record], today: date
) -> Callable[[Sequence[Record]], Mapping[Unit | None, list[float]]]:
    """Gives the known numbers of some people, by unit."""
    match measure:
        case "salary":
            return _salaries
        case "tenure":
            return lambda people: {None: _tenures(people, today)}
        case "age":
            age = cache(partial(_age, today))
            return lambda people: {
                None: [age(born) for each in people if (born := each.birth_date) and born <= today]
            }
    reports = Counter([each.manager_id for each in on_day(staff, today) if each.manager_id != each.id])
    return lambda people: {None: [reports[each.id] for each in people if each.id in reports]}


def _salaries(people: Iterable[Record]) -> dict[Unit | None, list[float]]:
    salaries: dict[Unit | None, list[float]] = defaultdict(list)
    for each in people:
        if each.salary is not None:
            salaries[each.currency, each.pay_period].append(each.salary)
    return salaries


def _age(today: date, born: date) -> int:
    return today.year - born.year - ((today.month, today.day) < (born.month, born.day))


def _tenures(people: Iterable[Record], today: date) -> list[float]:
    return [
        (last - hired).days / DAYS_IN_A_YEAR
        for each in people
        if (hired := each.hired_on)
        and (last := today if each.end >= today else each.left_on)
        and hired <= last
    ]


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
