"""What only an admin reads from the store: pages of keys and audit rows, and activity charts."""

import json
import random
import re
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain
from typing import Any, Literal, get_args

import anyio
from pydantic_core import to_json
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    RowMapping,
    Select,
    TextClause,
    and_,
    case,
    cast,
    func,
    literal,
    select,
    true,
    tuple_,
)

from regleta.calls import Outcome
from regleta.errors import InvalidCursor, RegletaError, quoted
from regleta.masking import keepable
from regleta.store import Store, StoreError, keys, tables
from regleta.store.audit import BIN_ENDS, COUNTS, DAY, HOUR, MINUTE, last_id, open_writers
from regleta.store.tables import NOT_OK, activity, audit, by_code_point, microseconds, moment, now

Span = Literal["15m", "1h", "6h", "24h", "7d", "30d"]
By = Literal["mount", "agent"]

MOST_SERIES = 8
MOST_DURATIONS = 5_000
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_EXPORT_PAGE = 2_000
_WRITERS_WAIT = 15

# In seconds: all that a chart shows, one bucket of it, and the stored totals that buckets are added up from.
_SCALES: dict[Span, tuple[int, int, int]] = {
    "15m": (15 * MINUTE, MINUTE, MINUTE),
    "1h": (HOUR, MINUTE, MINUTE),
    "6h": (6 * HOUR, 5 * MINUTE, MINUTE),
    "24h": (DAY, 15 * MINUTE, 15 * MINUTE),
    "7d": (7 * DAY, 2 * HOUR, 2 * HOUR),
    "30d": (30 * DAY, 6 * HOUR, 2 * HOUR),
}
_CURSOR = re.compile(r"([0-9]{1,17})-([0-9a-f]{1,18})")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = re.compile(r"([0-9]{1,9})([smhdw])")


def parse_moment(text: str, *, ahead: bool) -> datetime:
    """An ISO date or time, in UTC unless it says otherwise; or a span such as `30d`, ahead or ago."""
    try:
        if span := _SPAN.fullmatch(text):
            return now() + timedelta(**{_UNITS[span[2]]: int(span[1])}) * (1 if ahead else -1)
        # A plus that was not escaped in a URL arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise RegletaError(
            f"{quoted(text)} is not a time. Write one like 2030-01-31 or 2030-01-31T09:00:00Z, "
            "or a span like 90s, 15m, 12h or 30d."
        ) from None


def parse_outcomes(given: Iterable[str]) -> tuple[Outcome, ...]:
    """Each text is one outcome, or several with commas between them."""
    named = {part.strip() for text in given for part in text.split(",")} - {""}
    if wrong := sorted(named.difference(OUTCOMES)):
        raise ValueError(f"{quoted(wrong[0])} is not an outcome. Use any of: {', '.join(OUTCOMES)}.")
    return tuple(outcome for outcome in OUTCOMES if outcome in named)


@dataclass(frozen=True)
class Paging:
    """A page of rows in order of time. A cursor names the last row, so new rows do not shift a page."""

    limit: int
    cursor: str | None = None
    oldest_first: bool = False

    def fetch(
        self, connection: Connection, query: Select[Any], time: Column[datetime]
    ) -> tuple[Sequence[RowMapping], str | None]:
        order = time, time.table.c.id
        if self.cursor:
            position, last = (
                tuple_(*order),
                tuple_(*map(literal, self._last(order[1]), (c.type for c in order))),
            )
            query = query.where(position > last if self.oldest_first else position < last)
        query = query.order_by(*(column if self.oldest_first else column.desc() for column in order))
        rows = connection.execute(query.limit(literal(self.limit + 1, BigInteger))).mappings().all()
        if len(rows) <= self.limit:
            return rows, None
        final = rows[self.limit - 1]
        return rows[: self.limit], f"{microseconds(final[time.name])}-{final['id']}"

    def _last(self, id_column: Any) -> tuple[datetime, object]:
        if (found := _CURSOR.fullmatch(self.cursor or "")) is None:
            raise InvalidCursor
        try:
            return moment(int(found[1])), id_column.type.python_type(found[2])
        except ValueError:
            raise InvalidCursor from None


def key_page(connection: Connection, paging: Paging) -> tuple[list[keys.Key], str | None]:
    rows, cursor = paging.fetch(connection, keys.SHOWN, tables.keys.c.created_at)
    return list(map(keys.from_row, rows)), cursor


@dataclass(frozen=True)
class AuditRow:
    id: int
    time: datetime
    agent: str
    method: str
    name: str
    mount: str | None
    outcome: Outcome
    duration_ms: float
    detail: str | None
    arguments: dict[str, Any] | None
    credential: str | None
    address: str | None
    client: str | None
    reason: str | None


@dataclass(frozen=True)
class Filter:
    agent: str | None = None
    name: str | None = None
    """A `*` stands for any text, here and from `credential` to `reason`."""
    mount: str | None = None
    outcomes: Sequence[Outcome] = ()
    since: datetime | None = None
    credential: str | None = None
    address: str | None = None
    client: str | None = None
    reason: str | None = None
    last_id: int | None = None

    def conditions(self, dialect: Dialect) -> Iterator[ColumnElement[bool] | TextClause]:
        for column in ("agent", "mount"):
            if wanted := getattr(self, column):
                yield audit.c[column] == keepable(wanted)
        if self.outcomes:
            yield audit.c.outcome.in_(self.outcomes)
        if self.outcomes and "ok" not in self.outcomes:
            yield NOT_OK  # A partial index is used only for a query that repeats its condition.
        for column in ("name", "credential", "address", "client", "reason"):
            if wanted := getattr(self, column):
                yield _matching(audit.c[column], keepable(wanted), dialect)
        if self.since:
            yield audit.c.time >= self.since
        if self.last_id is not None:
            yield audit.c.id + 0 <= self.last_id  # The sum keeps the query on its index of time.


def _matching(column: ColumnElement[str], wanted: str, dialect: Dialect) -> ColumnElement[bool]:
    if "*" not in wanted:
        return column == wanted
    escaped = wanted.replace("!", "!!").replace("%", "!%").replace("_", "!_")
    column = by_code_point(column, dialect)
    # SQLite's LIKE ignores case as it is.
    like = column.like if dialect.name == "sqlite" else column.ilike
    return like(escaped.replace("*", "%"), escape="!")


def audit_page(connection: Connection, wanted: Filter, paging: Paging) -> tuple[list[AuditRow], str | None]:
    rows, cursor = paging.fetch(
        connection, select(audit).where(*wanted.conditions(connection.dialect)), audit.c.time
    )
    return list(map(_audit_row, rows)), cursor


def audit_agents(connection: Connection) -> list[str]:
    """Every agent that has rows. It hops along the index, where DISTINCT would read all of it."""
    names = select(func.min(audit.c.agent).label("name")).cte(recursive=True)
    following = select(func.min(audit.c.agent)).where(audit.c.agent > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    return sorted(connection.scalars(select(names.c.name).where(names.c.name.is_not(None))))


async def audit_export(store: Store, wanted: Filter, after_id: int | None) -> AsyncIterator[bytes]:
    """JSON Lines, in one piece or more: oldest first, or with `after_id` in the order of their ids."""
    last = await _settled_id(store)
    if after_id is None:
        cursor = None
        while True:
            paging = Paging(_EXPORT_PAGE, cursor, oldest_first=True)
            lines, cursor = await store.search(audit_lines, replace(wanted, last_id=last), paging)
            yield lines
            if cursor is None:
                return
    while after_id is not None:
        lines, after_id = await store.search(_lines_between, wanted, after_id, last)
        yield lines


async def _settled_id(store: Store) -> int:
    """An id below which no row will appear. It waits for the writers that are open, and holds up none."""
    last = await store.search(last_id)
    writers = await store.search(open_writers)
    with anyio.move_on_after(_WRITERS_WAIT):
        while writers:
            await anyio.sleep(0.02)
            writers &= await store.search(open_writers)
        return last
    raise StoreError(f"a transaction has kept rows of the audit uncommitted for {_WRITERS_WAIT} s")


def audit_lines(connection: Connection, wanted: Filter, paging: Paging) -> tuple[bytes, str | None]:
    rows, cursor = audit_page(connection, wanted, paging)
    return _json_lines(rows), cursor


def _lines_between(connection: Connection, wanted: Filter, after: int, last: int) -> tuple[bytes, int | None]:
    # Inside a CASE, so that no index on them is chosen, which would sort all of its rows for each page.
    matches = case((and_(true(), *wanted.conditions(connection.dialect)), 1), else_=0) == 1
    between = audit.c.id > literal(after, BigInteger), audit.c.id <= literal(last, BigInteger)
    query = select(audit).where(*between, matches).order_by(audit.c.id).limit(_EXPORT_PAGE)
    rows = list(map(_audit_row, connection.execute(query).mappings()))
    return _json_lines(rows), rows[-1].id if len(rows) == _EXPORT_PAGE else None


def _audit_row(row: RowMapping) -> AuditRow:
    return AuditRow(**dict(row, arguments=row["arguments"] and json.loads(row["arguments"])))


def _json_lines(rows: Sequence[AuditRow]) -> bytes:
    """Some readers also end a line at characters that JSON leaves as they are."""
    lines = b"".join(to_json(row) + b"\n" for row in rows)
    for character in "\x85\u2028\u2029":
        lines = lines.replace(character.encode(), b"\\u%04x" % ord(character))
    return lines


@dataclass(frozen=True)
class Latency:
    """Of the calls that ended as `ok` or `error`. Unless `exact`, the percentiles are from a sample."""

    finished: int
    median_ms: float | None
    p95_ms: float | None
    exact: bool


@dataclass(frozen=True)
class Series:
    """A value for each bucket. The durations are those of the outcomes `ok` and `error`."""

    name: str
    calls: list[int]
    errors: list[int]
    refused: list[int]
    mean_ms: list[float | None]
    p95_ms: list[float | None]
    latency: Latency
    """Over the whole span, which the buckets' percentiles cannot be added up to."""


@dataclass(frozen=True)
class Activity:
    step_seconds: int
    times: list[datetime]
    total: Series
    series: list[Series]


def activity_over(connection: Connection, span: Span, by: By) -> Activity:
    length, step, grain = _SCALES[span]
    end = (int(time.time()) // step + 1) * step
    starts = range(end - length, end, step)
    it = activity.c
    shown = (it.grain == grain, it.dimension == by, it.start >= starts[0], it.start < end)
    order = func.sum(it.calls).desc(), by_code_point(it.name, connection.dialect)
    by_calls = select(it.name).where(*shown).group_by(it.name).order_by(*order)
    busiest = connection.scalars(by_calls.limit(MOST_SERIES)).all()
    query = select(
        case((it.name.in_(busiest), it.name)).label("series"),
        (it.start - it.start % step).label("bucket"),
        func.max(it.slowest_ms),
        func.sum(it.total_ms),
        *(cast(func.sum(it[name]), BigInteger) for name in COUNTS),
    )
    found: defaultdict[str | None, dict[int, list[Any]]] = defaultdict(dict)
    for name, start, *totals in connection.execute(query.where(*shown).group_by("series", "bucket")):
        found[name][start] = totals
    timed: defaultdict[str | None, list[tuple[int, float]]] = defaultdict(list)
    calls = sum(totals[2] for buckets in found.values() for totals in buckets.values())
    for began, name, duration_ms in _durations(connection, starts, by, calls):
        timed[(name or "") if (name or "") in busiest else None].append((began, duration_ms))
    series = [_series(name or "(none)", starts, timed[name], found[name]) for name in busiest]
    if None in found:
        series.append(_series("(other)", starts, timed[None], found[None]))
    times = [moment(start * 10**6) for start in starts]
    return Activity(step, times, _series("(all)", starts, chain(*timed.values()), *found.values()), series)


def _durations(connection: Connection, starts: range, by: By, calls: int) -> Iterable[Sequence[Any]]:
    """The start in seconds, group and duration of finished calls: all of a few, or a sample of many."""
    it = audit.c
    began = cast(it.time, BigInteger) // 10**6
    finished = it.outcome.in_(("ok", "error")), ~it.method.startswith("admin/")
    query = select(began, it[by], it.duration_ms).where(*finished)
    in_span = it.time >= moment(starts[0] * 10**6)
    if calls <= MOST_DURATIONS:
        return connection.execute(query.where(in_span).limit(MOST_DURATIONS)).all()
    first = connection.scalar(select(it.id).where(in_span).order_by(it.time).limit(1)) or 0
    ids = range(first, (connection.scalar(select(func.max(it.id))) or 0) + 1)
    # Not every nth row, which could fall in step with an agent's loop.
    chosen = random.Random(first).sample(ids, min(len(ids), MOST_DURATIONS))
    rows = connection.execute(query.where(it.id.in_(chosen)))
    return [row for row in rows if row[0] >= starts[0]]


def _series(
    name: str, starts: range, timed: Iterable[tuple[int, float]], *parts: dict[int, list[Any]]
) -> Series:
    durations: defaultdict[int, list[float]] = defaultdict(list)
    for began, duration_ms in timed:
        durations[began - began % starts.step].append(duration_ms)
    buckets = [_added([part[start] for part in parts if start in part]) for start in starts]
    slowest, _, _, _, _, *bins = _added(buckets)
    known = sorted(chain.from_iterable(durations[start] for start in starts))
    median, p95 = (_percentile(percent, bins, slowest, known) for percent in (50, 95))
    series = Series(name, [], [], [], [], [], Latency(sum(bins), median, p95, len(known) == sum(bins)))
    for start, (slowest, total_ms, calls, errors, refused, *bins) in zip(starts, buckets, strict=True):
        series.calls.append(calls)
        series.errors.append(errors)
        series.refused.append(refused)
        series.mean_ms.append(round(total_ms / sum(bins), 3) if any(bins) else None)
        series.p95_ms.append(_percentile(95, bins, slowest, sorted(durations[start])))
    return series


def _added(totals: list[list[Any]]) -> list[Any]:
    slowest, *others = zip(*totals or [[0] * (2 + len(COUNTS))], strict=True)
    return [max(slowest), *map(sum, others)]


def _percentile(percent: int, bins: Sequence[int], slowest: float, known: list[float]) -> float | None:
    """By nearest rank. The counts say which bin it is in, and the `known` durations, sorted, say where."""
    if not any(bins):
        return None
    so_far = list(accumulate(bins))
    rank = -(-so_far[-1] * percent // 100)
    if rank == so_far[-1]:
        return round(slowest, 3)
    index = bisect_left(so_far, rank)
    low, high = BIN_ENDS[index - 1] if index else 0, min(BIN_ENDS[index], slowest)
    share = (bins[index] - (so_far[index] - rank) - 0.5) / bins[index]
    inside = known[bisect_right(known, low) if index else 0 : bisect_right(known, high)]
    return round(inside[int(share * len(inside))] if inside else low + share * (high - low), 3)
