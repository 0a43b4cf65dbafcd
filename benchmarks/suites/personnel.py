"""The personnel plugin with 100,000 people: the import command, then questions through the gateway."""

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
_CHANGES = "changes.csv"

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
    "`headcount` of a past day, by department": ToolCall(
        "staff_headcount", {"by": "department", "on": "2020-01-01"}, '"Engineering"'
    ),
    "`headcount` with filters": ToolCall(
        "staff_headcount", {"by": "department", "title": "engineer", "location": "madrid"}, '"Engineering"'
    ),
    "`statistics` of salary, by department": ToolCall(
        "staff_statistics", {"measure": "salary", "by": "department"}, '"Engineering"'
    ),
    "`statistics` of tenure": ToolCall("staff_statistics", {"measure": "tenure"}, '"median"'),
    "`turnover` of a year, by department": ToolCall(
        "staff_turnover", {"start": "2020-01-01", "end": "2020-12-31", "by": "department"}, '"Engineering"'
    ),
    "`list_departments`": ToolCall("staff_list_departments", {}, '"Engineering"'),
    "`changes`": ToolCall("staff_changes", {}, '"updated"'),
    "`changes` to one field": ToolCall("staff_changes", {"field": "department"}, '"updated"'),
    "`changes` of one person": ToolCall("staff_changes", {"id": "000001"}, '"created"'),
    "`org_chart` of one person, two levels": ToolCall(
        "staff_org_chart", {"id": "000001", "depth": 2}, '"000001"'
    ),
    "`org_chart`, from the top": ToolCall("staff_org_chart", {}, '"000001"'),
}


@dataclass(frozen=True)
class _Figures:
    importing: float
    first_count: float
    first_statistics: float
    # Milliseconds, by kind of call.
    searches: dict[str, list[float]]
    others: dict[str, float]


def run(bench: Bench) -> Report:
    staff, export = LargeStaff(PEOPLE), bench.new_folder() / "staff.csv"
    staff.write(export)
    staff.write_changes(export.with_name(_CHANGES))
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
    others += [
        ("A process's first plain `headcount`, ms", *(f"{each.first_count * 1000:.0f}" for each in both))
    ]
    others += [("Its first other count, s", *(f"{each.first_statistics:.1f}" for each in both))]
    others += [(f"{name}, ms", *(f"{each.others[name]:.0f}" for each in both)) for name in _OTHER_CALLS]
    targets = [Target("SQLite: import, s", sqlite.importing, 30)]
    for name, each in ("SQLite", sqlite), ("PostgreSQL", postgres):
        slowest = max(map(_p95, each.searches.values()))
        targets.append(Target(f"{name}: the slowest kind of search, p95, ms", slowest, 50))
        targets.append(Target(f"{name}: the slowest other call, median, ms", max(each.others.values()), 100))
    columns = ("Search, ms", "SQLite, median", "SQLite, p95", "PostgreSQL, median", "PostgreSQL, p95")
    more = Table(("Other work", "SQLite", "PostgreSQL"), others)
    return Report(f"A staff of {PEOPLE:,}", columns, rows, targets, [more])


def _measure(bench: Bench, config: str, export: Path, searches: dict[str, list[dict[str, Any]]]) -> _Figures:
    program = programs.regleta(bench, config)
    importing = import_staff(program.folder, export)
    import_staff(program.folder, export.with_name(_CHANGES))
    everyone = ToolCall("staff_search_employees", {"status": "all"}, f'"total":{PEOPLE}')
    with serving(bench, program, everyone, patient=True) as server:
        times = {kind: [_search(server, each) for each in asked] for kind, asked in searches.items()}
        first_count = server.seconds_for(ToolCall("staff_headcount", {}, '"total"'))
        first_statistics = server.seconds_for(_OTHER_CALLS["`statistics` of tenure"])
        others = {
            name: median(server.seconds_for(call) for _ in range(bench.rounds)) * 1000
            for name, call in _OTHER_CALLS.items()
        }
    return _Figures(importing, first_count, first_statistics, times, others)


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
