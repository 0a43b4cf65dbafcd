"""The personnel plugin with 100,000 people: the import command, then searches through the gateway."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Report, Table, Target
from benchmarks.servers import Server, serving
from benchmarks.staff import LargeStaff
from benchmarks.tool_calls import ToolCall
from tests.support.postgres import throwaway_postgres

PEOPLE = 100_000
IMPORT_TIMEOUT = 300

# The scope gives a search the most to do: more words to match, and more fields to sort by and show.
_CONFIG = """
plugins = []
data_dir = "data"
[agents.anonymous]
allow = ["staff"]
scopes = ["personnel:sensitive"]
[mounts.staff]
plugin = "personnel"
"""
_OTHER_CALLS = {
    "`headcount` by department": ToolCall("staff_headcount", {"by": "department"}, '"Engineering"'),
    "`org_chart` of one person, two levels": ToolCall(
        "staff_org_chart", {"id": "000001", "depth": 2}, '"000001"'
    ),
    "`org_chart`, from the top": ToolCall("staff_org_chart", {}, '"000001"'),
}


@dataclass(frozen=True)
class _Figures:
    importing: float
    # Milliseconds, by kind of call.
    searches: dict[str, list[float]]
    others: dict[str, float]


def run(bench: Bench) -> Report:
    staff, export = LargeStaff(PEOPLE), bench.new_folder() / "staff.csv"
    staff.write(export)
    searches = staff.searches()
    sqlite = _measure(bench, _CONFIG, export, searches)
    with throwaway_postgres() as server:
        settings = f'settings = {{ database_url = "{server.create()}" }}\n'
        postgres = _measure(bench, _CONFIG + settings, export, searches)
    both = sqlite, postgres
    rows = [
        (kind, *(f"{of(each.searches[kind]):.0f}" for each in both for of in (median, _p95)))
        for kind in searches
    ]
    others = [("Import, s", *(f"{each.importing:.1f}" for each in both))]
    others += [(f"{name}, ms", *(f"{each.others[name]:.0f}" for each in both)) for name in _OTHER_CALLS]
    targets = [
        Target("SQLite: import, s", sqlite.importing, 30),
        Target("SQLite: the slowest kind of search, p95, ms", max(map(_p95, sqlite.searches.values())), 50),
    ]
    columns = ("Search, ms", "SQLite, median", "SQLite, p95", "PostgreSQL, median", "PostgreSQL, p95")
    more = Table(("Other work", "SQLite", "PostgreSQL"), others)
    return Report(f"A staff of {PEOPLE:,}", columns, rows, targets, [more])


def _measure(bench: Bench, config: str, export: Path, searches: dict[str, list[dict[str, Any]]]) -> _Figures:
    program = programs.regleta(bench, config)
    importing = import_staff(program.folder, export)
    everyone = ToolCall("staff_search_employees", {"status": "all"}, f'"total":{PEOPLE}')
    with serving(bench, program, everyone, patient=True) as server:
        times = {kind: [_search(server, each) for each in asked] for kind, asked in searches.items()}
        others = {
            name: median(server.seconds_for(call) for _ in range(bench.rounds)) * 1000
            for name, call in _OTHER_CALLS.items()
        }
    return _Figures(importing, times, others)


def import_staff(folder: Path, export: Path) -> float:
    command = [sys.executable, "-m", "regleta", "personnel", "import", str(export)]
    # A developer's own settings would send these people to their real store.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("REGLETA_")}
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=IMPORT_TIMEOUT
    )
    if done.returncode:
        raise BenchError(f"The import failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - started


def _search(server: Server, arguments: dict[str, Any]) -> float:
    return server.seconds_for(ToolCall("staff_search_employees", arguments, '"items":[{')) * 1000


def _p95(times: list[float]) -> float:
    return quantiles(times, n=20, method="inclusive")[-1]
