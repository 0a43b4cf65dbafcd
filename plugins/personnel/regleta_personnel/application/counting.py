"""The use cases that count. Each answer defines its figures, and says whom they leave out."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from regleta_personnel.application.access import SENSITIVE_SCOPE, Access, Answer
from regleta_personnel.application.queries import filter_note
from regleta_personnel.domain import counting
from regleta_personnel.domain.counting import (
    DAYS_IN_A_YEAR,
    MAX_GROUPS,
    Flow,
    GroupField,
    Groups,
    Measure,
    Summary,
    Turnover,
    Value,
    on_day,
)
from regleta_personnel.domain.employee import EXTRA_PREFIX, PersonnelError, Status, mixes_periods, quoted
from regleta_personnel.domain.search import Filters
from regleta_personnel.domain.timeline import Record, Unit, View

PUBLIC_GROUPINGS: tuple[GroupField, ...] = ("department", "title", "location", "manager_id", "hire_year")
_SENSITIVE_GROUPINGS: tuple[GroupField, ...] = ("salary", "birth_year")
_NO_FIGURES: Answer = dict.fromkeys(Summary._fields)
_FILTERED_FIELDS = {
    "department": ["department"],
    "title": ["title"],
    "location": ["location"],
    "hired_on": ["hired_from", "hired_to", "hired_month"],
}
_NOT_STARTED = "Not counted, as they have not started"
_UNCHANGING = (None, "hire_year", "birth_year")

_POPULATIONS: Mapping[Status | None, str] = {
    "active": "people employed on {}, from their hire date to their leaving date inclusive",
    "inactive": "people who had left or had not started on {}",
    None: "everyone on record, employed on {} or not",
}
_TURNOVER = (
    "hired and left count the hire and leaving dates from {} to {} inclusive. rate is left divided by "
    "average_headcount, the mean of the headcounts on those two days. It is a fraction (0.1 is 10%) for "
    "this period, not annualised, and null if nobody was employed on either day."
)
_MIXED_PERIODS = (
    "Figures are null where salaries with no pay_period are too far apart to be of one period, as hourly and "
    "annual pay are. To mend the data, import it with a pay_period column, or set pay_period with "
    "update_employee. search_employees, sorted by salary, shows who is at each end."
)


class _Measure(NamedTuple):
    field: str
    meaning: str
    lacking: str


_MEASURES: Mapping[Measure, _Measure] = {
    "salary": _Measure("salary", "Salary as recorded, never converted", "their salary is unknown"),
    "age": _Measure("birth_date", "Age in completed years", "their birth date is unknown"),
    "tenure": _Measure(
        "hired_on",
        f"Years of {DAYS_IN_A_YEAR} days from the latest hire date to today, or to a past leaving date",
        "they have not started or a date is unknown",
    ),
    "reports": _Measure(
        "manager_id", "Active direct reports, by manager_id, of each manager", "they have no reports"
    ),
}


class _Grouping(NamedTuple):
    field: GroupField | None = None
    column: str | None = None


class _Result(NamedTuple):
    answer: Answer
    notes: Sequence[str | None]
    found: bool
    """Whether anyone passed the filters."""


async def headcount(access: Access, filters: Filters, by: str | None, on: date | None) -> Answer:
    """`filters.status` is that of the day."""
    day, grouping = on or access.today, _grouping(access, by)

    def answer_of(total: int, groups: Groups[tuple[Value, int]]) -> Answer:
        return {
            "total": total,
            "groups": [_labelled(value) | {"count": size} for value, size in groups.first],
            "on": day,
            "definition": f"The number of {_POPULATIONS[filters.status].format(day)}.",
        }

    # The commonest question need not wait for everyone's records to be read.
    is_plain = filters == Filters(today=day, sensitive=filters.sensitive, status="active")
    if (
        is_plain
        and grouping.field in (None, "department")
        and (roll := await access.repository.roll(day)).total
    ):
        found = await asyncio.to_thread(lambda: counting.largest(roll.departments if grouping.field else {}))
        return access.with_note(
            answer_of(roll.total, found),
            _truncation_note(found.total, "largest groups"),
            _counted(_NOT_STARTED, roll.yet_to_start),
        )

    def count(records: Sequence[Record], _staff: Sequence[Record]) -> _Result:
        people = on_day(records, day, filters.status)
        groups = counting.largest(counting.group_counts(people, grouping.field) if grouping.field else {})
        answer = answer_of(len(people), groups)
        notes = [
            _truncation_note(groups.total, "largest groups"),
            _status_note(records, people, filters, day),
        ]
        if filters.status and day < access.today:
            notes += _unknown_date_notes(records, day, day)
        if day == access.today and filters.status == "active":
            notes.append(_counted(_NOT_STARTED, _yet_to_start(records, access.today)))
        return _Result(answer, notes, bool(people))

    return await _answer(access, filters, grouping, count, day, day)


async def statistics(access: Access, filters: Filters, measure: Measure, by: str | None) -> Answer:
    field, meaning, lacking = _MEASURES[measure]
    access.require([field], "work with")
    today, grouping = access.today, _grouping(access, by)

    def summarise(records: Sequence[Record], staff: Sequence[Record]) -> _Result:
        people = on_day(records, today, filters.status)
        samples, measured, units, numbers = counting.samples(people, measure, grouping.field, staff, today)
        overall = _figures(numbers, *units) if len(units) == 1 else _NO_FIGURES
        groups = samples if grouping.field or len(units) > 1 else Groups()
        shown = [
            _labelled(each.value) | {"count": len(each.numbers)} | _figures(each.numbers, each.unit)
            for each in groups.first
        ]
        answer = {"count": measured, **overall, "groups": shown}
        answer["definition"] = f"{meaning}, among {_POPULATIONS[filters.status].format(today)}."
        withheld = any(each["mean"] is None for each in ([overall, *shown] if len(units) == 1 else shown))
        notes = [
            _counted(f"In no figure, as {lacking}", len(people) - measured),
            _MIXED_PERIODS if withheld else None,
            None if withheld and len(units) == 1 else _units_note(units),
            _truncation_note(groups.total, "largest groups"),
            _status_note(records, people, filters, today),
        ]
        return _Result(answer, notes, bool(people))

    return await _answer(access, filters, grouping, summarise, today, today)


async def turnover(access: Access, filters: Filters, start: date, end: date, by: str | None) -> Answer:
    if start > end:
        raise PersonnelError(f"start, {start}, is after end, {end}.")
    grouping = _grouping(access, by)

    def count(records: Sequence[Record], staff: Sequence[Record]) -> _Result:
        found = Turnover.of(records, start, end)
        groups = found.groups(grouping.field) if grouping.field else Groups()
        answer = _flow(found.overall()) | {
            "groups": [_labelled(value) | _flow(flow) for value, flow in groups.first],
            "definition": _TURNOVER.format(start, end),
        }
        any_left = any(each.left_on for each in staff)
        notes = [
            _truncation_note(groups.total, "groups with most leavers"),
            "The period is not over, so this is only what is known so far." if end > access.today else None,
            None if any_left else "The data has no leaving date at all, so it may be missing those who left.",
            *_unknown_date_notes(records, start, end),
        ]
        return _Result(answer, notes, any(found))

    return await _answer(access, filters, grouping, count, start, end)


async def _answer(
    access: Access,
    filters: Filters,
    grouping: _Grouping,
    work: Callable[[Sequence[Record], Sequence[Record]], _Result],
    first: date,
    last: date,
) -> Answer:
    """Runs `work` on the records that match and on everyone's, for a question about those days."""
    today, repository = access.today, access.repository
    staff = await repository.records(View(today, access.has_sensitive_scope, grouping.column))
    words = Filters(today=today, query=filters.query, sensitive=filters.sensitive)
    ids = await repository.matching(words) if filters.query else None

    def run() -> _Result:
        records = counting.matching(staff, filters, ids)
        answer, notes, found = work(records, staff)
        notes = [*notes, *_unfiltered_notes(staff, filters, ids, last)]
        if first < today:
            notes += _history_notes(staff, filters, grouping, first, last)
        if grouping.column is not None and not any(each.extra for each in staff):
            notes.append(f"Nobody has a value in {quoted(grouping.column)}. get_employee shows the columns.")
        return _Result(answer, notes, found)

    answer, notes, found = await asyncio.to_thread(run)
    return access.with_note(
        answer,
        None if found else await _nobody_note(access, filters),
        *notes,
        access.plans_note(filters, last),
    )


def _grouping(access: Access, by: str | None) -> _Grouping:
    if not (by := (by or "").strip()):
        return _Grouping()
    allowed = PUBLIC_GROUPINGS + (_SENSITIVE_GROUPINGS if access.has_sensitive_scope else ())
    if by in allowed:
        access.require_kept({"hire_year": "hired_on", "birth_year": "birth_date"}.get(by, by))
        return _Grouping(by)
    choices = ", ".join(allowed)
    # The same words for any other name, so that none can be tried to learn which columns exist.
    if not access.has_sensitive_scope:
        raise PersonnelError(f"Group by one of: {choices}. Anything else needs the scope {SENSITIVE_SCOPE}.")
    if by.startswith(EXTRA_PREFIX):
        access.require_kept("extra")
        return _Grouping("extra", by.removeprefix(EXTRA_PREFIX))
    raise PersonnelError(f"Cannot group by {quoted(by)}. Use one of: {choices}, or {EXTRA_PREFIX}COLUMN.")


def _labelled(value: Value) -> Answer:
    return {"value": value[0]} | _unit(value[1:]) if isinstance(value, tuple) else {"value": value}


def _unit(unit: Unit | None) -> Answer:
    return {"currency": unit[0], "pay_period": unit[1]} if unit else {}


def _figures(numbers: Sequence[float], unit: Unit | None) -> Answer:
    if unit and unit[1] is None and mixes_periods(numbers):
        return _NO_FIGURES | _unit(unit)
    return {name: round(figure, 2) for name, figure in Summary.of(numbers)._asdict().items()} | _unit(unit)


def _flow(flow: Flow) -> Answer:
    rate = None if flow.rate is None else round(flow.rate, 4)
    return {"hired": flow.hired, "left": flow.left, "rate": rate, "average_headcount": flow.average_headcount}


def _counted(what: str, people: int) -> str | None:
    return f"{what}: {people}." if people else None


def _truncation_note(found: int, what: str) -> str | None:
    return f"These are the {MAX_GROUPS:,} {what} of {found:,}." if found > MAX_GROUPS else None


def _yet_to_start(records: Sequence[Record], today: date) -> int:
    return len({each.id for each in records if today < each.start <= each.end and each.start < date.max})


def _units_note(units: Collection[Unit | None]) -> str | None:
    if len(units) > 1:
        return "Pay is in different currencies or periods, so each has its own groups and there is no total."
    if any(unit and None in unit for unit in units):
        return "A null currency or pay_period is not recorded, and is taken to be the same for all."
    return None


def _status_note(
    records: Sequence[Record], people: Sequence[Record], filters: Filters, day: date
) -> str | None:
    """Whoever asks how many joined last year may well mean those who have left since, too."""
    dated = filters.hired_from or filters.hired_to or filters.left_from or filters.left_to
    if filters.status is None or (people and not dated):
        return None
    omitted = len(on_day(records, day, None)) - len(people)
    return f'Others match, with another status ({omitted}). Pass status="all" for them.' if omitted else None


def _unknown_date_notes(records: Sequence[Record], first: date, last: date) -> Iterator[str | None]:
    unknown = date.min
    doubtful = [
        each
        for each in records
        if (each.start == unknown or each.end == unknown or (each.left_on and each.left_on < each.start))
        and each.since <= last
        and each.until >= first
    ]
    hired = {each.id for each in doubtful if each.start == unknown and each.end >= first}
    left = {each.id for each in doubtful if each.end == unknown and each.start <= last}
    rehired = {
        each.id for each in doubtful if each.left_on and max(first, each.since) <= each.left_on < each.start
    }
    yield _counted("Counted as employed although their hire date is unknown", len(hired))
    yield _counted("Not counted, as they left on an unknown date", len(left))
    yield _counted("Not counted as employed before a rehire, as that spell's start is unknown", len(rehired))


def _unfiltered_notes(
    staff: Sequence[Record], filters: Filters, ids: Collection[str] | None, day: date
) -> Iterator[str | None]:
    """Of those who would pass the filters but for a value that is unknown."""
    for field, names in _FILTERED_FIELDS.items():
        if any(getattr(filters, name) for name in names):
            lifted: Answer = dict.fromkeys(names)
            others = replace(filters, **lifted)
            blank = counting.matching([each for each in staff if getattr(each, field) is None], others, ids)
            yield _counted(
                f"Left out, as they have no {field}", len(on_day(blank, day, filters.status or "active"))
            )


def _history_notes(
    staff: Sequence[Record], filters: Filters, grouping: _Grouping, first: date, last: date
) -> Iterator[str]:
    """Of the whole staff, since someone whom a filter leaves out may have passed it then."""
    if filters.query:
        yield "query is matched against today's data."
    changing = filters.department or filters.title or filters.location or filters.manager_id
    if grouping.field in _UNCHANGING and not changing:
        return
    unreached = [
        each.recorded_from
        for each in staff
        if each.start <= last
        and each.end >= first
        and first < each.recorded_from > each.start
        and each.since <= (first if first > each.start else each.start) <= each.until
    ]
    if unreached:
        begins = min(unreached)
        since = "" if begins == date.max else f", as it has them from {begins} at the earliest"
        yield (
            f"The history does not reach back that far for {len(unreached)} of the whole staff{since}. "
            "They are grouped and filtered by their earliest known data, which may not be what held then."
        )


async def _nobody_note(access: Access, filters: Filters) -> str | None:
    if replace(filters, status=None) == Filters(today=filters.today, sensitive=filters.sensitive):
        return None
    typos = "Unlike search_employees, a count forgives no typo in query." if filters.query else None
    return " ".join(filter(None, ["Nobody matches.", await filter_note(access, filters), typos]))
