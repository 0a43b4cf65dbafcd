"""The docs plugin: how well it ranks, and how it fares on ten thousand pages."""

import math
import random
import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean, median, quantiles

import numpy as np

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.manuals import LANGUAGES, LargeManual, xquad
from benchmarks.report import Floor, Report, Target
from benchmarks.servers import Program, Server, serving
from benchmarks.tool_calls import ToolCall
from benchmarks.tool_sets import LONGEST_NAME, livemcpbench
from benchmarks.usage import cpu_seconds, megabytes
from regleta.features.embeddings.local import LocalModel
from regleta.features.embeddings.model import Vectors, normalized
from regleta.features.embeddings.service import EmbeddingService
from regleta.naming import public_name
from regleta.settings.tables import EmbeddingsConfig
from regleta_docs.adapters.folder import MarkdownFolder
from regleta_docs.adapters.index.store import SqliteIndex
from regleta_docs.application import Library
from regleta_docs.domain.contents import Contents
from regleta_docs.domain.queries import Query
from regleta_docs.domain.selection import Selection

FEW, MANY = 1_000, 10_000
PASSAGES = 50_000
INDEXING_TIMEOUT = 300
_EDITS = 20
_LONGEST_QUERY = 10_000

_CONFIG = """plugins = []
data_dir = "data"
[mounts.manual]
plugin = "docs"
settings = { path = "manual" }
"""
_EMBEDDINGS = '[embeddings]\nmodel = "Xenova/all-MiniLM-L6-v2"\n'


@dataclass(frozen=True)
class _Judged:
    pages: dict[str, str]
    queries: list[tuple[str, set[str]]]
    """Each with the paths of the pages that answer it."""


@dataclass(frozen=True)
class _Figures:
    text_megabytes: float
    indexing: float
    restart: float
    megabytes: float
    # The 95th percentile in milliseconds, by kind of query.
    searches: dict[str, float]


def run(bench: Bench) -> Report:
    floors = _quality(bench)
    manual = LargeManual()
    few, many = (_measure(bench, manual, pages) for pages in (FEW, MANY))
    edits = [_one_edit(bench, pages) for pages in (2 * FEW, 2 * MANY)]
    growth = MANY / FEW
    targets = [
        Target(f"Indexing {MANY:,} pages, s", many.indexing, 60),
        *(Target(f"Searching them for {kind}, p95, ms", ms, 50) for kind, ms in many.searches.items()),
        *(
            Target(f"Meaning at {PASSAGES:,} passages adds to a search {kind}, CPU ms", ms, 20)
            for kind, ms in _added_by_meaning(bench).items()
        ),
        Target(f"One edit among {2 * MANY:,} pages, CPU ms", edits[1], 50),
        Target("One edit, ten times the pages", edits[1] / edits[0], 1.5),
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


def _quality(bench: Bench) -> list[Floor]:
    """The weight of meaning was chosen on the even-numbered queries, so the odd ones are shown too."""
    floors = []
    sets = {f"xquad, {name}": (_xquad(code), 0.96) for code, name in LANGUAGES.items()}
    for name, (judged, least) in (sets | {"LiveMCPBench's tools as pages": (_tools(), 0.3)}).items():
        words, both = (_gains(bench, judged, config) for config in (_CONFIG, _CONFIG + _EMBEDDINGS))
        floors += [
            Floor(f"nDCG@10 on {name}", fmean(words), least),
            Floor(f"nDCG@10 on {name}, with meaning", fmean(both), fmean(words)),
            Floor(f"nDCG@10 on {name}, with meaning, odd queries", fmean(both[1::2]), fmean(words[1::2])),
        ]
    return floors


def _xquad(language: str) -> _Judged:
    paragraphs = {f"p{number}.md": paragraph for number, paragraph in enumerate(xquad(language))}
    return _Judged(
        {path: each.text for path, each in paragraphs.items()},
        [(question, {path}) for path, each in paragraphs.items() for question in each.questions],
    )


def _tools() -> _Judged:
    """Long requests that share few words with the pages that they need."""
    tools, _, tasks = livemcpbench()
    pages = {
        f"{public_name(mount, tool['name'], LONGEST_NAME)}.md": (
            f"# {tool['name'].replace('_', ' ')}\n\n{tool.get('description') or ''}"
        )
        for mount, listed in tools.items()
        for tool in listed
    }
    return _Judged(
        pages,
        [
            (task.queries[0][:_LONGEST_QUERY], {f"{name}.md" for names in task.needs for name in names})
            for task in tasks
        ],
    )


def _gains(bench: Bench, judged: _Judged, config: str) -> list[float]:
    """Each query's nDCG@10."""
    program = programs.regleta(bench, config)
    (program.folder / "manual").mkdir()
    for path, text in judged.pages.items():
        (program.folder / "manual" / path).write_text(text, encoding="utf-8")
    gains = []
    with serving(bench, program, _search("ready"), patient=True) as server:
        _wait_until_indexed(server)
        for query, right in judged.queries:
            pages = [item["page"] for item in server.structured(_search(query))["items"]]
            gains.append(_dcg(page in right for page in pages) / _dcg([True] * min(len(right), 10)))
    return gains


def _dcg(hits: Iterable[bool]) -> float:
    return sum(hit / math.log2(place + 1) for place, hit in enumerate(hits, 1))


class _RandomPassages(LocalModel):
    """Queries go through the real model. Passages would take it too long, so their vectors are random."""

    batch_size = 2_000

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        chance = np.random.default_rng(zlib.crc32(texts[0].encode()))
        return normalized(chance.standard_normal((len(texts), len(self.embed_query("size")))))


def _added_by_meaning(bench: Bench) -> dict[str, float]:
    """The median CPU milliseconds that meaning adds to a search, measured in this process."""
    folder, paragraphs, chance = bench.new_folder(), xquad("en"), random.Random(0)
    for number in range(MANY):
        texts = (each.text[:400] for each in chance.sample(paragraphs, PASSAGES // MANY))
        file = folder / f"part-{number % 10}" / f"{number}.md"
        file.parent.mkdir(exist_ok=True)
        file.write_text("".join(f"## Topic {number}\n\n{text}\n\n" for text in texts), encoding="utf-8")
    source, index = MarkdownFolder(folder, Selection([], [])), SqliteIndex(None)
    with closing(EmbeddingService(bench.new_folder(), folder, _RandomPassages)) as service, closing(index):
        service.configure(EmbeddingsConfig())
        vectors = service.index()
        words, both = Library(source, index), Library(source, index, vectors)
        both.indexer.scan()
        while both.contents.pending:
            both.indexer.index_some()
        while both.meaning and both.meaning.is_behind(both.contents):
            both.meaning.follow(both.contents)
        if not vectors.wait(INDEXING_TIMEOUT):
            raise BenchError(f"The passages were not embedded within {INDEXING_TIMEOUT} s.")

        def added(scope: str, contents: Contents) -> float:
            def cpu(library: Library, question: str) -> float:
                started = time.process_time()
                library.search(contents, Query.parse(question, folder=scope), 10, 3)
                return (time.process_time() - started) * 1000

            questions = (chance.choice(each.questions) for each in chance.sample(paragraphs, 40))
            return median(cpu(both, question) - cpu(words, question) for question in questions)

        denied = frozenset(path for path in both.contents.titles if path.startswith("part-0/"))
        return {
            "of all pages": added("", both.contents),
            "of one folder": added("part-0", both.contents),
            "with a tenth denied": added("", both.contents.without(denied)),
        }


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


def _one_edit(bench: Bench, pages: int) -> float:
    """The gateway's CPU milliseconds from saving a page until it is idle again."""
    program = programs.regleta(bench, _CONFIG)
    for number in range(pages):
        file = program.folder / "manual" / f"part-{number // 100}" / f"page-{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"# Page {number}\n\nText {number}.")
    costs = []
    with serving(bench, program, _search("ready"), patient=True) as server:
        _wait_until_indexed(server)
        for edit in range(_EDITS):
            before = cpu_seconds(server.process)
            file.write_text(f"# Page {number}\n\nrevision{edit}")
            time.sleep(1)
            costs.append((cpu_seconds(server.process) - before) * 1000)
            if server.structured(_search(f"revision{edit}"))["total"] != 1:
                raise BenchError(f"An edit among {pages} pages did not show within a second.")
    # The system counts in steps of 10 ms, so it takes a mean. The costliest have a full rescan in them.
    return fmean(sorted(costs)[:-3])


def _wait_until_indexed(server: Server) -> float:
    started = time.perf_counter()
    while any(
        "partial" in note or "meaning" in note for note in server.structured(_search("ready"))["notes"]
    ):
        if time.perf_counter() - started > INDEXING_TIMEOUT:
            raise BenchError(f"The pages were not indexed within {INDEXING_TIMEOUT} s.")
        time.sleep(0.1)
    return time.perf_counter() - started


def _search(query: str) -> ToolCall:
    return ToolCall("manual_search-manual", {"query": query, "limit": 10}, '"items":')
