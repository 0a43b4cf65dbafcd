"""Keeps the index and the list of pages in step with the source, reading each version of a file once."""

import random
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from regleta_docs.application.ports import Index, Outcome, Scan, Source, SourceError
from regleta_docs.domain.contents import Contents
from regleta_docs.domain.pages import Page, Skipped

FEW_PAGES = 1_000
BATCH_SECONDS = 0.15
READ_WAIT = 10.0
_BATCH_PAGES = 200
_TITLES_SECONDS = 1.0
_LONGEST_REST = 120


@dataclass
class _Interruption:
    """Each one in a row doubles the rest before the next try, in case the file is the cause after all."""

    stamp: str
    failure: Skipped
    rest: int
    """How many refreshes show the failure."""
    rested: int = 0


class Indexer:
    """Works in short blocking steps, one at a time. Any thread may read `contents`, which is only replaced.

    A page is listed and can be read as soon as a scan has found it. Only searches need it indexed.
    Conversions are slow, so they run beside the steps. They write to the index, where `refresh` finds them.
    """

    def __init__(self, source: Source, index: Index) -> None:
        self._source = source
        self._index = index
        self._scan = Scan()
        self._failed: dict[str, Skipped] = {}
        self._interrupted: dict[str, _Interruption] = {}
        """Conversions that a later scan will try again."""
        self._wanted: dict[str, None] = {}
        """The documents that a reader waits for."""
        self._converted = threading.Condition()
        self._writing = threading.Lock()
        self._closed = False
        self.contents = Contents()
        self.to_index: Mapping[str, None] = {}
        """The pending pages that need no conversion, in their turn."""
        self.to_convert: Mapping[str, None] = {}

    def scan(self, files: Collection[str] | None = None) -> None:
        """Find what has changed since the index was written, among these files or else among all."""
        try:
            self._scan = self._source.scan(files)
        except SourceError:
            # The index is kept, since the folder may be back in a moment.
            self._scan, self._failed, self.to_index, self.to_convert = Scan(), {}, {}, {}
            self.contents = Contents(skipped=[Skipped("the whole folder", "it cannot be served now")])
            raise
        self.refresh(self._scan.checked)

    def refresh(self, paths: Collection[str] | None) -> None:
        """Compare the last scan with the index, for these paths or else for all."""
        stamps, old = self._scan.stamps, self.contents
        stored = self._index.stored(paths)
        settled: dict[str, Outcome] = {}
        fresh = []
        for path in {*stamps, *stored, *old.stamps, *self._failed} if paths is None else paths:
            stamp, outcome = stored.get(path, (None, None))
            interrupted = self._interrupted.get(path)
            if interrupted and interrupted.stamp != stamps.get(path):
                del self._interrupted[path]
                interrupted = None
            if path not in stamps:
                settled[path] = None
            elif stamp == stamps[path]:
                # Most pages of a full scan are listed already, and just so.
                if path in old.pending or (old.stamps.get(path), old.titles.get(path)) != (stamp, outcome):
                    settled[path] = outcome
            elif interrupted and interrupted.rested < interrupted.rest:
                interrupted.rested += 1
                settled[path] = interrupted.failure
            elif paths is not None or path not in old.pending or old.stamps[path] != stamps[path]:
                fresh.append(path)
        drafts, waiting = [], {}
        for path, outcome in self._titles(sorted(fresh)):
            if isinstance(outcome, str):
                waiting[path] = outcome or old.titles.get(path) or PurePosixPath(path).stem
            else:
                settled[path] = outcome
                drafts += [] if outcome else [(path, stamps[path], None)]
        outdated = [path for path in settled if path in stored and stored[path][0] != stamps.get(path)]
        self._write([], outdated, drafts)
        self._list(settled, waiting)

    def index_some(self) -> None:
        """A failure is not stored, since it costs little to try again and may pass."""
        found = {path: self._source.page(path) for path in _batch(self.to_index)}
        pages = [(page, self.contents.stamps[path]) for path, page in found.items() if isinstance(page, Page)]
        self._write(pages, [path for path, page in found.items() if not isinstance(page, Page)])
        self._list({path: page.title if isinstance(page, Page) else page for path, page in found.items()}, {})

    def convert_some(self) -> list[str]:
        """One thread may call it beside the steps. The paths that it gives are for `refresh`."""
        converted = []
        for path in _batch([*self._wanted, *self.to_convert]):
            self._convert(path)
            converted.append(path)
            with self._converted:
                self._wanted.pop(path, None)
                self._converted.notify_all()
        return converted

    def page(self, path: str) -> Page | Skipped | None:
        """Any thread may call it. None if the page has gone, or has become a draft."""
        if path not in self.contents.pending and (stored := self._index.page(path)):
            return stored
        if self._source.is_document(path):
            return self._await_conversion(path)
        return self._source.page(path)

    def close(self) -> None:
        """A step that is still parsing will write nothing."""
        with self._writing:
            self._closed = True
            self._source.close()
            self._index.close()

    def _titles(self, paths: Sequence[str]) -> Iterator[tuple[str, Outcome]]:
        """A few pages get their titles at once. Many go by their file names until they are indexed."""
        deadline = time.monotonic() + _TITLES_SECONDS
        for path in paths:
            yield path, self._source.title(path, quick=len(paths) > FEW_PAGES or time.monotonic() > deadline)

    def _convert(self, path: str) -> None:
        """Another process may have done it, or this one since the last refresh."""
        if (stamp := self.contents.stamps.get(path)) is None or self._conversion(path) is not None:
            return
        try:
            page = self._source.page(path)
        except SourceError as error:
            last = self._interrupted.get(path)
            rest = min(2 * last.rest, _LONGEST_REST) if last else 1
            self._interrupted[path] = _Interruption(stamp, Skipped(path, str(error)), rest)
            return
        if isinstance(page, Page):
            self._write([(page, stamp)], [])
        else:
            self._write([], [], [(path, stamp, page.reason if page else None)])

    def _conversion(self, path: str) -> Outcome:
        """What became of this version of a document, or None if it has yet to be converted."""
        stamp, outcome = self._index.stored([path]).get(path, (None, None))
        return outcome if stamp == self.contents.stamps.get(path) else None

    def _await_conversion(self, path: str) -> Page | Skipped | None:
        """It goes next. The wait is short, since the file ahead of it may take a minute."""
        with self._converted:
            if path in self.to_convert:
                self._wanted[path] = None
            outcome = self._converted.wait_for(
                lambda: self._conversion(path) or self._failed.get(path), READ_WAIT
            )
        if isinstance(outcome, str):
            return self._index.page(path)
        return outcome or Skipped(path, "it is still being converted; try again shortly")

    def _list(self, settled: Mapping[str, Outcome], waiting: Mapping[str, str]) -> None:
        """Show what became of the `settled` paths, and queue the `waiting` ones under their titles."""
        scan = self._scan
        self._failed = {
            path: outcome
            for path, outcome in {**self._failed, **settled, **waiting}.items()
            if isinstance(outcome, Skipped)
        }
        documents = [path for path in waiting if self._source.is_document(path)]
        # Processes that share the index then share the work too.
        random.shuffle(documents)
        self.to_convert = _queue(documents, self.to_convert, settled)
        self.to_index = _queue(sorted(waiting.keys() - documents), self.to_index, settled)
        titles = {path: title if isinstance(title, str) else None for path, title in settled.items()}
        self.contents = self.contents.updated(
            titles | dict(waiting),
            scan.stamps,
            pending={**self.to_index, **self.to_convert},
            skipped=sorted([*scan.skipped, *self._failed.values()], key=lambda each: each.path),
            links=scan.links,
            unserved=scan.unserved,
        )
        if not (settled and self.contents.pending):
            # Most of a gateway's collections are idle, and each process may open only so many files.
            self._index.release()

    def _write(
        self,
        pages: Sequence[tuple[Page, str]],
        removed: Sequence[str],
        left_out: Sequence[tuple[str, str, str | None]] = (),
    ) -> None:
        with self._writing:
            if (pages or removed or left_out) and not self._closed:
                self._index.update(pages, removed, left_out)


def _queue(fresh: Iterable[str], backlog: Iterable[str], done: Collection[str]) -> dict[str, None]:
    """A fresh edit goes ahead of a long backlog."""
    return dict.fromkeys([*fresh, *(path for path in backlog if path not in done)])


def _batch(paths: Iterable[str]) -> Iterator[str]:
    """As many as the caller gets through in one short step, and at least one."""
    deadline = time.monotonic() + BATCH_SECONDS
    for number, path in enumerate(paths, 1):
        yield path
        if number == _BATCH_PAGES or time.monotonic() > deadline:
            return
