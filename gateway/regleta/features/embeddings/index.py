"""Keyed texts and their vectors, ranked by exact cosine similarity."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Executor
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from regleta.errors import reason
from regleta.features.embeddings.embedder import Embedder
from regleta.features.embeddings.model import Vectors
from regleta.ranking import Key, Ranking

_MOST_MISSING = 0.1
"""With more of its texts missing, a ranking would favour the rest too much to be of use."""
_LONGEST_QUERY = 2000
_HITS_READ = 5
_LOOKUPS_A_STEP = 2000
_FEW_TEXTS = 300
"""About as many as a local model embeds in five seconds."""


@dataclass(frozen=True)
class _Matrix:
    model: str | None = None
    row_of: Mapping[str, int] = field(default_factory=dict)
    vectors: Vectors = field(default_factory=lambda: np.empty((0, 0), np.float32))


class _Snapshot(Generic[Key]):
    """The texts and their vectors. It is swapped whole, so a query takes no lock."""

    def __init__(self, texts: dict[Key, str], matrix: _Matrix) -> None:
        self.texts, self.matrix = texts, matrix
        self.keys = [key for key, text in texts.items() if text in matrix.row_of]
        self.rows = np.array([matrix.row_of[texts[key]] for key in self.keys], np.intp)

    def missing(self, embedder: Embedder) -> int:
        is_current = embedder.model and embedder.model.identity == self.matrix.model
        return len(self.texts) - (len(self.keys) if is_current else 0)

    def nearest(self, query: Vectors, limit: int, among: Container[Key] | None) -> dict[Key, float]:
        # Not `@`: BLAS would spin a thread on every core.
        scores = np.vecdot(self.matrix.vectors, query)[self.rows]
        best = _best(scores, limit)
        if among is not None and not all(self.keys[at] in among for at in best):
            allowed = np.flatnonzero(np.fromiter(map(among.__contains__, self.keys), bool))
            best = allowed[_best(scores[allowed], limit)]
        return {self.keys[at]: float(scores[at]) for at in best}


@dataclass
class _Backlog:
    """The vectors gathered for the next matrix, and the texts that still lack one."""

    texts: object
    model: str
    gathered: dict[str, Vectors]
    to_look_up: list[str]
    to_embed: list[str] = field(default_factory=list)


class VectorIndex(Generic[Key]):
    """The `SemanticIndex` that plugins get."""

    def __init__(
        self,
        embedder: Callable[[], Embedder | None],
        on_update: Callable[[], None],
        queries: Executor,
        first_wait: float,
    ) -> None:
        self._embedder = embedder
        self._on_update = on_update
        self._queries = queries
        self._first_wait = first_wait
        self._snapshot: _Snapshot[Key] = _Snapshot({}, _Matrix())
        self._swapping = threading.Lock()
        self._backlog: _Backlog | None = None

    @property
    def ready(self) -> bool:
        embedder = self._embedder()
        return embedder is not None and not self._snapshot.missing(embedder)

    def update(self, texts: Mapping[Key, str]) -> None:
        with self._swapping:
            if texts != self._snapshot.texts:
                self._snapshot = _Snapshot(dict(texts), self._snapshot.matrix if texts else _Matrix())
        self._on_update()

    def wait(self, seconds: float, most_to_embed: float = math.inf) -> bool:
        deadline = time.monotonic() + seconds
        while not self.ready and (embedder := self._embedder()) and not embedder.problem:
            backlog = self._backlog
            if time.monotonic() > deadline or (backlog and len(backlog.to_embed) > most_to_embed):
                break
            time.sleep(0.01)
        return self.ready

    def rank(self, query: str, limit: int = 100, among: Container[Key] | None = None) -> Ranking[Key]:
        if self._first_wait and self._snapshot.texts:
            self.wait(self._first_wait, _FEW_TEXTS)
            self._first_wait = 0
        embedder, snapshot, query = self._embedder(), self._snapshot, query.strip()[:_LONGEST_QUERY]
        if not (embedder and snapshot.texts and query and limit > 0):
            return Ranking()
        missing = snapshot.missing(embedder)
        if embedder.model is None or missing > _MOST_MISSING * len(snapshot.texts):
            return Ranking(notice=_by_words_alone(embedder.problem))
        try:
            vector = embedder.embed_query(query)
        except Exception as error:
            return Ranking(notice=_by_words_alone(reason(error)))
        found = snapshot.nearest(vector, limit, among)
        keys = list(found)
        weight = embedder.model.legibility(query, [snapshot.texts[key] for key in keys[:_HITS_READ]])
        notice = "The latest changes are not yet searched by meaning, only by words." if missing else None
        return Ranking(keys, list(found.values()), weight, notice, embedder.floor) if weight else Ranking()

    async def arank(self, query: str, limit: int = 100, among: Container[Key] | None = None) -> Ranking[Key]:
        rank = partial(copy_context().run, self.rank, query, limit, among)
        return await asyncio.get_running_loop().run_in_executor(self._queries, rank)

    def advance(self, embedder: Embedder) -> bool:
        """One short step of the background work. False if it must wait for another process."""
        model = embedder.load()
        backlog = self._backlog_for(model.identity)
        if backlog.to_look_up:
            texts, backlog.to_look_up = (
                backlog.to_look_up[:_LOOKUPS_A_STEP],
                backlog.to_look_up[_LOOKUPS_A_STEP:],
            )
            backlog.gathered |= embedder.cached(texts)
            backlog.to_embed += [text for text in texts if text not in backlog.gathered]
        elif batch := backlog.to_embed[: model.batch_size]:
            found = embedder.embed(batch)
            backlog.gathered |= found
            backlog.to_embed[: len(batch)] = [text for text in batch if text not in found]
            if not found:
                return False
        if not (backlog.to_look_up or backlog.to_embed):
            row_of = {text: row for row, text in enumerate(backlog.gathered)}
            matrix = _Matrix(model.identity, row_of, np.array(list(backlog.gathered.values())))
            with self._swapping:
                self._snapshot, self._backlog = _Snapshot(self._snapshot.texts, matrix), None
        return True

    def _backlog_for(self, model: str) -> _Backlog:
        old, texts, matrix = self._backlog, self._snapshot.texts, self._snapshot.matrix
        if old and old.texts is texts and old.model == model:
            return old
        known = dict(zip(matrix.row_of, matrix.vectors, strict=True)) if matrix.model == model else {}
        if old and old.model == model:
            known |= old.gathered
        wanted = dict.fromkeys(texts.values())
        gathered = {text: known[text] for text in wanted if text in known}
        self._backlog = _Backlog(texts, model, gathered, [text for text in wanted if text not in known])
        return self._backlog


def _best(scores: Vectors, limit: int) -> NDArray[np.intp]:
    top = np.sort(np.argpartition(-scores, limit)[:limit]) if limit < len(scores) else np.arange(len(scores))
    return top[np.argsort(-scores[top], kind="stable")]


def _by_words_alone(problem: str | None) -> str:
    if problem:
        return f"Searched by words alone, as search by meaning is unavailable. {problem}"
    return "Searched by words alone, as search by meaning is not ready yet."
