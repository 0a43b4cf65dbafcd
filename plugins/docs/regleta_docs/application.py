"""Use cases, and the ports through which they reach the world."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from regleta_docs.domain.excerpts import Excerpt, excerpts
from regleta_docs.domain.pages import Page, Section, Skipped, chapters, page_path
from regleta_docs.domain.queries import Query, SearchError

_FOLDERS_NAMED = 30


@dataclass(frozen=True)
class Match:
    path: str
    sections: Sequence[Section]
    """The page's matching sections, best first."""


@dataclass(frozen=True)
class Ranking:
    best: Sequence[Match]
    total: int


class Source(Protocol):
    def pages(self) -> Iterable[Page | Skipped]: ...


class Index(Protocol):
    def add(self, page: Page) -> None: ...

    def page(self, path: str) -> Page: ...

    def titles(self) -> Mapping[str, str]:
        """Each page's title, by path."""

    def rank(self, query: Query, limit: int) -> Ranking:
        """The best pages of those in the query's folder."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A page as it is listed."""

    path: str
    title: str
    chapter: str | None


@dataclass(frozen=True)
class Hit:
    entry: Entry
    excerpts: list[Excerpt]


@dataclass(frozen=True)
class Results:
    hits: list[Hit]
    total: int


class Library:
    """The pages of one collection. Every method may take long, so call them from a worker thread."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._entries: dict[str, Entry] = {}
        self._chapter_paths: dict[str, str] = {}
        self.skipped: list[Skipped] = []

    def load(self, source: Source) -> None:
        for found in source.pages():
            if isinstance(found, Skipped):
                self.skipped.append(found)
            else:
                self._index.add(found)
        titles = self._index.titles()
        numbers = chapters(titles)
        entries = [Entry(path, title, numbers.get(path)) for path, title in titles.items()]
        self._entries = {entry.path: entry for entry in sorted(entries, key=_reading_order)}
        self._chapter_paths = {number: path for path, number in numbers.items()}

    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def page(self, path: str) -> Page | None:
        # A lookup, never a file name: no path that a caller sends can reach the disk.
        entry = self._entries.get(page_path(path))
        return self._index.page(entry.path) if entry else None

    def chapter(self, number: str) -> Page | None:
        path = self._chapter_paths.get(number)
        return self.page(path) if path else None

    def search(self, query: Query, limit: int, max_excerpts: int) -> Results:
        if query.folder and not any(path.startswith(query.folder) for path in self._entries):
            raise SearchError(f"No page is in the folder {query.folder!r}. {self._folder_choices()}")
        ranking = self._index.rank(query, limit)
        hits = [
            Hit(self._entries[match.path], excerpts(match.sections, query, max_excerpts))
            for match in ranking.best
        ]
        return Results(hits, ranking.total)

    def _folder_choices(self) -> str:
        folders = {path.rpartition("/")[0] for path in self._entries} - {""}
        if not folders:
            return "The collection has no folders: leave `folder` out."
        shallowest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_FOLDERS_NAMED]
        return f"Leave `folder` out, or use one such as: {', '.join(shallowest)}."


def _reading_order(entry: Entry) -> tuple[bool, int, str]:
    return entry.chapter is None, int(entry.chapter or 0), entry.path
