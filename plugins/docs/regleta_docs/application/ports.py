"""What the use cases need of the world. Every method blocks."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from regleta_docs.domain.pages import Page, Skipped
from regleta_docs.domain.queries import Query
from regleta_docs.domain.ranking import Ranking


class SourceError(Exception):
    """The collection as a whole cannot be read."""


@dataclass(frozen=True)
class Scan:
    stamps: dict[str, str] = field(default_factory=dict)
    """For each page's path, a text that changes whenever the page does."""
    skipped: list[Skipped] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """For each page that is a link, its target's path."""


class Source(Protocol):
    def scan(self) -> Scan:
        """Find the pages without reading them."""

    def title(self, path: str) -> str | Skipped:
        """Far cheaper than `page`."""

    def page(self, path: str) -> Page | Skipped: ...

    def close(self) -> None:
        """Cut short any reading that is under way."""


class Index(Protocol):
    """Searched while it is updated, and shared with other processes."""

    def stamps(self) -> Mapping[str, str]: ...

    def titles(self) -> Mapping[str, str]: ...

    def update(self, pages: Sequence[tuple[Page, str]], removed: Sequence[str]) -> None:
        """Store the pages, each with its stamp, and forget the removed paths, in one transaction."""

    def page(self, path: str) -> Page | None: ...

    def rank(self, query: Query, limit: int, hidden: Collection[str] = ()) -> Ranking:
        """The best pages of those in the query's folder. The `hidden` paths are not counted either."""

    def near_spellings(self, query: Query, paths: Container[str] | None = None) -> list[str]:
        """Words of these pages, or else of any."""

    def release(self) -> None:
        """Close its files until it is next used."""

    def close(self) -> None: ...
