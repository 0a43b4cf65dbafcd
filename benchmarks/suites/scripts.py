"""Scripts: their time beside FastMCP's code mode, and the context that one saves on a real job."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import peers, programs
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Report, Table, Target, spread
from benchmarks.servers import Server, serving
from benchmarks.staff import LargeStaff
from benchmarks.suites.personnel import import_staff
from benchmarks.tool_calls import ToolCall, greet

CALLS = 50
"""In the longer script. FastMCP allows no more by default."""
REPEATS = 20
PEOPLE = 1_000
EXPENSES = 10_000

_RUN = "regleta_run_code"
_AGENT = """
[agents.bench]
allow = ["template", "books", "staff"]
deny = ["*_health_check"]
rate = "100000000/hour"
discovery = "code"
"""
_JOB_MOUNTS = """
plugins = []
[mounts.staff]
plugin = "personnel"
[mounts.books]
plugin = "sql"
settings = { url = "books.db" }
"""
_SUMS = "select employee_id, sum(cents) from expenses group by 1 order by 1 limit 200 offset "
_EVERYONE = {"status": "all", "limit": 200}
_JOB = f"""
department, cursor = {{}}, None
while True:
    page = await call("staff_search_employees", {{"status": "all", "limit": 200, "cursor": cursor}})
    for person in page["items"]:
        department[person["id"]] = person["department"]
    if not (cursor := page["next"]):
        break
totals, offset = {{}}, 0
while rows := (await call("books_query", {{"sql": f"{_SUMS}{{offset}}"}}))["rows"]:
    for id, cents in rows:
        totals[department[id]] = totals.get(department[id], 0) + cents
    offset += len(rows)
totals
"""


def run(bench: Bench) -> Report:
    times = _times(bench)
    rows = [(name, *(spread(it, 2) for it in both)) for name, both in times.items()]
    targets = [
        Target(f"{what}, as a share of FastMCP's time", median(ours) / median(theirs), 0.5)
        for what, ours, theirs in zip(("A script", "A call in it"), *times.values(), strict=True)
    ]
    return Report("Scripts", ("Server", "A script, ms", "A call in it, ms"), rows, targets, [_job(bench)])


def _times(bench: Bench) -> dict[str, tuple[list[float], list[float]]]:
    """For each server and round, the milliseconds of a script with no call, and of each call in a loop."""
    regleta = programs.guarded_regleta(bench, programs.SAMPLES + _AGENT)
    fastmcp = replace(peers.on_peer(bench, "fastmcp", "fastmcp_code_mode.py"), name="FastMCP")
    contenders = (
        (regleta, _scripts(_RUN, "call", programs.issue_key(regleta, "bench"))),
        (fastmcp, _scripts("execute", "call_tool", None)),
    )
    with ExitStack() as running:
        servers = {
            program.name: (running.enter_context(serving(bench, program, both[1], patient=True)), both)
            for program, both in contenders
        }

        def measure(name: str) -> tuple[float, float]:
            server, both = servers[name]
            bare, looping = (median(server.seconds_for(it) for _ in range(REPEATS)) * 1000 for it in both)
            return bare, (looping - bare) / CALLS

        samples = bench.interleave(servers, measure)
    return {name: ([it[0] for it in taken], [it[1] for it in taken]) for name, taken in samples.items()}


def _scripts(tool: str, function: str, key: str | None) -> tuple[ToolCall, ToolCall]:
    hello = greet()
    loop = (
        f"right = 0\nfor _ in range({CALLS}):\n"
        f"    right += int({hello.expected!r} in str(await {function}({hello.tool!r}, {hello.arguments})))\n"
        "f'{right} were right'"
    )
    return (
        ToolCall(tool, {"code": "f'The sum is {sum(range(100))}'"}, "The sum is 4950", key=key),
        ToolCall(tool, {"code": loop}, f"{CALLS} were right", key=key),
    )


@dataclass
class _Context:
    """Counts what a model would write and read: each call's name and arguments, and its result's text."""

    server: Server
    key: str
    calls: int = 0
    written: int = 0
    read: int = 0

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        answer = self.server.check(ToolCall(tool, arguments, '"structuredContent"', key=self.key))
        result = json.loads(answer)["result"]
        self.calls += 1
        self.written += len((tool + json.dumps(arguments)).encode())
        self.read += sum(len(block["text"].encode()) for block in result["content"])
        return result["structuredContent"]


def _job(bench: Bench) -> Table:
    """What did each department spend? Expenses are in a database, and departments in personnel."""
    program = programs.guarded_regleta(bench, _JOB_MOUNTS + _AGENT)
    staff = LargeStaff(PEOPLE)
    staff.write(export := program.folder / "staff.csv")
    import_staff(program.folder, export)
    expected = _write_expenses(program.folder / "books.db", staff)
    key = programs.issue_key(program, "bench")
    first = ToolCall("staff_search_employees", {"status": "all"}, f'"total":{PEOPLE}', key=key)
    with serving(bench, program, first, patient=True) as server:
        direct, scripted = _Context(server, key), _Context(server, key)
        answers = _call_by_call(direct), scripted.call(_RUN, {"code": _JOB})["result"]
    if not answers[0] == answers[1] == expected:
        raise BenchError(f"The job's answers differ: {answers}, where the data has {expected}.")
    rows = [
        (name, *(f"{count:,}" for count in (it.calls, it.written, it.read, it.written + it.read)))
        for name, it in (("Call by call", direct), ("With a script", scripted))
    ]
    job = f"{EXPENSES:,} expenses of {PEOPLE:,} people, by department"
    return Table((job, "Calls", "Bytes written", "Bytes read", "Bytes in all"), rows)


def _call_by_call(context: _Context) -> dict[str, int]:
    """With the largest pages, and sums that the database has made. The joining is left to the model."""
    pages = [context.call("staff_search_employees", _EVERYONE)]
    while cursor := pages[-1]["next"]:
        pages.append(context.call("staff_search_employees", _EVERYONE | {"cursor": cursor}))
    department = {person["id"]: person["department"] for page in pages for person in page["items"]}
    totals, offset = Counter[str](), 0
    while rows := context.call("books_query", {"sql": f"{_SUMS}{offset}"})["rows"]:
        for id, cents in rows:
            totals[department[id]] += cents
        offset += len(rows)
    return dict(totals)


def _write_expenses(path: Path, staff: LargeStaff) -> dict[str, int]:
    """Fictional ones. Gives each department's total."""
    rng, totals = random.Random(0), Counter[str]()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("create table expenses (employee_id text, cents integer)")
        for person in rng.choices(staff.rows, k=EXPENSES):
            cents = rng.randrange(500, 50_000)
            database.execute("insert into expenses values (?, ?)", (person["Employee ID"], cents))
            totals[person["Department"]] += cents
    return dict(totals)
