"""Search by meaning as a plugin sees it, and the fusion of rankings. It imports no heavy library."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

__all__ = ["Embeddings", "Key", "Ranking", "SemanticIndex", "fuse"]

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Ranking(Generic[Key]):
    keys: Sequence[Key] = ()
    """Nearest in meaning first. There are none while meaning cannot help."""
    scores: Sequence[float] = ()
    """Each key's cosine similarity to the query. Their scale differs from model to model."""
    weight: float = 0
    """From 0 to 1, how well the model reads the query and what it found. Scale the ranking's weight by it."""
    notice: str | None = None
    """A sentence for the caller, when meaning is left out because the vectors are not ready."""
    floor: float = 0
    """The score that unrelated texts reach by chance with this model. One below it is no sign of a match."""


class SemanticIndex(Protocol[Key]):
    """Texts by key, embedded in the background. Any thread may use it; to free it, drop it."""

    @property
    def ready(self) -> bool:
        """Whether every text has its vector."""

    def update(self, texts: Mapping[Key, str]) -> None:
        """Replace all the texts. It returns at once, and only texts that are new get embedded."""

    def amend(self, texts: Mapping[Key, str], removed: Iterable[Key] = ()) -> None:
        """Add or replace some texts and remove others, at a cost that does not grow with the index."""

    def wait(self, seconds: float) -> bool:
        """Block until it is ready or has failed, and say whether it is ready."""

    def rank(self, query: str, limit: int = 100, among: Container[Key] | None = None) -> Ranking[Key]:
        """Blocks while the query is embedded. A failure gives an empty ranking with a notice."""

    async def arank(self, query: str, limit: int = 100, among: Container[Key] | None = None) -> Ranking[Key]:
        """`rank`, off the event loop."""


class Embeddings(Protocol):
    def index(self) -> SemanticIndex[Any]:
        """A new, empty index. It follows the config's model across reloads."""


def fuse(*rankings: tuple[Iterable[Key], float], k: float = 60) -> dict[Key, float]:
    """Weighted reciprocal rank fusion of `(keys, weight)` pairs: each key's score, best first.

    A smaller `k` favours first places. Ties keep the order in which the keys were given.
    """
    scores: defaultdict[Key, float] = defaultdict(float)
    for keys, weight in rankings:
        if weight > 0:
            for place, key in enumerate(keys, 1):
                scores[key] += weight / (k + place)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
