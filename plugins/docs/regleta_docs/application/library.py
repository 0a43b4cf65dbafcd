"""Searching and reading one collection, by words and by meaning."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from regleta.ranking import SemanticIndex
from regleta_docs.application.indexing import BATCH_SECONDS, Indexer
from regleta_docs.application.ports import Index, Source
from regleta_docs.domain.contents import Contents, Entry
from regleta_docs.domain.excerpts import Excerpt, excerpts
from regleta_docs.domain.meaning import NEAREST_PASSAGES, Nearness, Passage, asks_for_exact_text, passages
from regleta_docs.domain.pages import Page, Skipped
from regleta_docs.domain.places import with_scans_explained
from regleta_docs.domain.queries import Query, SearchError
from regleta_docs.domain.reading import ReadError

_FOLDERS_NAMED = 30
FIRST_WAIT = 2.0
_SCOPES_CACHED = 16
_QUICKLY_EMBEDDED = 200
_NOT_READY = "Searched by words alone, as search by meaning is not ready yet."


class Meaning:
    """Keeps a semantic index in step with the indexed pages, in short steps, and asks it about queries."""

    def __init__(self, index: Index, vectors: SemanticIndex[Passage]) -> None:
        self._index = index
        self._vectors = vectors
        self._passages: dict[str, list[Passage]] = {}
        self._added: dict[Passage, str] = {}
        self._removed: list[Passage] = []
        self._target = Contents()
        self._stale: set[str] = set()
        """The paths whose passages are not yet those of `_target`."""
        self._followed: Contents | None = None
        self._started = threading.Event()
        self._waited = False
        self._in_scope = _scopes({})

    def is_behind(self, contents: Contents) -> bool:
        return contents is not self._followed

    def follow(self, contents: Contents) -> None:
        """One step towards `contents`. A pending page waits for later contents."""
        self._stale |= contents.changed_since(self._target)
        self._target = contents
        deadline = time.monotonic() + BATCH_SECONDS
        for path in self._stale.difference(contents.pending):
            page = self._index.page(path) if path in contents.titles else None
            self._replace(path, passages(page, contents.stamps[path]) if page else [])
            self._stale.remove(path)
            if time.monotonic() > deadline:
                return
        if self._added or self._removed:
            self._vectors.amend(self._added, self._removed)
            self._added, self._removed = {}, []
            self._in_scope = _scopes(self._passages)
            self._index.release()
        self._followed = contents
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

    def _replace(self, path: str, cut: list[Passage]) -> None:
        for each in self._passages.pop(path, ()):
            self._added.pop(each, None)
            self._removed.append(each)
        if cut:
            self._passages[path] = cut
            self._added |= {each: each.embedded for each in cut}


def _scopes(by_path: dict[str, list[Passage]]) -> Callable[[str, frozenset[str]], set[Passage]]:
    """The passages in a folder whose pages are not hidden. Picking them costs more than ranking them."""

    @lru_cache(_SCOPES_CACHED)
    def in_scope(folder: str, hidden: frozenset[str]) -> set[Passage]:
        pages = by_path.copy().items()  # Another thread changes it.
        return {each for path, cut in pages if path.startswith(folder) and path not in hidden for each in cut}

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
        self._index = index
        self.indexer = Indexer(source, index)
        self.meaning = None if vectors is None else Meaning(index, vectors)

    @property
    def contents(self) -> Contents:
        return self.indexer.contents

    def page(self, entry: Entry) -> Page:
        # An entry comes from a scan: no path that a caller sends can reach the disk.
        page = self.indexer.page(entry.path) or Skipped(entry.path, "it has been removed")
        if isinstance(page, Skipped):
            raise ReadError(f"Cannot read {page.path}: {page.reason}.")
        return with_scans_explained(page)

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
