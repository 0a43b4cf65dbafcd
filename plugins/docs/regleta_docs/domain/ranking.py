"""What an index answers to a query."""

from collections.abc import Sequence
from dataclasses import dataclass

from regleta_docs.domain.pages import Section


@dataclass(frozen=True)
class Match:
    path: str
    sections: Sequence[Section]
    """The page's matching sections, best first."""


@dataclass(frozen=True)
class Ranking:
    best: Sequence[Match]
    total: int
