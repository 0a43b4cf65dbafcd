"""Public sets of tools with the requests that need them, and plain BM25 to compare a ranking with."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.manuals import data_path
from regleta import naming

LONGEST_NAME = 50

Tools = dict[str, list[dict[str, Any]]]
"""Definitions by mount."""


@dataclass(frozen=True)
class Task:
    queries: list[str]
    needs: list[set[str]]
    """For each tool that is needed, the public names that will do."""


def recall(tasks: Iterable[Task], search: Callable[[str], list[str]]) -> float:
    """The mean share of a task's needs that its searches meet between them."""
    shares = []
    for task in tasks:
        hits = {name for query in task.queries for name in search(query)}
        shares.append(fmean(bool(names & hits) for names in task.needs))
    return fmean(shares)


def mcpproxy() -> tuple[Tools, list[Task]]:
    tools = _by_mount(
        {
            "server": it["server"],
            "name": it["tool"],
            "description": it["description"],
            "inputSchema": it["schema"],
        }
        for it in _read("mcpproxy/corpus_v2.tools.json")["tools"]
    )
    return tools, [
        Task(
            [it["query"]],
            [{_public(*label["tool_id"].split(":"))} for label in it["labels"] if label["relevance"]],
        )
        for it in _read("mcpproxy/retrieval_golden_v1.json")["queries"]
    ]


def livemcpbench() -> tuple[Tools, list[Task], list[Task]]:
    """The tasks step by step, and then each as its whole question."""
    by_step, whole = [], []
    for task in _read("livemcpbench/queries.json"):
        if needs := [{_public(it, name) for it in servers} for name, servers in task["relevant"].items()]:
            by_step.append(Task(task["steps"], needs))
            whole.append(Task([task["query"]], needs))
    return _by_mount(_read("livemcpbench/tools.json")), by_step, whole


class PlainBM25:
    """Okapi BM25 (k1 1.2, b 0.75) on the lower-cased words of public names and descriptions."""

    def __init__(self, tools: Tools) -> None:
        self._counts = {
            _public(mount, it["name"]): Counter(_words(f"{mount} {it['name']} {it.get('description') or ''}"))
            for mount, listed in tools.items()
            for it in listed
        }
        self._having = Counter(word for counts in self._counts.values() for word in counts)
        self._mean_length = fmean(counts.total() for counts in self._counts.values())

    def search(self, query: str) -> list[str]:
        words = _words(query)
        scores = {name: self._score(words, counts) for name, counts in self._counts.items()}
        return sorted(filter(scores.__getitem__, scores), key=scores.__getitem__, reverse=True)[:5]

    def _score(self, words: list[str], counts: Counter[str]) -> float:
        damping = 1.2 * (0.25 + 0.75 * counts.total() / self._mean_length)
        return sum(
            math.log((len(self._counts) + 1) / (self._having[word] + 0.5)) * count / (count + damping)
            for word in words
            if (count := counts.get(word))
        )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _public(server: str, name: str) -> str:
    return naming.public_name(naming.as_mount_name(server), name, LONGEST_NAME)


def _by_mount(tools: Iterable[dict[str, Any]]) -> Tools:
    mounts: Tools = {}
    for tool in tools:
        mounts.setdefault(naming.as_mount_name(tool.pop("server")), []).append(tool)
    return mounts


def _read(path: str) -> Any:
    return json.loads(data_path(f"tools/{path}").read_bytes())
