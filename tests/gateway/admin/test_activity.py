import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from datetime import timedelta
from statistics import mean

import pytest
from sqlalchemy import create_engine, func, select

from regleta.admin import queries, retention
from regleta.store import audit, migrations, tables
from regleta.store.audit import Entry
from regleta.store.tables import now
from tests.support.postgres import throwaway_postgres

DAY = 86_400
SPANS = {"15m": 900, "1h": 3600, "6h": 21_600, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
OUTCOMES = ["ok"] * 5 + ["error", "denied", "limited", "pending", "cancelled"]


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request):
    if request.param == "sqlite":
        yield create_engine("sqlite:///store.db", connect_args={"timeout": 60})
        return
    with throwaway_postgres() as server:
        engine = create_engine("postgresql+psycopg:" + server.create().partition(":")[2])
        yield engine
        engine.dispose()


def some_calls(count):
    dice = random.Random(8)
    for _ in range(count):
        began = time.time() - dice.random() * dice.choice([60, *SPANS.values(), 40 * DAY])
        agent, mount = dice.choice("abc"), dice.choice([None, None, *"mnopqrstuv"])
        took = dice.lognormvariate(2, 3)
        yield Entry(int(began * 10**6), agent, "tools/call", "x", mount, dice.choice(OUTCOMES), took)


def check(series, calls, starts, step):
    buckets = {start: [] for start in starts}
    for call in calls:
        buckets[call.time // 10**6 // step * step].append(call)
    for index, inside in enumerate(buckets.values()):
        outcomes = Counter(call.outcome for call in inside)
        assert series.calls[index] == len(inside)
        assert series.errors[index] == outcomes["error"]
        assert series.refused[index] == outcomes["denied"] + outcomes["limited"]
        if timed := sorted(call.duration_ms for call in inside if call.outcome in ("ok", "error")):
            assert series.mean_ms[index] == pytest.approx(mean(timed), abs=0.001)
            p95 = timed[math.ceil(len(timed) * 0.95) - 1]
            assert series.p95_ms[index] == pytest.approx(p95, abs=0.001)
        else:
            assert series.mean_ms[index] is series.p95_ms[index] is None
    assert astuple(series.latency) == pytest.approx((*true_latency(calls), True), abs=0.001)


def true_latency(calls):
    timed = sorted(call.duration_ms for call in calls if call.outcome in ("ok", "error"))
    ranks = (math.ceil(len(timed) * percent / 100) for percent in (50, 95))
    return len(timed), *(timed[rank - 1] if timed else None for rank in ranks)


def test_the_percentiles_of_many_calls_are_close_and_outlast_their_rows(engine):
    dice, began = random.Random(3), int(time.time() * 10**6)
    kinds = [("ok", 291), ("cancelled", 9000), ("error", 270), ("pending", 30_000)] * 3000
    calls = [
        Entry(
            began - dice.randrange(10**9),
            "a",
            "tools/call",
            "x",
            "m",
            outcome,
            ms * dice.lognormvariate(0, 0.3),
        )
        for outcome, ms in kinds
    ]
    with engine.begin() as connection:
        migrations.bring_up_to_date(connection)
        audit.add(connection, sorted(calls))
        sampled = queries.activity_over(connection, "1h", "mount").total.latency
        connection.execute(tables.audit.delete())
        counted = queries.activity_over(connection, "1h", "mount").total.latency
    finished, median, p95 = true_latency(calls)
    assert (sampled.finished, sampled.exact, counted.exact) == (finished, False, False)
    assert (sampled.median_ms, sampled.p95_ms) == pytest.approx((median, p95), rel=0.03)
    assert median / 2 < counted.median_ms < median * 2


def test_the_totals_of_several_writers_agree_with_the_rows(engine):
    calls = list(some_calls(3000))
    with engine.begin() as connection:
        migrations.bring_up_to_date(connection)

    def write(start):
        with engine.begin() as connection:
            audit.add(connection, [*calls[start : start + 250], Entry.of_change("a", "reload", "config")])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(0, len(calls), 250)))
    with engine.begin() as connection:
        retention.prune_activity(connection, None)
        for span, length in SPANS.items():
            for by, count in (("agent", 3), ("mount", 9)):
                found = queries.activity_over(connection, span, by)
                starts, step = [int(start.timestamp()) for start in found.times], found.step_seconds
                assert (len(starts) * step, len(found.series)) == (length, count)
                shown = [call for call in calls if call.time >= starts[0] * 10**6]
                check(found.total, shown, starts, step)
                named = [(getattr(call, by) or "(none)", call) for call in shown]
                counts = Counter(name for name, _ in named)
                busiest = [series.name for series in found.series[:8]]
                assert [counts[name] for name in busiest] == sorted(counts.values(), reverse=True)[:8]
                for series in found.series:
                    own = [c for name, c in named if series.name == (name if name in busiest else "(other)")]
                    check(series, own, starts, step)

        retention.prune_activity(connection, now() - timedelta(days=2))
        oldest = connection.scalar(select(func.min(tables.activity.c.start)))
        assert 2 * DAY - 7200 < time.time() - oldest < 2 * DAY + 7260


def test_calls_of_every_process_are_in_the_activity(serve, regleta):
    served = serve('plugins = ["template"]')
    served.call("greet", {"name": "Ana"})
    served.call("absent")
    regleta("call", "greet", "name=Eva")

    def counted(by):
        found = served.get(f"/admin/api/activity?span=15m&by={by}").json()
        return {it["name"]: (sum(it["calls"]), sum(it["errors"])) for it in found["series"]}

    assert counted("mount") == {"template": (2, 0), "(none)": (1, 1)}
    assert counted("agent") == {"anonymous": (2, 1), "admin": (1, 0)}
