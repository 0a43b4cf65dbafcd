"""Searching and reading one collection."""

from dataclasses import dataclass

from regleta_docs.application.indexer import Indexer
from regleta_docs.application.ports import Index, Source
from regleta_docs.domain.contents import Contents, Entry
from regleta_docs.domain.excerpts import Excerpt, excerpts
from regleta_docs.domain.pages import Page, Skipped
from regleta_docs.domain.queries import Query, SearchError
from regleta_docs.domain.reading import ReadError

_FOLDERS_NAMED = 30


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


class Library:
    """Its methods block, so call them from a worker thread."""

    def __init__(self, source: Source, index: Index) -> None:
        self._source = source
        self._index = index
        self.indexer = Indexer(source, index)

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
        ranking = self._index.rank(query, limit, contents.hidden)
        # Another process may have indexed a page that this one has yet to find.
        hits = [
            Hit(entry, excerpts(match.sections, query, max_excerpts))
            for match in ranking.best
            if (entry := contents.entry(match.path))
        ]
        total = ranking.total - (len(ranking.best) - len(hits))
        near = [] if total else self._index.near_spellings(query, contents.titles)
        return Results(hits, total, near, contents)


def _folder_choices(contents: Contents) -> str:
    folders = {path.rpartition("/")[0] for path in contents.titles} - {""}
    if not folders:
        return "The collection has no folders: leave `folder` out."
    shallowest = sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_FOLDERS_NAMED]
    return f"Leave `folder` out, or use one such as: {', '.join(shallowest)}."
