"""The service that hands out indexes, and the one thread that fills them."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from regleta.errors import reason
from regleta.extensions import Config, Extension
from regleta.features.embeddings.cache import VectorCache
from regleta.features.embeddings.embedder import Embedder, load_model
from regleta.features.embeddings.index import VectorIndex
from regleta.features.embeddings.model import Model, Unavailable
from regleta.settings.tables import EmbeddingsConfig

FIRST_RETRY = 1.0
LONGEST_RETRY = 120.0

_REST = 0.25
"""Seconds of rest for each second of CPU, which leaves room for calls even on one core."""
_TURN_WAIT = 0.05
_STOP_WAIT = 2.0
_COMMAND_WAIT = 10.0
_QUERY_THREADS = 8

logger = logging.getLogger(__name__)


class EmbeddingService:
    """The `Embeddings` that plugins get. It loads nothing until an index has texts."""

    def __init__(
        self,
        cache_folder: Path,
        base_dir: Path,
        load: Callable[[EmbeddingsConfig, Path], Model] = load_model,
        *,
        one_shot: bool = False,
    ) -> None:
        """A `one_shot` command has no later search, so its first waits for vectors that are near at hand."""
        self._first_wait = _COMMAND_WAIT if one_shot else 0
        self._cache = VectorCache(cache_folder)
        self._base_dir = base_dir
        self._load = load
        self._config: EmbeddingsConfig | None = None
        self._embedder: Embedder | None = None
        self._indexes: WeakSet[VectorIndex[Any]] = WeakSet()
        self._queries = ThreadPoolExecutor(_QUERY_THREADS, "embed-query")
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._retired = threading.Event()

    def index(self) -> VectorIndex[Any]:
        index: VectorIndex[Any] = VectorIndex(
            lambda: self._embedder, self._wake, self._queries, self._first_wait
        )
        with self._lock:
            self._indexes.add(index)
        return index

    def configure(self, config: EmbeddingsConfig | None) -> None:
        """From the next query on, use this model or none. The old one's work is abandoned."""
        if config != self._config:
            with self._lock:
                self._retired.set()
                self._config, self._thread, self._retired = config, None, threading.Event()
                self._embedder = (
                    Embedder(partial(self._load, config, self._base_dir), self._cache) if config else None
                )
            self._wake()

    def close(self, seconds: float = _STOP_WAIT) -> None:
        """Waits for the thread, as Python may abort if it exits during a run of the model."""
        thread = self._thread
        self.configure(None)
        if thread:
            thread.join(seconds)

    def _wake(self) -> None:
        with self._lock:
            if self._embedder and not self._thread and self._unready():
                work = partial(self._work, self._embedder, self._retired)
                self._thread = threading.Thread(target=work, name="embed", daemon=True)
                self._thread.start()

    def _unready(self) -> list[VectorIndex[Any]]:
        return [index for index in self._indexes if not index.ready]

    def _work(self, embedder: Embedder, retired: threading.Event) -> None:
        pause, retry = 0.0, FIRST_RETRY
        while not retired.wait(pause):
            with self._lock:
                if retired.is_set():
                    break
                if not (indexes := self._unready()):
                    self._thread = embedder.problem = None
                    return
            started = time.thread_time()
            try:
                embedder.load()
                # A step for each in turn, so that a small index does not wait for a large one.
                advanced = [index.advance(embedder) for index in indexes if not retired.is_set()]
            except Exception as error:
                if reason(error) != embedder.problem:
                    logger.warning("Search by meaning is unavailable, and is retried: %s", reason(error))
                embedder.problem = reason(error)
                asked = error.retry_after if isinstance(error, Unavailable) else 0
                pause, retry = max(retry, asked), min(retry * 2, LONGEST_RETRY)
            else:
                embedder.problem, retry = None, FIRST_RETRY
                pause = (time.thread_time() - started) * _REST if any(advanced) else _TURN_WAIT
        self._wake()  # The last step may have put the old model's vectors back in an index.


class SearchByMeaning(Extension):
    """Keeps the service on the config that is in force."""

    def __init__(self, service: EmbeddingService, config: Callable[[], EmbeddingsConfig | None]) -> None:
        self._service = service
        self._config = config

    def start(self) -> None:
        self._service.configure(self._config())

    def after_reload(self, old: Config, *, followed: bool) -> None:
        self._service.configure(self._config())

    async def stop(self, by: float) -> None:
        await asyncio.to_thread(self._service.close, min(by - time.monotonic(), _STOP_WAIT))
