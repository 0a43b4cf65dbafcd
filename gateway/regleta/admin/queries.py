"""What only an admin reads from the store: pages of keys and audit rows, and activity charts."""

import json
import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any, Literal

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
    case,
    cast,
    func,
    literal,
    select,
    tuple_,
)

from regleta.calls import Outcome
from regleta.errors import InvalidCursor, RegletaError, quoted
from regleta.masking import keepable
from regleta.store import keys, tables
from regleta.store.audit import BIN_ENDS, COUNTS, DAY, HOUR, MINUTE
from regleta.store.tables import NOT_OK, activity, audit, by_code_point, microseconds, moment, now

Span = Literal["15m", "1h", "6h", "24h", "7d", "30d"]
By = Literal["mount", "agent"]

MOST_SERIES = 8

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
    """A `*` stands for any text."""
    mount: str | None = None
    outcome: Outcome | None = None
    since: datetime | None = None

    def conditions(self, dialect: Dialect) -> Iterator[ColumnElement[bool] | TextClause]:
        for column in ("agent", "mount", "outcome"):
            if wanted := getattr(self, column):
                yield audit.c[column] == keepable(wanted)
        if self.outcome not in (None, "ok"):
            yield NOT_OK  # A partial index is used only for a query that repeats its condition.
        if self.name and "*" in self.name:
            escaped = keepable(self.name).replace("!", "!!").replace("%", "!%").replace("_", "!_")
            name = by_code_point(audit.c.name, dialect)
            # SQLite's LIKE ignores case as it is.
            like = name.like if dialect.name == "sqlite" else name.ilike
            yield like(escaped.replace("*", "%"), escape="!")
        elif self.name:
            yield audit.c.name == keepable(self.name)
        if self.since:
            yield audit.c.time >= self.since


def audit_page(connection: Connection, wanted: Filter, paging: Paging) -> tuple[list[AuditRow], str | None]:
    rows, cursor = paging.fetch(
        connection, select(audit).where(*wanted.conditions(connection.dialect)), audit.c.time
    )
    parsed = (dict(row, arguments=row["arguments"] and json.loads(row["arguments"])) for row in rows)
    return [AuditRow(**row) for row in parsed], cursor


def audit_lines(connection: Connection, wanted: Filter, paging: Paging) -> tuple[bytes, str | None]:
    rows, cursor = audit_page(connection, wanted, paging)
    return b"".join(to_json(row) + b"\n" for row in rows), cursor


@dataclass(frozen=True)
class Series:
    """A value for each bucket. The durations are those of the outcomes `ok` and `error`."""

    name: str
    calls: list[int]
    errors: list[int]
    refused: list[int]
    mean_ms: list[float | None]
    p95_ms: list[float | None]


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
    series = [_series(name or "(none)", starts, found[name]) for name in busiest]
    if None in found:
        series.append(_series("(other)", starts, found[None]))
    times = [moment(start * 10**6) for start in starts]
    return Activity(step, times, _series("(all)", starts, *found.values()), series)


def _series(name: str, starts: range, *parts: dict[int, list[Any]]) -> Series:
    series = Series(name, [], [], [], [], [])
    for start in starts:
        rows = [part[start] for part in parts if start in part] or [[0] * (2 + len(COUNTS))]
        slowest, *added = zip(*rows, strict=True)
        total_ms, calls, errors, refused, *bins = map(sum, added)
        series.calls.append(calls)
        series.errors.append(errors)
        series.refused.append(refused)
        series.mean_ms.append(round(total_ms / sum(bins), 3) if any(bins) else None)
        series.p95_ms.append(round(_p95(bins, max(slowest)), 3) if any(bins) else None)
    return series


def _p95(bins: Sequence[int], slowest: float) -> float:
    """As if the durations in a bin were evenly spread. Of fewer than 20 calls, it is exactly the slowest."""
    so_far = list(accumulate(bins))
    rank = -(-so_far[-1] * 95 // 100)
    index = bisect_left(so_far, rank)
    low, high = BIN_ENDS[index - 1] if index else 0, min(BIN_ENDS[index], slowest)
    return high - (high - low) * (so_far[index] - rank) / bins[index]
