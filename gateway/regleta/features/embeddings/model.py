"""What local and remote models have in common."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regleta.errors import RegletaError

Vectors = NDArray[np.float32]
"""One vector or a row for each text, of length 1. A document that the model refuses has zeros."""

_LONGEST_RETRY_AFTER = 3600.0


class Unavailable(RegletaError):
    """The model failed for a reason other than the text, so the next text would fail too."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = min(retry_after, _LONGEST_RETRY_AFTER)


class Model(Protocol):
    """Several threads use one at once."""

    identity: str
    """Equal only for models whose vectors can be mixed."""
    batch_size: int

    def embed_documents(self, texts: Sequence[str]) -> Vectors: ...

    def embed_query(self, text: str) -> Vectors: ...

    def legibility(self, query: str, found: Sequence[str]) -> float:
        """From 0 to 1, how well it reads a query and the texts that are nearest to it."""


def normalized(rows: ArrayLike) -> Vectors:
    vectors = np.asarray(rows, np.float32)
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise Unavailable("The model did not give a list of numbers for each text.")
    unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no tokenizer takes."""
    return text.encode(errors="replace").decode()
