"""The docs plugin on a thousand pages of PDF, in few files and in many."""

import random
import time

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.manuals import xquad
from benchmarks.pdfs import pdf
from benchmarks.report import Report, Target
from benchmarks.servers import Program, serving
from benchmarks.tool_calls import ToolCall

PAGES = 1_000
FILES = (1, 20, 500)
INDEXING_TIMEOUT = 120

_CONFIG = """plugins = []
data_dir = "data"
[mounts.manual]
plugin = "docs"
settings = { path = "manual", formats = ["pdf"] }
"""
_LAST_WORD = "zyxwords"
_SEARCH = ToolCall("manual_search-manual", {"query": _LAST_WORD, "limit": 1}, '"items":')


def run(bench: Bench) -> Report:
    rows, targets = [], []
    for files in FILES:
        program = programs.regleta(bench, _CONFIG)
        _write(program, files)
        indexing, restart = (_seconds_until_indexed(bench, program, files) for _ in range(2))
        rows.append((f"{files:,}", f"{indexing:.1f}", f"{restart:.1f}"))
        targets.append(Target(f"Indexing {PAGES:,} PDF pages, {PAGES // files:,} to a file, s", indexing, 15))
    return Report("Indexing PDFs", ("Files", "Indexing, s", "Restart, s"), rows, targets)


def _write(program: Program, files: int) -> None:
    """Each page has a heading and about 3,000 characters."""
    paragraphs, chance = [each.text[:800] for each in xquad("en")], random.Random(0)
    (program.folder / "manual").mkdir()
    for number in range(files):
        pages = [
            "\n".join([f"## On {chosen[0][:30]}", *chosen])
            for chosen in (chance.sample(paragraphs, 4) for _ in range(PAGES // files))
        ]
        pages[-1] += f"\nThe last word is {_LAST_WORD}."
        (program.folder / "manual" / f"report-{number}.pdf").write_bytes(pdf(pages))


def _seconds_until_indexed(bench: Bench, program: Program, files: int) -> float:
    """From the gateway's start until a search finds the last page of every file."""
    with serving(bench, program, _SEARCH, patient=True) as server:
        started = time.perf_counter()
        while (answer := server.structured(_SEARCH))["total"] < files:
            if time.perf_counter() - started > INDEXING_TIMEOUT:
                raise BenchError(f"{answer['total']} of {files} files were found: {answer['notes']}")
            time.sleep(0.25)
        if (place := answer["items"][0]["excerpts"][0]["place"]) != f"page {PAGES // files}":
            raise BenchError(f"The last word was found on {place}.")
        return server.seconds_to_answer + time.perf_counter() - started
