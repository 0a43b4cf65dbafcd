"""Keeps the index and the table of contents in step with the source."""

import threading
import time
from dataclasses import replace
from pathlib import PurePosixPath

from regleta_docs.application.ports import Index, Scan, Source, SourceError
from regleta_docs.domain.contents import Contents
from regleta_docs.domain.pages import Page, Skipped

FEW_PAGES = 1_000
_TITLES_SECONDS = 1.0
_BATCH_SECONDS = 0.15
_BATCH_PAGES = 200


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
