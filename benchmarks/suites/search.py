"""`discovery = "search"`: how well and how quickly tools are found, and how much less a model reads."""

import json
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count, islice
from statistics import fmean, median, quantiles
from typing import Any

from benchmarks import programs, readiness, tool_sets
from benchmarks.bench import Bench, BenchError
from benchmarks.manuals import data_path
from benchmarks.report import Floor, Report, Table, Target
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import ToolCall
from benchmarks.tool_sets import PlainBM25, Task, Tools, recall

MANY = 5_000
BYTES_PER_TOKEN = 4
EMBEDDING_SECONDS = 600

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
        with _gateway(bench, tools) as server, _gateway(bench, tools, by_meaning=True) as fusing:
            for name, (tasks, floor) in cases.items():
                ours, plain = recall(tasks, partial(_names, server)), recall(tasks, PlainBM25(tools).search)
                fused = recall(tasks, partial(_names, fusing))
                rows.append((name, str(len(tasks)), f"{ours:.3f}", f"{fused:.3f}", f"{plain:.3f}"))
                targets.append(Floor(f"Recall@5 with embeddings on {name}", fused, ours))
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
    many, denied, by_words = _multiplied(large), "*-0_get*", {}
    with _gateway(bench, many, denied) as server:
        times.append(("The first, which indexes", f"{server.seconds_for(_search('file')) * 1000:,.0f}", ""))
        for kind, texts in kinds.items():
            usual, slow = _milliseconds(server, texts * bench.rounds)
            by_words[kind] = slow
            times.append((kind.capitalize(), f"{usual:.1f}", f"{slow:.1f}"))
            targets.append(Target(f"Searching {MANY:,} tools for {kind}, p95, ms", slow, 10))
    with _gateway(bench, many, denied, by_meaning=True) as server:
        for kind, texts in kinds.items():
            usual, slow = _milliseconds(server, texts)  # Once each, as a repeated query may be cached.
            times.append((f"{kind.capitalize()}, with embeddings", f"{usual:.1f}", f"{slow:.1f}"))
            targets.append(Target(f"What embeddings add for {kind}, p95, ms", slow - by_words[kind], 20))
    tables = [
        Table((f"Search among {MANY:,} tools", "p50, ms", "p95, ms"), times),
        Table(("Tokens, estimated", "Full list", "The two tools", "A task's results", "Saved"), tokens),
        Table(("Table search", "Questions", "Recall@5", "With embeddings"), [_table_search(bench)]),
    ]
    columns = ("Set", "Tasks", "Recall@5", "With embeddings", "Plain BM25")
    return Report("Searching tools", columns, rows, targets, tables)


def _milliseconds(server: Server, queries: list[str]) -> tuple[float, float]:
    """The median and the 95th percentile."""
    taken = [server.seconds_for(_search(query)) * 1000 for query in queries]
    return median(taken), quantiles(taken, n=20)[-1]


@contextmanager
def _gateway(
    bench: Bench, tools: Tools, denied: str | None = None, *, by_meaning: bool = False
) -> Iterator[Server]:
    mounts = "".join(f'[mounts.{mount}]\nplugin = "shelf"\n' for mount in tools)
    embeddings = "[embeddings]\n" if by_meaning else ""
    program = programs.regleta(bench, _CONFIG.format([denied] if denied else []) + mounts + embeddings)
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
        if by_meaning:
            _wait_for_vectors(server, _search("read a file"))
        yield server


def _wait_for_vectors(server: Server, search: ToolCall) -> None:
    deadline = time.monotonic() + EMBEDDING_SECONDS
    while note := server.structured(search).get("note"):
        if time.monotonic() > deadline:
            raise BenchError(note)
        time.sleep(1)


def _table_search(bench: Bench) -> tuple[str, ...]:
    """Spider's schemas as one database. A question needs the tables that its gold SQL reads."""
    folder, path = data_path("sql/spider-en"), bench.new_folder() / "spider.db"
    merged_names: dict[tuple[str, str], str] = {}
    with closing(sqlite3.connect(path)) as merged:
        for file in sorted(folder.glob("db/*.sqlite")):
            merged.execute("ATTACH ? AS part", [str(file)])
            listed = "SELECT name FROM part.sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            for (table,) in merged.execute(listed).fetchall():
                name = table.lower() + "_" * sum(table.lower() == other for _, other in merged_names)
                merged.execute(f'CREATE TABLE main."{name}" AS SELECT * FROM part."{table}"')
                merged_names[file.stem, table.lower()] = name
            merged.execute("DETACH part")
    tasks = []
    for case in map(json.loads, (folder / "dev.jsonl").read_bytes().splitlines()):
        read = set(re.findall(r"\b(?:from|join)\s+(\w+)", case["sql"].lower()))
        tasks.append(Task([case["question"]], [{merged_names[case["db"], table]} for table in read]))
    mount = f'plugins = []\n[mounts.db]\nplugin = "sql"\nsettings = {{ url = "{path}" }}\n'
    recalls = []
    for config in (mount, f"{mount}[embeddings]\n"):
        with serving(bench, programs.regleta(bench, config), _list_tables("singer"), patient=True) as server:
            _wait_for_vectors(server, _list_tables("singer"))
            recalls.append(f"{recall(tasks, partial(_tables, server)):.3f}")
    return f"Spider, {len(merged_names)} tables", str(len(tasks)), *recalls


def _tables(server: Server, question: str) -> list[str]:
    return [table["name"] for table in server.structured(_list_tables(question))["tables"][:5]]


def _list_tables(search: str) -> ToolCall:
    return ToolCall("db_list_tables", {"search": search}, '"tables":')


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
