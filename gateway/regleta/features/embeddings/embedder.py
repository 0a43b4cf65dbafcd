"""One config's model as indexes use it: loaded late, with its caches and its last failure."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from regleta.errors import reason
from regleta.features.embeddings.cache import VectorCache
from regleta.features.embeddings.model import Model, Unavailable, Vectors
from regleta.settings.tables import EmbeddingsConfig

QUERY_PAUSE = 10.0
"""Seconds for which searches leave out a model that has failed, rather than each wait for it."""

_CACHED_QUERIES = 1024
# None of these answers any of the questions, so their scores show what a model gives by chance.
_QUESTIONS = ("how do I renew a passport", "violin lessons", "Who won the match?", "fix a slow laptop")
_ANSWERS = (
    "Knead the dough and let it rise for an hour.",
    "The glacier retreats by several metres each summer.",
    "Invoices are payable within thirty days.",
    "Owls hunt at night, mostly by ear.",
    "Returns the number of rows in a table.",
    "The treaty ended a long dispute over the border.",
    "Take one tablet a day with water.",
    "Prune roses in early spring.",
)

logger = logging.getLogger(__name__)


def load_model(config: EmbeddingsConfig, base_dir: Path) -> Model:
    if config.url:
        from regleta.features.embeddings.remote import RemoteModel

        return RemoteModel(config)
    from regleta.features.embeddings.local import LocalModel

    return LocalModel(config, base_dir)


def load_warnings(config: EmbeddingsConfig, base_dir: Path) -> list[str]:
    """For `regleta check`, which so also downloads the model."""
    try:
        load_model(config, base_dir).embed_query("hello")
    except Exception as error:
        return [f"[embeddings] cannot be used, so searches go by words alone. {reason(error)}"]
    return []


class Embedder:
    """Any thread may embed a query. The rest is for the service's background thread."""

    def __init__(self, load: Callable[[], Model], cache: VectorCache) -> None:
        self.model: Model | None = None
        self.floor = 0.0
        self.problem: str | None = None
        """Why the background work last failed, until it next succeeds."""
        self._load = load
        self._cache = cache
        self._paused_until, self._paused_for = 0.0, ""
        self.embed_query = lru_cache(_CACHED_QUERIES)(self._embed_query)

    def load(self) -> Model:
        if self.model is None:
            model = self._load()
            chance = model.embed_documents(_ANSWERS) @ np.array([*map(model.embed_query, _QUESTIONS)]).T
            self.floor = float(chance.mean() + 3 * chance.std())
            self.model = model
        return self.model

    def cached(self, texts: Iterable[str]) -> dict[str, Vectors]:
        return self._cache.get(self.load().identity, texts)

    def embed(self, texts: Sequence[str]) -> dict[str, Vectors]:
        """While another process has the turn, only those that are cached."""
        model = self.load()
        with self._cache.turn() as has_turn:
            found = self.cached(texts)
            if has_turn and (missing := [text for text in texts if text not in found]):
                new = dict(zip(missing, model.embed_documents(missing), strict=True))
                # A refusal may pass, so the next start asks again.
                self._cache.put(model.identity, {text: row for text, row in new.items() if row.any()})
                found |= new
        return found

    def _embed_query(self, query: str) -> Vectors:
        if time.monotonic() < self._paused_until:
            raise Unavailable(self._paused_for)
        try:
            return self.load().embed_query(query)
        except Exception as error:
            logger.warning("A search went by words alone: %s", reason(error))
            if isinstance(error, Unavailable):
                pause = max(QUERY_PAUSE, error.retry_after)
                self._paused_until, self._paused_for = time.monotonic() + pause, reason(error)
            raise
