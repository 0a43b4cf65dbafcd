"""`discovery = "search"`: how well and how quickly tools are found, and how much less a model reads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from statistics import fmean, median, quantiles
from typing import Any

from benchmarks import programs, readiness, tool_sets
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Floor, Report, Table, Target
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import ToolCall
from benchmarks.tool_sets import PlainBM25, Task, Tools, recall

MANY = 5_000
BYTES_PER_TOKEN = 4

# With a tool denied, as an agent that may use everything is searched for a little sooner.
_CONFIG = (
    'plugins = []\ndata_dir = "data"\n[agents.anonymous]\nallow = ["*"]\ndiscovery = "search"\ndeny = {}\n'
)


def run(bench: Bench) -> Report:
    small, queries = tool_sets.mcpproxy()
    large, by_step, whole = tool_sets.livemcpbench()
    sets = {
        "mcpproxy": (small, {"mcpproxy": (queries, 0.8)}),
        "LiveMCPBench": (
            large,
            {"LiveMCPBench, by step": (by_step, 0.7), "LiveMCPBench, whole questions": (whole, 0.0)},
        ),
    }
    rows, tokens = [], []
    targets: list[Target | Floor] = []
    for source, (tools, cases) in sets.items():
        with _gateway(bench, tools) as server:
            for name, (tasks, floor) in cases.items():
                ours, plain = recall(tasks, partial(_names, server)), recall(tasks, PlainBM25(tools).search)
                rows.append((name, str(len(tasks)), f"{ours:.3f}", f"{plain:.3f}"))
                if floor:
                    targets.append(Floor(f"Recall@5 on {name}", ours, floor))
            tokens.append((source, *_reading(server, tools, next(iter(cases.values()))[0])))

    questions = [task.queries[0] for task in whole]
    kinds = {
        "one step": [query for task in by_step for query in task.queries],
        "a whole question": questions,
        "1,000 characters": [" ".join(questions[at:] + questions)[:1000] for at in range(len(questions))],
    }
    times = []
    with _gateway(bench, _multiplied(large), denied="*-0_get*") as server:
        times.append(("The first, which indexes", f"{server.seconds_for(_search('file')) * 1000:,.0f}", ""))
        for kind, texts in kinds.items():
            taken = [server.seconds_for(_search(text)) * 1000 for text in texts * bench.rounds]
            slow = quantiles(taken, n=20)[-1]
            times.append((kind.capitalize(), f"{median(taken):.1f}", f"{slow:.1f}"))
            targets.append(Target(f"Searching {MANY:,} tools for {kind}, p95, ms", slow, 10))
    tables = [
        Table((f"Search among {MANY:,} tools", "p50, ms", "p95, ms"), times),
        Table(("Tokens, estimated", "Full list", "The two tools", "A task's results", "Saved"), tokens),
    ]
    return Report("Searching tools", ("Set", "Tasks", "Recall@5", "Plain BM25"), rows, targets, tables)


@contextmanager
def _gateway(bench: Bench, tools: Tools, denied: str | None = None) -> Iterator[Server]:
    mounts = "".join(f'[mounts.{mount}]\nplugin = "shelf"\n' for mount in tools)
    program = programs.regleta(bench, _CONFIG.format([denied] if denied else []) + mounts)
    programs.install_plugin(program, "shelf")
    for mount, listed in tools.items():
        (program.folder / f"{mount}.json").write_text(json.dumps(listed))
    # A refused search, so that the first real one is still to come.
    with serving(bench, program, ToolCall("regleta_search_tools", {}, "must be text")) as server:
        readiness.wait_for_mounts(server)
        if sum(mount["tools"] for mount in server.get("/admin/api/mounts?limit=1000")["items"]) != sum(
            len({tool["name"] for tool in listed}) for listed in tools.values()
        ):
            raise BenchError("The gateway does not have all of the set's tools.")
        yield server


def _multiplied(tools: Tools) -> Tools:
    """`MANY` tools, from copies of these."""
    copies = ((f"{mount}-{n}", tool) for n in count() for mount, listed in tools.items() for tool in listed)
    many: Tools = {}
    for mount, tool in islice(copies, MANY):
        many.setdefault(mount, []).append(tool)
    return many


def _reading(server: Server, tools: Tools, tasks: list[Task]) -> list[str]:
    full = _tokens(
        [it | {"name": f"{mount}_{it['name']}"} for mount, listed in tools.items() for it in listed]
    )
    two = _tokens(server.tools())
    found = fmean(sum(_tokens(server.structured(_search(query))) for query in task.queries) for task in tasks)
    return [*(f"{tokens:,.0f}" for tokens in (full, two, found)), f"{1 - (two + found) / full:.0%}"]


def _tokens(value: Any) -> float:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()) / BYTES_PER_TOKEN


def _names(server: Server, query: str) -> list[str]:
    return [tool["name"] for tool in server.structured(_search(query))["tools"]]


def _search(query: str) -> ToolCall:
    return ToolCall("regleta_search_tools", {"query": query, "limit": 5}, '"structuredContent":')
