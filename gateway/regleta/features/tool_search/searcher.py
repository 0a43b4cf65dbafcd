"""Runs a search off the event loop: by words, and with `[embeddings]` by meaning too."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from regleta.catalogue import Entry, View
from regleta.mounts.listing import Kind
from regleta.ranking import Embeddings, Ranking, SemanticIndex, fuse

if TYPE_CHECKING:
    from regleta.features.tool_search.index import Finder, Passage

_DEPTH = 50
_WEIGHT_OF_MEANING = 1.5
_FUSION_K = 5
_SLACK = 0.1
_FIRST_WAIT_SECONDS = 2
_QUERY_END = 250


def fused(query: str, found: Sequence[Entry], ranking: "Ranking[Passage]") -> list[str]:
    """The names of the tools, best first."""
    by_words = [entry.name for entry in found]
    # Some tool is the nearest even to nonsense, so one that shares no word has to be near.
    # Small talk draws a real request away from its tool, so one that the model reads well gets some slack.
    enough = ranking.floor - _SLACK * ranking.weight * (1 - ranking.floor)
    by_meaning = [
        passage.name
        for passage, similarity in zip(ranking.keys, ranking.scores, strict=True)
        if similarity * ranking.weight >= enough or passage.name in by_words
    ]
    # One word may be an identifier. That goes by its spelling, as a name does.
    if len(query.split()) == 1 or (found and found[0].bare_name == query.strip()):
        return list(dict.fromkeys([*by_words, *by_meaning]))
    return list(fuse((by_words, 1), (by_meaning, _WEIGHT_OF_MEANING * ranking.weight), k=_FUSION_K))


def _ends_of(query: str) -> str:
    """The model's time grows with the text, and a long request asks at its start or at its end."""
    return query if len(query) <= 2 * _QUERY_END else f"{query[:_QUERY_END]} {query[-_QUERY_END:]}"


class Searcher:
    def __init__(self, embeddings: Callable[[], Embeddings | None]) -> None:
        self._embeddings = embeddings
        self._vectors: SemanticIndex[Passage] | None = None
        self._preparing: Future[set[Passage]] | None = None
        # One thread, so searches need no lock, and those that wait for an index hold up nothing else.
        self._thread = ThreadPoolExecutor(1, "regleta-search")
        self._closed = False

    @property
    def by_meaning(self) -> bool:
        return self._embeddings() is not None

    def prepare(self, view: View) -> None:
        """Start on the vectors, as a client lists its tools some time before it searches."""
        busy = self._closed or (self._preparing and not self._preparing.done())
        if not busy and (embeddings := self._embeddings()):
            self._preparing = self._thread.submit(self._passages, view, embeddings)

    async def search(self, view: View, query: str, limit: int) -> tuple[list[Entry], str | None]:
        """The tools, best first, and why meaning was left out, if it was."""
        embeddings = self._embeddings()
        searching = self._thread.submit(lambda: self._finder.search(view, query, _DEPTH))
        by_words = await asyncio.wrap_future(searching)
        if embeddings is None:
            return by_words[:limit], None
        among = await asyncio.wrap_future(self._thread.submit(self._passages, view, embeddings))
        assert self._vectors is not None
        # Not in that thread, where a slow service would hold up everyone's searches.
        ranking = await self._vectors.arank(_ends_of(query), _DEPTH, among)
        names = fused(query, by_words, ranking)
        return [view.catalogue.entries[Kind.TOOL][name] for name in names[:limit]], ranking.notice

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _passages(self, view: View, embeddings: Embeddings) -> "set[Passage]":
        if self._vectors is not None:
            return self._finder.passages(view, self._vectors)
        self._vectors = embeddings.index()
        passages = self._finder.passages(view, self._vectors)
        # Cached vectors load in a moment.
        self._vectors.wait(_FIRST_WAIT_SECONDS)
        return passages

    @cached_property
    def _finder(self) -> "Finder":
        from regleta.features.tool_search.index import Finder

        return Finder()
