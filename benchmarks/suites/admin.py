"""The admin API's reads and the console's pages, with 5,000 tools and a million rows in the audit."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, combinations, product
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from benchmarks import programs, readiness
from benchmarks.bench import Bench, BenchError
from benchmarks.console_pages import page_times
from benchmarks.report import Report, Table, Target, spread
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import greet
from regleta.calls import Outcome
from regleta.settings.data_folder import DataFolder
from regleta.store import Store, audit
from regleta.store.audit import Entry

TOOLS, ROWS, DAYS, MOUNTS, AGENTS = 5_000, 1_000_000, 29, 50, 20

_BATCH = 10_000
_OUTCOMES: dict[Outcome, int] = {"ok": 940, "error": 40, "denied": 15, "limited": 5}
# A common value and a rare one. Only the oldest row has the rare ones, so a scan finds it last.
_FILTERS = {
    "agent": ("agent-0", "rare"),
    "mount": ("mount-0", "rare"),
    "outcome": ("ok", "cancelled"),
    "name": ("*_tool_*", "*seldom*", "mount-1_tool_1"),
}


def run(bench: Bench) -> Report:
    program = programs.crowded_regleta(bench, TOOLS)
    _fill(program.folder / ".regleta")
    filters = list(_combinations())
    groups = {
        "A page of tools": ["tools?limit=100"],
        "A search of the tools": ["tools?limit=100&search=repeat+text+49&agent=admin"],
        "All the tools at once": ["tools?limit=10000"],
        "The mounts": ["mounts"],
        "The audit's newest page": ["audit?limit=100"],
        "The audit, one filter": [_audit(each) for each in filters if len(each) == 1],
        "The audit, several filters": [_audit(each) for each in filters if len(each) > 1],
        "The audit, a day of it, filtered": [_audit(each | {"since": "1d"}) for each in filters],
        "Activity, up to a day": _activity("15m", "1h", "6h", "24h"),
        "Activity, 7 and 30 days": _activity("7d", "30d"),
    }
    with serving(bench, program, greet(), patient=True) as gateway:
        readiness.wait_for_mounts(gateway)
        _check_sizes(gateway)
        times = {
            name: [median(_milliseconds(gateway, path) for _ in range(3)) for path in paths]
            for name, paths in groups.items()
        }
        pages = page_times(bench, gateway)
    rows = [(name, str(len(ms)), f"{median(ms):,.0f}", f"{max(ms):,.0f}") for name, ms in times.items()]
    targets = [
        Target("The slowest request, ms", max(map(max, times.values())), 500),
        Target("The slowest page's median, s", max(map(median, pages.values())) / 1000, 1),
    ]
    loads = Table(("Console page", "First load, ms"), [(name, spread(ms)) for name, ms in pages.items()])
    columns = ("Request", "Variants", "Median, ms", "Slowest, ms")
    return Report("The admin API on 5,000 tools and a million audit rows", columns, rows, targets, [loads])


def _fill(folder: Path) -> None:
    with closing(Store(DataFolder(folder).store_file)) as store:
        for batch in _batches():
            store.read_now(audit.add, batch)  # No other process has the store yet, so it needs no lock.


def _batches() -> Iterator[list[Entry]]:
    dice = random.Random(8)
    gap = DAYS * 86_400 * 10**6 // ROWS
    first = time.time_ns() // 1000 - gap * ROWS
    yield [Entry(first, "rare", "tools/call", "rare_seldom", "rare", "cancelled")]

    def skewed(count: int) -> list[int]:
        weights = list(accumulate(1 / rank for rank in range(1, count + 1)))
        return dice.choices(range(count), cum_weights=weights, k=_BATCH)

    for start in range(0, ROWS, _BATCH):
        outcomes = dice.choices(list(_OUTCOMES), list(_OUTCOMES.values()), k=_BATCH)
        drawn = zip(skewed(AGENTS), skewed(MOUNTS), skewed(TOOLS // MOUNTS), outcomes, strict=True)
        yield [
            Entry(
                first + number * gap,
                f"agent-{agent}",
                "tools/call",
                f"mount-{mount}_tool_{tool}",
                f"mount-{mount}",
                outcome,
                dice.expovariate(1 / 40),
            )
            for number, (agent, mount, tool, outcome) in enumerate(drawn, start + 1)
        ]


def _combinations() -> Iterator[dict[str, str]]:
    for count in range(1, len(_FILTERS) + 1):
        for names in combinations(_FILTERS, count):
            for values in product(*(_FILTERS[name] for name in names)):
                yield dict(zip(names, values, strict=True))


def _audit(filters: dict[str, str]) -> str:
    return f"audit?limit=100&{urlencode(filters)}"


def _activity(*spans: str) -> list[str]:
    return [f"activity?span={span}&by={by}" for span in spans for by in ("mount", "agent")]


def _check_sizes(gateway: Server) -> None:
    tools = gateway.get("/admin/api/tools?mount=crowd&limit=1")["total"]
    calls = sum(gateway.get("/admin/api/activity?span=30d")["total"]["calls"])
    oldest = gateway.get("/admin/api/audit?name=*seldom*")["items"]
    if tools != TOOLS or calls < ROWS or len(oldest) != 1:
        raise BenchError(f"The gateway has {tools} tools, {calls} calls and {len(oldest)} of the rare row.")


def _milliseconds(gateway: Server, path: str) -> float:
    began = time.perf_counter()
    if "error" in (answer := gateway.get(f"/admin/api/{path}")):
        raise BenchError(f"{path}: {answer['error']}")
    return (time.perf_counter() - began) * 1000
