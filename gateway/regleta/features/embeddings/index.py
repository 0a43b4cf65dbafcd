"""Keyed texts and their vectors, ranked by exact cosine similarity."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import Executor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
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
_MOST_AMENDED = 2000
_FEW_TEXTS = 300
"""About as many as a local model embeds in five seconds."""


@dataclass(frozen=True)
class _Matrix:
    model: str | None = None
    row_of: Mapping[str, int] = field(default_factory=dict)
    vectors: Vectors = field(default_factory=lambda: np.empty((0, 0), np.float32))


class _Snapshot(Generic[Key]):
    """Some texts and their vectors."""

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


@dataclass(frozen=True)
class _Layers(Generic[Key]):
    """Recent changes are kept apart, so that each does not rebuild the whole matrix.

    It is swapped whole, so a query takes no lock.
    """

    main: _Snapshot[Key]
    recent: _Snapshot[Key] = field(default_factory=lambda: _Snapshot({}, _Matrix()))
    outdated: frozenset[Key] = frozenset()
    """The keys of `main` that have been removed or replaced."""

    def __len__(self) -> int:
        return len(self.main.texts) - len(self.outdated) + len(self.recent.texts)

    def text(self, key: Key) -> str:
        return self.recent.texts[key] if key in self.recent.texts else self.main.texts[key]

    def missing(self, embedder: Embedder) -> int:
        return self.main.missing(embedder) + self.recent.missing(embedder)

    def nearest(
        self, embedder: Embedder, query: Vectors, limit: int, among: Container[Key] | None
    ) -> dict[Key, float]:
        found: dict[Key, float] = {}
        for layer, outdated in (self.main, self.outdated), (self.recent, frozenset()):
            if layer.missing(embedder) < len(layer.texts):
                near = layer.nearest(query, limit + len(outdated), among)
                found |= {key: score for key, score in near.items() if key not in outdated}
        return dict(sorted(found.items(), key=lambda item: -item[1])[:limit])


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
        self._layers: _Layers[Key] = _Layers(_Snapshot({}, _Matrix()))
        self._swapping = threading.Lock()
        self._backlog: _Backlog | None = None

    @property
    def ready(self) -> bool:
        embedder = self._embedder()
        return embedder is not None and not self._layers.missing(embedder)

    def update(self, texts: Mapping[Key, str]) -> None:
        with self._swapping:
            main = self._layers.main
            if texts != main.texts:
                main = _Snapshot(dict(texts), main.matrix if texts else _Matrix())
            self._layers = _Layers(main)
        self._on_update()

    def amend(self, texts: Mapping[Key, str], removed: Iterable[Key] = ()) -> None:
        with self._swapping:
            main, recent, keys = self._layers.main, self._layers.recent, {*removed, *texts}
            outdated = self._layers.outdated.union(filter(main.texts.__contains__, keys))
            latest = {key: text for key, text in recent.texts.items() if key not in keys} | dict(texts)
            if len(latest) + len(outdated) <= min(_MOST_AMENDED, len(main.texts) // 2):
                self._layers = _Layers(main, _Snapshot(latest, recent.matrix), outdated)
            else:
                kept = {key: text for key, text in main.texts.items() if key not in outdated}
                self._layers = _Layers(_Snapshot(kept | latest, main.matrix))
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
        if self._first_wait and self._layers:
            self.wait(self._first_wait, _FEW_TEXTS)
            self._first_wait = 0
        embedder, layers, query = self._embedder(), self._layers, query.strip()[:_LONGEST_QUERY]
        if not (embedder and layers and query and limit > 0):
            return Ranking()
        missing = layers.missing(embedder)
        if embedder.model is None or missing > _MOST_MISSING * len(layers):
            return Ranking(notice=_by_words_alone(embedder.problem))
        try:
            vector = embedder.embed_query(query)
        except Exception as error:
            return Ranking(notice=_by_words_alone(reason(error)))
        found = layers.nearest(embedder, vector, limit, among)
        keys = list(found)
        weight = embedder.model.legibility(query, [layers.text(key) for key in keys[:_HITS_READ]])
        notice = "The latest changes are not yet searched by meaning, only by words." if missing else None
        return Ranking(keys, list(found.values()), weight, notice, embedder.floor) if weight else Ranking()

    async def arank(self, query: str, limit: int = 100, among: Container[Key] | None = None) -> Ranking[Key]:
        rank = partial(copy_context().run, self.rank, query, limit, among)
        return await asyncio.get_running_loop().run_in_executor(self._queries, rank)

    def advance(self, embedder: Embedder) -> bool:
        """One short step of the background work. False if it must wait for another process."""
        model = embedder.load()
        layers = self._layers
        is_main = bool(layers.main.missing(embedder))
        backlog = self._backlog_for(model.identity, layers.main if is_main else layers.recent)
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
                now = self._layers
                filled = _Snapshot((now.main if is_main else now.recent).texts, matrix)
                self._layers = replace(now, main=filled) if is_main else replace(now, recent=filled)
                self._backlog = None
        return True

    def _backlog_for(self, model: str, layer: _Snapshot[Key]) -> _Backlog:
        old, texts, matrix = self._backlog, layer.texts, layer.matrix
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
