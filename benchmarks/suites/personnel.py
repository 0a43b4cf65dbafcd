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
_CHANGES, _DESKS = "changes.csv", "desks.csv"
_SETTLING = 5
"""Seconds from a start in which the gateway prepares for counts."""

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
    **{
        f"`{tool}` by `{by}`": ToolCall(f"staff_{tool}", arguments | {"by": by}, '"groups":[{')
        for by in ("manager_id", "salary")
        for tool, arguments in [
            ("headcount", {}),
            ("statistics", {"measure": "tenure"}),
            ("turnover", {"start": "2020-01-01", "end": "2020-12-31"}),
        ]
    },
    "`list_departments`": ToolCall("staff_list_departments", {}, '"Engineering"'),
    "`changes`": ToolCall("staff_changes", {}, '"updated"'),
    "`changes` to one field": ToolCall("staff_changes", {"field": "department"}, '"updated"'),
    "`changes` of one person": ToolCall("staff_changes", {"id": "000001"}, '"created"'),
    "`org_chart` of one person, two levels": ToolCall(
        "staff_org_chart", {"id": "000001", "depth": 2}, '"000001"'
    ),
    "`org_chart`, from the top": ToolCall("staff_org_chart", {}, '"000001"'),
}
_NEW_COLUMN = ToolCall("staff_changes", {"field": "extra.Desk"}, f'"total":{PEOPLE}')
_FIRST_COUNT = f"The first count, {_SETTLING} s after a start"


@dataclass(frozen=True)
class _Figures:
    importing: float
    # Milliseconds, by kind of call.
    firsts: dict[str, float]
    searches: dict[str, list[float]]
    others: dict[str, float]


def run(bench: Bench) -> Report:
    staff, export = LargeStaff(PEOPLE), bench.new_folder() / "staff.csv"
    staff.write(export)
    staff.write_changes(export.with_name(_CHANGES))
    staff.write_desks(export.with_name(_DESKS))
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
    others += [(f"{name}, ms", *(f"{each.firsts[name]:.0f}" for each in both)) for name in sqlite.firsts]
    others += [(f"{name}, ms", *(f"{each.others[name]:.0f}" for each in both)) for name in sqlite.others]
    targets = [Target("SQLite: import, s", sqlite.importing, 30)]
    for name, each in ("SQLite", sqlite), ("PostgreSQL", postgres):
        slowest = max(map(_p95, each.searches.values()))
        targets.append(Target(f"{name}: the slowest kind of search, p95, ms", slowest, 50))
        targets.append(Target(f"{name}: the slowest other call, median, ms", max(each.others.values()), 100))
        targets.append(Target(f"{name}: a process's first count, ms", each.firsts[_FIRST_COUNT], 100))
    columns = ("Search, ms", "SQLite, median", "SQLite, p95", "PostgreSQL, median", "PostgreSQL, p95")
    more = Table(("Other work", "SQLite", "PostgreSQL"), others)
    return Report(f"A staff of {PEOPLE:,}", columns, rows, targets, [more])


def _measure(bench: Bench, config: str, export: Path, searches: dict[str, list[dict[str, Any]]]) -> _Figures:
    program = programs.regleta(bench, config)
    importing = import_staff(program.folder, export)
    import_staff(program.folder, export.with_name(_CHANGES))
    everyone = ToolCall("staff_search_employees", {"status": "all"}, f'"total":{PEOPLE}')
    count, lookup = _OTHER_CALLS["`statistics` of tenure"], _OTHER_CALLS["`changes` of one person"]
    with serving(bench, program, everyone, patient=True) as server:
        firsts = {
            "A plain `headcount`, straight after a start": server.seconds_for(
                ToolCall("staff_headcount", {}, '"total"')
            ),
            "Another count, straight after a start": server.seconds_for(count),
        }
    with serving(bench, program, everyone, patient=True) as server:
        settled, meanwhile = time.monotonic() + _SETTLING, []
        while time.monotonic() < settled:
            meanwhile.append(server.seconds_for(lookup))
            time.sleep(0.1)
        firsts[f"The slowest lookup in the first {_SETTLING} s"] = max(meanwhile)
        firsts[_FIRST_COUNT] = server.seconds_for(count)
        times = {kind: [_search(server, each) for each in asked] for kind, asked in searches.items()}

        def usual(call: ToolCall) -> float:
            return median(server.seconds_for(call) for _ in range(bench.rounds)) * 1000

        others = {name: usual(call) for name, call in _OTHER_CALLS.items()}
        import_staff(program.folder, export.with_name(_DESKS))
        others["`changes` to an extra column that everyone has"] = usual(_NEW_COLUMN)
    return _Figures(importing, {name: seconds * 1000 for name, seconds in firsts.items()}, times, others)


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
