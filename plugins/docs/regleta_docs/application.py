"""Indexing, searching and reading one collection, and the ports that they need. Every method blocks."""

import threading
import time
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Protocol

from regleta.ranking import SemanticIndex
from regleta_docs.domain.excerpts import Excerpt, excerpts
from regleta_docs.domain.meaning import NEAREST_PASSAGES, Nearness, Passage, asks_for_exact_text, passages
from regleta_docs.domain.pages import Contents, Entry, Page, Skipped
from regleta_docs.domain.queries import Query, Ranking, SearchError
from regleta_docs.domain.reading import ReadError

FEW_PAGES = 1_000
_TITLES_SECONDS = 1.0
_BATCH_SECONDS = 0.15
_BATCH_PAGES = 200

_FOLDERS_NAMED = 30
FIRST_WAIT = 2.0
_SCOPES_CACHED = 16
_QUICKLY_EMBEDDED = 200
_NOT_READY = "Searched by words alone, as search by meaning is not ready yet."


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

    def rank(
        self, query: Query, limit: int, hidden: Collection[str] = (), near: Nearness | None = None
    ) -> Ranking:
        """The best pages of those in the query's folder. The `hidden` paths are not counted either."""

    def near_spellings(self, query: Query, paths: Container[str] | None = None) -> list[str]:
        """Words of these pages, or else of any."""

    def release(self) -> None:
        """Close its files until it is next used."""

    def close(self) -> None: ...


class Indexer:
    """Works in short blocking steps, one at a time. Any thread may read `contents`, which is only replaced.

    A page is listed and can be read as soon as a scan has found it. Only searches need it indexed.
    """

    def __init__(self, source: Source, index: Index) -> None:
        self._source = source
        self._index = index
        self._scan = Scan()
        self._unreadable: dict[str, Skipped] = {}
        self._writing = threading.Lock()
        self._closed = False
        self.contents = Contents()

    def scan(self) -> None:
        """Find what has changed, be it since the last scan or since the index was written."""
        try:
            scan = self._source.scan()
        except SourceError:
            # The index is kept, since the folder may be back in a moment.
            self._scan = Scan()
            self.contents = Contents(skipped=[Skipped("the whole folder", "it cannot be served now")])
            raise
        stored = self._index.stamps()
        known = {**self.contents.titles, **self._index.titles()}
        stale = [path for path, stamp in scan.stamps.items() if stored.get(path) != stamp]
        changed = {path for path in stale if self._scan.stamps.get(path) != scan.stamps[path]}
        # Neither the index nor an earlier failure has the last word on a page that waits its turn.
        known |= {path: self.contents.titles[path] for path in stale if path in self.contents.titles}
        unreadable = {path: self._unreadable[path] for path in (self._unreadable.keys() & stale) - changed}
        for path, title in self._titles([*sorted(changed), *unreadable]).items():
            if isinstance(title, Skipped):
                unreadable[path] = title
            else:
                known[path] = title
                unreadable.pop(path, None)
        titles = {
            path: known.get(path) or PurePosixPath(path).stem
            for path in scan.stamps
            if path not in unreadable
        }
        self._write([], [path for path in stored if path not in titles])
        # A fresh edit goes ahead of a long backlog.
        pending = sorted((path for path in stale if path in titles), key=lambda path: path not in changed)
        self._scan, self._unreadable = scan, unreadable
        self.contents = Contents(titles, scan.stamps, self._skipped(), dict.fromkeys(pending), scan.links)
        # Most of a gateway's collections are idle, and each process may open only so many files.
        self._index.release()

    def index_some(self) -> None:
        contents = self.contents
        pages: list[Page] = []
        failed: dict[str, Skipped] = {}
        deadline = time.monotonic() + _BATCH_SECONDS
        for path in contents.pending:
            found = self._source.page(path)
            if isinstance(found, Skipped):
                failed[path] = found
            else:
                pages.append(found)
            if len(pages) == _BATCH_PAGES or time.monotonic() > deadline:
                break
        self._write([(page, contents.stamps[page.path]) for page in pages], list(failed))
        self._unreadable |= failed
        indexed = {page.path: page.title for page in pages}
        self.contents = replace(
            contents,
            titles={
                path: indexed.get(path, old) for path, old in contents.titles.items() if path not in failed
            },
            skipped=self._skipped(),
            pending={path: None for path in contents.pending if path not in indexed and path not in failed},
        )
        if not self.contents.pending:
            self._index.release()

    def close(self) -> None:
        """A step that is still parsing will write nothing."""
        with self._writing:
            self._closed = True
            self._source.close()
            self._index.close()

    def _titles(self, paths: list[str]) -> dict[str, str | Skipped]:
        """A few pages get their titles at once. Many go by their file names until they are indexed."""
        if len(paths) > FEW_PAGES:
            return {}
        deadline = time.monotonic() + _TITLES_SECONDS
        return {path: self._source.title(path) for path in paths if time.monotonic() < deadline}

    def _write(self, pages: list[tuple[Page, str]], removed: list[str]) -> None:
        with self._writing:
            if (pages or removed) and not self._closed:
                self._index.update(pages, removed)

    def _skipped(self) -> list[Skipped]:
        return sorted([*self._scan.skipped, *self._unreadable.values()], key=lambda each: each.path)


class Meaning:
    """Keeps a semantic index in step with the indexed pages, in short steps, and asks it about queries."""

    def __init__(self, index: Index, vectors: SemanticIndex[Passage]) -> None:
        self._index = index
        self._vectors = vectors
        self._pages: dict[str, tuple[str, list[Passage]]] = {}
        """By path: the page's stamp and its passages."""
        self._followed: Contents | None = None
        self._changed = False
        self._started = threading.Event()
        self._waited = False
        self._in_scope = _scopes([])

    def is_behind(self, contents: Contents) -> bool:
        return contents is not self._followed

    def follow(self, contents: Contents) -> None:
        """One step towards `contents`, none of whose pages is pending."""
        known = {
            path: cut
            for path, cut in self._pages.items()
            if path in contents.titles and cut[0] == contents.stamps[path]
        }
        self._changed |= len(known) < len(self._pages)
        self._pages = known
        deadline = time.monotonic() + _BATCH_SECONDS
        for path in contents.titles.keys() - known.keys():
            if page := self._index.page(path):
                known[path] = contents.stamps[path], passages(page, contents.stamps[path])
                self._changed = True
                if time.monotonic() > deadline:
                    return
        if self._changed:
            every = [each for _, cut in known.values() for each in cut]
            self._vectors.update({each: each.embedded for each in every})
            self._in_scope = _scopes(every)
            self._index.release()
        self._followed, self._changed = contents, False
        self._started.set()

    def near(self, contents: Contents, query: Query) -> Nearness:
        if asks_for_exact_text(query):
            return Nearness()
        if not self._waited:
            # Without this, a process that answers one search would never use meaning.
            deadline = time.monotonic() + FIRST_WAIT
            self._started.wait(FIRST_WAIT)
            if len(contents.titles) <= _QUICKLY_EMBEDDED:
                self._vectors.wait(deadline - time.monotonic())
            self._waited = True
        if not self._started.is_set():
            return Nearness(notice=_NOT_READY)
        among = self._in_scope(query.folder, contents.hidden) if query.folder or contents.hidden else None
        return Nearness.of(self._vectors.rank(query.text, NEAREST_PASSAGES, among), contents)


def _scopes(every: Sequence[Passage]) -> Callable[[str, frozenset[str]], set[Passage]]:
    """The passages in a folder whose pages are not hidden. Picking them costs more than ranking them."""

    @lru_cache(_SCOPES_CACHED)
    def in_scope(folder: str, hidden: frozenset[str]) -> set[Passage]:
        return {each for each in every if each.path.startswith(folder) and each.path not in hidden}

    return in_scope


@dataclass(frozen=True)
class Hit:
    entry: Entry
    excerpts: list[Excerpt]


@dataclass(frozen=True)
class Results:
    hits: list[Hit]
    total: int
    near_spellings: list[str]
    contents: Contents
    """As they were when the search began."""
    notice: str | None = None
    """Why meaning was left out."""


class Library:
    """Searches and reads the pages that the indexer has found."""

    def __init__(self, source: Source, index: Index, vectors: SemanticIndex[Passage] | None = None) -> None:
        self._source = source
        self._index = index
        self.indexer = Indexer(source, index)
        self.meaning = None if vectors is None else Meaning(index, vectors)

    @property
    def contents(self) -> Contents:
        return self.indexer.contents

    def page(self, entry: Entry) -> Page:
        # An entry comes from a scan: no path that a caller sends can reach the disk.
        stored = None if entry.path in self.contents.pending else self._index.page(entry.path)
        page = stored or self._source.page(entry.path)
        if isinstance(page, Skipped):
            raise ReadError(f"Cannot read {page.path}: {page.reason}.")
        return page

    def search(self, contents: Contents, query: Query, limit: int, max_excerpts: int) -> Results:
        """Among `contents`, which may be only a part of the collection."""
        if not contents.titles and not query.folder:
            return Results([], 0, [], contents)
        if not any(path.startswith(query.folder) for path in contents.titles):
            raise SearchError(f"No page is in the folder {query.folder!r}. {_folder_choices(contents)}")
        near = self.meaning.near(contents, query) if self.meaning else Nearness()
        ranking = self._index.rank(query, limit, contents.hidden, near)
        # Another process may have indexed a page that this one has yet to find.
        hits = [
            Hit(entry, excerpts(match.sections, query, max_excerpts, near.matches.get(match.path)))
            for match in ranking.best
            if (entry := contents.entry(match.path))
        ]
        total = ranking.total - (len(ranking.best) - len(hits))
        spellings = [] if total else self._index.near_spellings(query, contents.titles)
        return Results(hits, total, spellings, contents, near.notice)


def _folder_choices(contents: Contents) -> str:
    folders = {path.rpartition("/")[0] for path in contents.titles} - {""}
    if not folders:
        return "The collection has no folders: leave `folder` out."
    shallowest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_FOLDERS_NAMED]
    return f"Leave `folder` out, or use one such as: {', '.join(shallowest)}."
