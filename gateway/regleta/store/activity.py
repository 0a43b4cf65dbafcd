"""Running totals of the audit's calls, so that a chart of a month does not read a month of rows."""

from __future__ import annotations

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sqlalchemy import BigInteger, Connection, case, cast, func, select

from regleta.store.audit import prune_activity
from regleta.store.tables import LATENCY_BINS, activity, by_code_point, moment

if TYPE_CHECKING:
    pass

Span = Literal["15m", "1h", "6h", "24h", "7d", "30d"]
By = Literal["mount", "agent"]

prune = prune_activity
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
# Each bin ends at twice the one before, from a quarter of a millisecond. The last has no end.
_BIN_ENDS = (*(2.0**power for power in range(-2, len(LATENCY_BINS) - 3)), math.inf)
_COUNTS = ("calls", "errors", "refused", *LATENCY_BINS)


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
