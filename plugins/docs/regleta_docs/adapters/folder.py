"""A folder on disk as a source of pages, and the watch that notices when it may have changed."""

import logging
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from regleta_docs.adapters.markdown import MarkdownParser
from regleta_docs.application import Scan, SourceError
from regleta_docs.domain.pages import Page, Skipped, page_path
from regleta_docs.domain.selection import Selection

SUFFIXES = (".md", ".markdown", ".mdx")
MOST_PAGES = 100_000
LARGEST_PAGE_MB = 10

Parsed = TypeVar("Parsed")

_TICK_MS = 300
_POLL_SECONDS = 1.0

logger = logging.getLogger(__name__)


class MarkdownFolder:
    def __init__(self, root: Path, selection: Selection) -> None:
        self.root = root
        self._selection = selection
        self._parser = MarkdownParser()
        self._files: dict[str, str] = {}
        self._left_out: list[str] = []
        self.folders: dict[str, tuple[int, int] | None] = {}
        """Those that the last scan went through, each with its identity."""

    def scan(self) -> Scan:
        scan = Scan()
        files: dict[str, str] = {}
        for path, entry in self._walk(scan.skipped):
            if files.setdefault(path, entry.path) != entry.path:
                reason = "another file's name differs only in how its accents are stored"
                scan.skipped.append(_skip(path, reason))
                continue
            if len(files) > MOST_PAGES:
                raise SourceError(
                    f"{self.root} has more than {MOST_PAGES:,} Markdown files. "
                    "Set `exclude`, or mount its folders one by one."
                )
            try:
                if entry.is_symlink():
                    _, scan.links[path] = self._target(entry.path)
                scan.stamps[path] = _stamp(path, entry.stat())
            except OSError as error:
                scan.skipped.append(_skip(path, _cause(error)))
        self._files = files
        return scan

    def check_exclude(self) -> None:
        """After a scan. A misspelt entry would serve what it was meant to keep back."""
        for glob, page in self._selection.typos(self._files, self._left_out):
            raise SourceError(
                f"exclude names {glob!r}, which matches nothing, but nearly matches {_printable(page)!r}. "
                "Correct it, or end it with * if it may be absent."
            )

    def title(self, path: str) -> str | Skipped:
        return self._read(path, self._parser.title)

    def page(self, path: str) -> Page | Skipped:
        return self._read(path, self._parser.parse)

    def close(self) -> None:
        self._parser.close()

    def _walk(self, skipped: list[Skipped]) -> Iterator[tuple[str, os.DirEntry[str]]]:
        folders = {}
        self._left_out = []
        # Resolved at each scan, since a deployment may point a link at a new folder.
        pending = [(os.path.realpath(self.root), "")]
        while pending:
            folder, prefix = pending.pop()
            found = identity(folder)
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                if not prefix:
                    self.folders = {}
                    raise SourceError(
                        f"Cannot read the folder {folder}: {_cause(error)}. "
                        "Set `path` to a folder of Markdown files."
                    ) from error
                skipped.append(_skip(prefix.rstrip("/"), _cause(error)))
                continue
            folders[folder] = found
            for entry in entries:
                path = prefix + page_path(entry.name)
                if (
                    entry.name.startswith(".")
                    or entry.name == "node_modules"
                    or self._selection.excludes(path)
                ):
                    self._left_out.append(path)
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{path}/"))
                elif not self._selection.includes(path):
                    continue
                elif path.lower().endswith(SUFFIXES):
                    yield path, entry
                elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 - Path's may raise
                    skipped.append(_skip(path, "links to folders are not followed"))
        self.folders = folders

    def _read(self, path: str, parse: Callable[[str, str], Parsed]) -> Parsed | Skipped:
        if path not in self._files:
            return _skip(path, "it has been removed")
        try:
            # Checked again, since the file may have been swapped after the scan.
            target, _ = self._target(self._files[path])
            _stamp(path, target.stat())
            return parse(path, target.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            return _skip(path, "it is not UTF-8 text; save it as UTF-8")
        except OSError as error:
            return _skip(path, _cause(error))

    def _target(self, file: str) -> tuple[Path, str]:
        """The file that it leads to, and that file's path as a page."""
        root, target = Path(os.path.realpath(self.root)), Path(os.path.realpath(file))
        # The suffix counts too, or a link named notes.md would serve the folder's .env.
        if target.is_relative_to(root) and target.suffix.lower() in SUFFIXES:
            path = page_path(target.relative_to(root).as_posix())
            if not self._selection.excludes(path):
                return target, _printable(path)
        raise _Refused("it links to something other than a page of this folder")


class _Refused(OSError):
    """The system would read this file, but it is not fit to be a page."""


def identity(folder: str | Path) -> tuple[int, int] | None:
    """What tells a folder from another that takes its name."""
    with suppress(OSError):
        status = Path(folder).stat()
        return status.st_dev, status.st_ino
    return None


def _stamp(path: str, status: os.stat_result) -> str:
    if path != _printable(path):
        raise _Refused("its name is not UTF-8; rename it")
    if not stat.S_ISREG(status.st_mode):
        raise _Refused("it is not a regular file")
    if status.st_size > LARGEST_PAGE_MB * 2**20:
        raise _Refused(f"it is larger than {LARGEST_PAGE_MB} MB; split it")
    # A copy may keep the size and the time of modification, and a change of permissions does.
    return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {status.st_ino}"


def _skip(path: str, reason: str) -> Skipped:
    return Skipped(_printable(path), reason)


def _cause(error: OSError) -> str:
    """Without the file's absolute path, which agents have no need of."""
    return str(error) if isinstance(error, _Refused) else (error.strerror or type(error).__name__).lower()


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()


def changes(folder: MarkdownFolder, stop: threading.Event) -> Iterator[None]:
    """Blocks between one change and the next, and ends once `stop` is set."""
    # Not at once: a command that makes one call is over before it has any use for a watch.
    while not stop.wait(_TICK_MS / 1000):
        try:
            yield from _while_the_same_folders(folder, stop)
        except (OSError, RuntimeError, ValueError) as error:
            # A folder is missing, or the system has no watches left.
            logger.debug("Cannot watch %s, so it is scanned instead: %s", folder.root, error)
            yield
            stop.wait(_POLL_SECONDS - _TICK_MS / 1000)


def _while_the_same_folders(folder: MarkdownFolder, stop: threading.Event) -> Iterator[None]:
    from watchfiles import watch

    watched, root = folder.folders, identity(folder.root)
    if not watched:
        raise FileNotFoundError(folder.root)
    # One by one, or the watch would go into node_modules and through links.
    batches = watch(
        *watched,
        recursive=False,
        watch_filter=None,
        debounce=_TICK_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        stop_event=stop,
    )
    for number, batch in enumerate(batches):
        paths = {path for _, path in batch}
        # A folder that is removed and made again may get its old inode, but not its old watch.
        lost = identity(folder.root) != root or not paths.isdisjoint(watched)
        # The first stands for whatever happened before the watch began.
        if number == 0 or lost or any(map(_matters, paths)):
            yield
        if lost or folder.folders != watched:
            return


def _matters(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) or os.path.isdir(path)  # noqa: PTH112 - Path's may raise
