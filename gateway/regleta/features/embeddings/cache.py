"""Vectors on disk, by model and text, for all the processes that share a data folder."""

import hashlib
import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from regleta.errors import reason
from regleta.features.embeddings.model import Vectors
from regleta.system import try_lock

MOST_BYTES = 1_000_000_000

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, day_used INTEGER, vector BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON vectors (day_used);
"""
_BYTES_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_EVICT = "DELETE FROM vectors WHERE rowid IN (SELECT rowid FROM vectors ORDER BY day_used, rowid LIMIT 32)"

logger = logging.getLogger(__name__)


class VectorCache:
    """It holds no text. When it fails, texts are only embedded again, so it logs and raises nothing."""

    def __init__(self, folder: Path, most_bytes: int = MOST_BYTES) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self._file = folder / "vectors.db"
        self._most_bytes = most_bytes
        self._last_problem = ""

    def get(self, model: str, texts: Iterable[str]) -> dict[str, Vectors]:
        found, stale, today = {}, [], _today()
        with self._tolerantly(), self._open() as db:
            for text in texts:
                key = _key(model, text)
                for day, vector in db.execute("SELECT day_used, vector FROM vectors WHERE key = ?", [key]):
                    found[text] = np.frombuffer(vector, np.float32)
                    if day != today:
                        stale.append((today, key))
            db.executemany("UPDATE vectors SET day_used = ? WHERE key = ?", stale)
        return found

    def put(self, model: str, vectors: Mapping[str, Vectors]) -> None:
        """Those unused for longest make room."""
        rows = [(_key(model, text), _today(), vector.tobytes()) for text, vector in vectors.items()]
        with self._tolerantly(), self._open() as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            while db.execute(_BYTES_USED).fetchone()[0] > self._most_bytes and db.execute(_EVICT).rowcount:
                pass

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Whether this process may embed now. They take turns, so that none repeats another's work."""
        self._file.parent.mkdir(0o700, exist_ok=True)  # It may be deleted at any time.
        if lock := try_lock(self._file.with_suffix(".lock"), "a"):
            with lock:
                yield True
        else:
            yield False

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._file)) as db, db:
            db.executescript(_SCHEMA)
            yield db

    @contextmanager
    def _tolerantly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if reason(error) != self._last_problem:
                self._last_problem = reason(error)
                logger.warning("The cache %s cannot be used: %s", self._file, self._last_problem)
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._file.unlink(missing_ok=True)


def _key(model: str, text: str) -> bytes:
    return hashlib.sha256(f"{model}\0{text}".encode(errors="replace")).digest()


def _today() -> int:
    return int(time.time() // 86_400)
