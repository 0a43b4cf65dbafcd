"""Running totals of the audit's calls, so that a chart of a month does not read a month of rows."""

from __future__ import annotations

import math
import operator
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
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

_Endings = list[tuple[str, float]]
"""Each call's outcome and duration."""
_Figures = tuple[float, ...]
"""The slowest and the total duration, and then `_COUNTS`."""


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
    rows = [key + figures for key, figures in sorted(_totals(entries).items())]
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


def _totals(entries: Iterable[Entry]) -> dict[tuple[int, str, int, str], _Figures]:
    # This loop is all that is done for each call. The rest is for each agent and mount in the batch.
    by_minute: defaultdict[tuple[int, str, str], _Endings] = defaultdict(list)
    for began, agent, method, _, mount, outcome, duration_ms, _, _ in entries:
        if not method.startswith("admin/"):
            minute, ending = began // 60_000_000, (outcome, duration_ms)
            by_minute[minute, "agent", agent].append(ending)
            by_minute[minute, "mount", mount or ""].append(ending)
    totals: dict[tuple[int, str, int, str], _Figures] = {}
    now = time.time()
    for (minute, dimension, name), endings in by_minute.items():
        figures = _figures(endings)
        for grain, kept_for in _KEPT_FOR.items():
            if (start := minute * _MINUTE // grain * grain) > now - kept_for:
                key = grain, dimension, start, name
                totals[key] = _together(totals[key], figures) if key in totals else figures
    return totals


def _figures(endings: _Endings) -> _Figures:
    timed, bins, errors, refused = [], [0] * len(_BIN_ENDS), 0, 0
    for outcome, duration_ms in endings:
        if outcome in ("ok", "error"):
            timed.append(duration_ms)
            bins[bisect_left(_BIN_ENDS, duration_ms)] += 1
            errors += outcome == "error"
        else:
            refused += outcome in ("denied", "limited")
    return (max(timed, default=0), sum(timed), len(endings), errors, refused, *bins)


def _together(one: _Figures, other: _Figures) -> _Figures:
    return (max(one[0], other[0]), *map(operator.add, one[1:], other[1:]))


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
