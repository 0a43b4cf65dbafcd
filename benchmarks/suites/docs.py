"""The docs plugin: how well it ranks, and how it fares on ten thousand pages."""

import math
import time
from dataclasses import dataclass
from statistics import fmean, quantiles

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.manuals import LANGUAGES, LargeManual, xquad
from benchmarks.report import Floor, Report, Target
from benchmarks.servers import Program, Server, serving
from benchmarks.tool_calls import ToolCall
from benchmarks.usage import megabytes

FEW, MANY = 1_000, 10_000
INDEXING_TIMEOUT = 300

_CONFIG = """plugins = []
data_dir = "data"
[mounts.manual]
plugin = "docs"
settings = { path = "manual" }
"""


@dataclass(frozen=True)
class _Figures:
    text_megabytes: float
    indexing: float
    restart: float
    megabytes: float
    # The 95th percentile in milliseconds, by kind of query.
    searches: dict[str, float]


def run(bench: Bench) -> Report:
    floors = [
        Floor(f"nDCG@10 on xquad, {name}", _ndcg(bench, code), 0.96) for code, name in LANGUAGES.items()
    ]
    manual = LargeManual()
    few, many = (_measure(bench, manual, pages) for pages in (FEW, MANY))
    growth = MANY / FEW
    targets = [
        Target(f"Indexing {MANY:,} pages, s", many.indexing, 60),
        *(Target(f"Searching them for {kind}, p95, ms", ms, 50) for kind, ms in many.searches.items()),
        Target("Ready after a restart, s", many.restart, 2),
        Target("Indexing time, ten times the pages", many.indexing / few.indexing, growth),
        Target(
            "Search time, ten times the pages",
            max(ms / few.searches[kind] for kind, ms in many.searches.items()),
            growth,
        ),
        Target("Memory, ten times the pages", many.megabytes / few.megabytes, growth),
    ]
    columns = ("Pages", "Text, MB", "Indexing, s", "Restart, s", "Memory, MB")
    rows = [
        (
            f"{pages:,}",
            *(f"{n:.1f}" for n in (each.text_megabytes, each.indexing, each.restart, each.megabytes)),
        )
        for pages, each in ((FEW, few), (MANY, many))
    ]
    return Report("Searching docs", columns, rows, [*floors, *targets])


def _ndcg(bench: Bench, language: str) -> float:
    program = programs.regleta(bench, _CONFIG)
    paragraphs = xquad(language)
    (program.folder / "manual").mkdir()
    for number, paragraph in enumerate(paragraphs):
        (program.folder / f"manual/p{number}.md").write_text(paragraph.text, encoding="utf-8")
    gains = []
    with serving(bench, program, _search("ready"), patient=True) as server:
        _wait_until_indexed(server)
        for number, paragraph in enumerate(paragraphs):
            for question in paragraph.questions:
                pages = [item["page"] for item in server.structured(_search(question))["items"]]
                # One page is right, so the ideal gain is 1.
                right = f"p{number}.md"
                gains.append(1 / math.log2(pages.index(right) + 2) if right in pages else 0)
    return fmean(gains)


def _measure(bench: Bench, manual: LargeManual, pages: int) -> _Figures:
    program = programs.regleta(bench, _CONFIG)
    written = manual.write(program.folder / "manual", pages)
    with serving(bench, program, _search("ready"), patient=True) as server:
        indexing = server.seconds_to_answer + _wait_until_indexed(server)
        searches = {
            kind: quantiles([server.seconds_for(_search(query)) * 1000 for query in queries], n=20)[-1]
            for kind, queries in manual.queries().items()
        }
        memory = megabytes(server.process)
    return _Figures(written / 1e6, indexing, _restart(bench, program, pages), memory, searches)


def _restart(bench: Bench, program: Program, pages: int) -> float:
    with serving(bench, program, _search("ready"), patient=True) as server:
        seconds = server.seconds_to_answer + _wait_until_indexed(server)
        if (found := server.structured(_search("option_"))["total"]) != pages:
            raise BenchError(f"A name that is on all {pages} pages was found on {found}.")
    return seconds


def _wait_until_indexed(server: Server) -> float:
    started = time.perf_counter()
    while any("partial" in note for note in server.structured(_search("ready"))["notes"]):
        if time.perf_counter() - started > INDEXING_TIMEOUT:
            raise BenchError(f"The pages were not indexed within {INDEXING_TIMEOUT} s.")
        time.sleep(0.1)
    return time.perf_counter() - started


def _search(query: str) -> ToolCall:
    return ToolCall("manual_search-manual", {"query": query, "limit": 10}, '"items":')
