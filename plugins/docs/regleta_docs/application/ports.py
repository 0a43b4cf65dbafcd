"""What the use cases need of a source of pages, and of an index."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from regleta_docs.domain.meaning import Nearness
from regleta_docs.domain.pages import Page, Skipped
from regleta_docs.domain.queries import Query, Ranking

Outcome = str | Skipped | None
"""What became of a file: its page's title, or why it cannot be served, or None if it is no page."""


class SourceError(Exception):
    """The collection, or one document, cannot be read for now."""


@dataclass(frozen=True)
class Scan:
    """The whole source, until it is scanned again."""

    stamps: Mapping[str, str] = field(default_factory=dict)
    """For each page's path, a text that changes whenever the page does."""
    skipped: Sequence[Skipped] = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """For each page that is a link, its target's path."""
    unserved: Mapping[str, str] = field(default_factory=dict)
    """As in `Contents`."""
    checked: Collection[str] | None = None
    """The only paths that may differ from the scan before, or None if any may."""


class Source(Protocol):
    def scan(self, files: Collection[str] | None = None) -> Scan:
        """Find the pages without reading them. Given the files that have changed, look only at those."""

    def is_document(self, path: str) -> bool:
        """Whether its page takes a conversion, which may be slow."""

    def title(self, path: str, *, quick: bool = False) -> Outcome:
        """Far cheaper than `page`. None for a draft, and empty for a document or if `quick`."""

    def page(self, path: str) -> Page | Skipped | None:
        """None for a draft. Raises `SourceError` if a document fails through no fault of its own."""

    def close(self) -> None:
        """Cut short any reading that is under way."""


class Index(Protocol):
    """Searched while it is updated, and shared with other processes."""

    def stored(self, paths: Collection[str] | None = None) -> Mapping[str, tuple[str, Outcome]]:
        """For these paths, or else for all: the stamp of the version that was read, and what came of it."""

    def update(
        self,
        pages: Sequence[tuple[Page, str]],
        removed: Sequence[str],
        left_out: Sequence[tuple[str, str, str | None]] = (),
    ) -> None:
        """Store the pages, each with its stamp, and forget the removed paths, in one transaction.

        Each of `left_out` is a path, a stamp, and why that version is no page, or None for a draft.
        """

    def page(self, path: str) -> Page | None: ...

    def rank(
        self, query: Query, limit: int, hidden: Collection[str] = (), near: Nearness | None = None
    ) -> Ranking:
        """The best pages of those in the query's folder. The `hidden` paths are not counted either."""

    def near_spellings(self, query: Query, paths: Container[str] | None = None) -> list[str]:
        """Words of these pages, or else of any."""

    def release(self) -> None:
        """Close its files until it is next used."""

    def close(self) -> None: ...
