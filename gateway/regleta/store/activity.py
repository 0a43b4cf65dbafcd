"""Running totals of the audit's calls, so that a chart of a month does not read a month of rows."""

from __future__ import annotations

import math
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sqlalchemy import BigInteger, Connection, case, cast, func, select

from regleta.store.bulk import insert_rows
from regleta.store.tables import LATENCY_BINS, activity, by_code_point, microseconds, moment

if TYPE_CHECKING:
    from regleta.store.audit import Entry

Span = Literal["15m", "1h", "6h", "24h", "7d", "30d"]
By = Literal["mount", "agent"]

MOST_SERIES = 8

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400


class _Scale(NamedTuple):
    """In seconds: all that is shown, one bucket of it, and the totals that buckets are added up from."""

    length: int
    step: int
    grain: int


_SCALES: dict[Span, _Scale] = {
    "15m": _Scale(15 * _MINUTE, _MINUTE, _MINUTE),
    "1h": _Scale(_HOUR, _MINUTE, _MINUTE),
    "6h": _Scale(6 * _HOUR, 5 * _MINUTE, _MINUTE),
    "24h": _Scale(_DAY, 15 * _MINUTE, 15 * _MINUTE),
    "7d": _Scale(7 * _DAY, 2 * _HOUR, 2 * _HOUR),
    "30d": _Scale(30 * _DAY, 6 * _HOUR, 2 * _HOUR),
}
# The scales are in order, so each grain is left with the longest span that reads it.
_KEPT_FOR = {scale.grain: scale.length for scale in _SCALES.values()}
# Each bin ends at twice the one before, from a quarter of a millisecond. The last has no end.
_BIN_ENDS = (*(2.0**power for power in range(-2, len(LATENCY_BINS) - 3)), math.inf)
_KEY = ("grain", "dimension", "start", "name")
_COUNTS = ("calls", "errors", "refused", *LATENCY_BINS)
_OR_ADD_TO_IT = (
    f"ON CONFLICT ({','.join(_KEY)}) DO UPDATE SET "
    + "".join(f"{name} = {activity.name}.{name} + excluded.{name}, " for name in ("total_ms", *_COUNTS))
    + f"slowest_ms = CASE WHEN excluded.slowest_ms > {activity.name}.slowest_ms "
    + f"THEN excluded.slowest_ms ELSE {activity.name}.slowest_ms END"
)

_Durations = defaultdict[str, list[float]]
"""By outcome."""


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


def add(connection: Connection, entries: Iterable[Entry]) -> None:
    # In order of key, so that two writers cannot each hold a row that the other waits for.
    rows = [(*key, *_figures(durations)) for key, durations in sorted(_grouped(entries).items())]
    insert_rows(connection, activity, (*_KEY, "slowest_ms", "total_ms", *_COUNTS), rows, _OR_ADD_TO_IT)


def over(connection: Connection, span: Span, by: By) -> Activity:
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
        *(cast(func.sum(it[name]), BigInteger) for name in _COUNTS),
    )
    found: defaultdict[str | None, dict[int, list[Any]]] = defaultdict(dict)
    for name, start, *figures in connection.execute(query.where(*shown).group_by("series", "bucket")):
        found[name][start] = figures
    series = [_series(name or "(none)", starts, found[name]) for name in busiest]
    if None in found:
        series.append(_series("(other)", starts, found[None]))
    times = [moment(start * 10**6) for start in starts]
    return Activity(step, times, _series("(all)", starts, *found.values()), series)


def prune(connection: Connection, before: datetime | None) -> None:
    """Delete the totals that no span shows, and those that ended before the audit's oldest rows."""
    audit_begins = microseconds(before) // 10**6 if before else 0
    for grain, kept_for in _KEPT_FOR.items():
        last = max(int(time.time()) - kept_for, audit_begins) - grain
        connection.execute(activity.delete().where(activity.c.grain == grain, activity.c.start <= last))


def _grouped(entries: Iterable[Entry]) -> dict[tuple[int, str, int, str], _Durations]:
    # This loop is all that is done for each call. The next is for each group, of which a batch has few.
    alike: defaultdict[tuple[int, str, str | None, str], list[float]] = defaultdict(list)
    for began, agent, method, _, mount, outcome, duration_ms, _, _ in entries:
        if not method.startswith("admin/"):
            alike[began // 60_000_000, agent, mount, outcome].append(duration_ms)
    totals: defaultdict[tuple[int, str, int, str], _Durations] = defaultdict(lambda: defaultdict(list))
    now = time.time()
    for (minute, agent, mount, ending), durations in alike.items():
        for grain, kept_for in _KEPT_FOR.items():
            if (start := minute * _MINUTE // grain * grain) > now - kept_for:
                totals[grain, "agent", start, agent][ending] += durations
                totals[grain, "mount", start, mount or ""][ending] += durations
    return totals


def _figures(durations: _Durations) -> Iterator[float]:
    timed = sorted(durations["ok"] + durations["error"])
    yield timed[-1] if timed else 0
    yield sum(timed)
    yield sum(map(len, durations.values()))
    yield len(durations["error"])
    yield len(durations["denied"]) + len(durations["limited"])
    yield from (b - a for a, b in pairwise([0, *(bisect_right(timed, end) for end in _BIN_ENDS)]))


def _series(name: str, starts: range, *parts: dict[int, list[Any]]) -> Series:
    series = Series(name, [], [], [], [], [])
    for start in starts:
        rows = [part[start] for part in parts if start in part] or [[0] * (2 + len(_COUNTS))]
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
    low, high = _BIN_ENDS[index - 1] if index else 0, min(_BIN_ENDS[index], slowest)
    return high - (high - low) * (so_far[index] - rank) / bins[index]
