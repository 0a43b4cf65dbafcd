"""A folder on disk as a source of pages."""

import os
import re
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from regleta_docs.adapters.documents.formats import (
    MARKDOWN,
    ConversionError,
    ConversionInterrupted,
    Format,
    format_of,
)
from regleta_docs.adapters.documents.process import LARGEST_FILE_MB, Converter
from regleta_docs.adapters.markdown import MarkdownParser, is_draft
from regleta_docs.application.ports import Outcome, Scan, SourceError
from regleta_docs.domain.pages import Page, Skipped, page_path
from regleta_docs.domain.selection import Selection

MOST_PAGES = 100_000
LARGEST_PAGE_MB = 10

# Documents that no converter reads. They are only counted.
_OTHER_DOCUMENT = re.compile(
    r"\.(?:doc|docm|odt|rtf|pages|ppt|pptm|ppsx?|odp|xls[xm]?|ods|epub|adoc|asciidoc|org|tex|one)$"
)
# Kubernetes mounts each file as a link into such a folder.
_VOLUME_VERSION = re.compile(r"\A\.\.[^/]+/")


@dataclass
class _Found:
    """What scans have seen. A path is a page's, and a file is an absolute name on disk."""

    files: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    unserved: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, Skipped] = field(default_factory=dict)
    """By file."""
    symlinks: set[str] = field(default_factory=set)
    prefixes: dict[str, str] = field(default_factory=dict)
    """What each folder's paths start with."""
    respelt: set[str] = field(default_factory=set)
    """The paths of names that are spelt otherwise on disk. Two files may have one such path."""
    left_out: list[str] = field(default_factory=list)

    def count_unserved(self, path: str, kind: str) -> None:
        if len(self.unserved) < MOST_PAGES:
            self.unserved[path] = kind

    def forget(self, path: str, file: str) -> None:
        # Not `files`, which other threads read meanwhile.
        for by_path in self.stamps, self.links, self.unserved:
            by_path.pop(path, None)
        self.skipped.pop(file, None)
        self.symlinks.discard(file)


class MarkdownFolder:
    def __init__(
        self,
        root: Path,
        selection: Selection,
        formats: Collection[Format] = (MARKDOWN,),
        *,
        drafts: bool = False,
    ) -> None:
        self.root = root
        self._selection = selection
        self._formats = {each.name for each in formats}
        self._drafts = drafts
        self._parser = MarkdownParser()
        self._converter = Converter()
        self._found = _Found()
        self.folders: dict[str, tuple[int, int] | None] = {}
        """Those that the last scan went through, each with its identity. Replaced only if they change."""

    def scan(self, files: Collection[str] | None = None) -> Scan:
        checked = None if files is None else self._look_at(files)
        if checked is None:
            self._walk()
        found = self._found
        skipped = list(found.skipped.values())
        return Scan(found.stamps, skipped, dict(found.links), dict(found.unserved), checked)

    def matters(self, file: str) -> bool:
        """Whether a change to it may change a scan."""
        return (
            bool(_kind_name(file))
            or file in self._found.skipped
            or file in self._found.symlinks
            or os.path.islink(file)  # noqa: PTH114 - Path's may raise
            or os.path.isdir(file)  # noqa: PTH112
        )

    def check_exclude(self) -> None:
        """After a scan. A misspelt entry would serve what it was meant to keep back."""
        for glob, page in self._selection.typos(self._found.files, self._found.left_out):
            raise SourceError(
                f"exclude names {glob!r}, which matches nothing, but nearly matches {_printable(page)!r}. "
                "Correct it, or end it with * if it may be absent."
            )

    def is_document(self, path: str) -> bool:
        return format_of(path) is not MARKDOWN

    def title(self, path: str, *, quick: bool = False) -> Outcome:
        try:
            if self.is_document(path):
                self._checked(path, trusting=True).open("rb").close()
                return ""
            # A quick look shows nothing of the text, so it need not ask where the file leads.
            text = self._text(self._checked(path, trusting=quick))
        except OSError as error:
            return _skip(path, _cause(error))
        if text is None:
            return None
        return "" if quick else self._parser.title(path, text)

    def page(self, path: str) -> Page | Skipped | None:
        try:
            file = self._checked(path)
            if (kind := format_of(path)) and kind.converter:
                return self._converted(path, file, kind)
            text = self._text(file)
        except OSError as error:
            if self.is_document(path):
                raise SourceError(_cause(error)) from error
            return _skip(path, _cause(error))
        return None if text is None else self._parser.parse(path, text)

    def close(self) -> None:
        self._parser.close()
        self._converter.close()

    def _walk(self) -> None:
        found, folders = _Found(), {}
        # Resolved at each scan, since a deployment may point a link at a new folder.
        pending = [(os.path.realpath(self.root), "")]
        while pending:
            folder, prefix = pending.pop()
            itself = identity(folder)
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
                found.skipped[folder] = _skip(prefix.rstrip("/"), _cause(error))
                continue
            folders[folder], found.prefixes[folder] = itself, prefix
            for entry in entries:
                name = page_path(entry.name)
                path = prefix + name
                if name != entry.name:
                    found.respelt.add(path)
                if _is_ignored(name) or self._selection.excludes(path):
                    found.left_out.append(path)
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{path}/"))
                else:
                    self._add(found, path, entry.path, is_link=entry.is_symlink())
                if len(found.files) > MOST_PAGES:
                    # So that the next scan is a whole one too.
                    self.folders = {}
                    raise SourceError(
                        f"{self.root} has more than {MOST_PAGES:,} Markdown files and documents. "
                        "Set `exclude`, or mount its folders one by one."
                    )
        self._found = found
        if folders != self.folders:
            self.folders = folders

    def _look_at(self, files: Collection[str]) -> set[str] | None:
        """Bring these files up to date, and give their paths. None if it takes a walk, as for a folder."""
        found, paths = self._found, set()
        # What a link leads to may have changed without it.
        for file in {*files, *found.symlinks}:
            folder, name = os.path.split(file)
            if folder not in self.folders or file in self.folders or name != page_path(name):
                return None
            path = found.prefixes[folder] + name
            try:
                mode = os.lstat(file).st_mode
            except FileNotFoundError:
                mode = 0
            except OSError:
                return None
            if stat.S_ISDIR(mode) or _is_within(path, found.respelt):
                return None
            found.forget(path, file)
            if not mode:
                found.files.pop(path, None)
            elif not (_is_ignored(name) or self._selection.excludes(path)):
                self._add(found, path, file, is_link=stat.S_ISLNK(mode))
            paths.add(path)
        return (
            {path for path in paths if path == _printable(path)} if len(found.files) <= MOST_PAGES else None
        )

    def _add(self, found: _Found, path: str, file: str, *, is_link: bool) -> None:
        if not self._selection.includes(path):
            return
        if is_link:
            found.symlinks.add(file)
        kind = format_of(path)
        if not (kind and kind.name in self._formats):
            if is_link and os.path.isdir(file):  # noqa: PTH112 - Path's may raise
                found.skipped[file] = _skip(path, "links to folders are not followed")
            elif not is_link and (name := _kind_name(path)) and path == _printable(path):
                found.count_unserved(path, name)
        elif found.files.setdefault(path, file) != file:
            found.skipped[file] = _skip(
                path, "another file's name differs only in how its accents are stored"
            )
        else:
            try:
                if is_link:
                    _, found.links[path] = self._target(file, kind)
                found.stamps[path] = _stamp(path, kind, os.stat(file))  # noqa: PTH116 - Path is slow to make
            except OSError as error:
                found.skipped[file] = _skip(path, _cause(error))

    def _checked(self, path: str, *, trusting: bool = False) -> Path:
        """The page's file, checked again since it may have been swapped after the scan."""
        file, kind = self._found.files.get(path), format_of(path)
        if not (file and kind):
            raise _Refused("it has been removed")
        target = Path(file) if trusting else self._target(file, kind)[0]
        _stamp(path, kind, target.stat())
        return target

    def _text(self, file: Path) -> str | None:
        """None for a draft."""
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise _Refused("it is not UTF-8 text; save it as UTF-8") from None
        return text if self._drafts or not is_draft(text) else None

    def _converted(self, path: str, file: Path, kind: Format) -> Page | Skipped:
        try:
            document = self._converter.convert(file, kind)
        except ConversionInterrupted as error:
            raise SourceError(str(error)) from error
        except ConversionError as error:
            return _skip(path, str(error))
        return self._parser.parse_places(path, document.places, document.title)

    def _target(self, file: str, kind: Format) -> tuple[Path, str]:
        """The file that it leads to, and that file's path as a page."""
        root, target = Path(os.path.realpath(self.root)), Path(os.path.realpath(file))
        # The format counts too, or a link named notes.txt would serve the folder's .env, or a draft.
        if target.is_relative_to(root) and format_of(target.name) is kind:
            path = _VOLUME_VERSION.sub("", page_path(target.relative_to(root).as_posix()))
            ignored = any(map(_is_ignored, path.split("/")))
            if not (ignored or self._selection.excludes(path)) and self._selection.includes(path):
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


def _stamp(path: str, kind: Format, status: os.stat_result) -> str:
    if path != _printable(path):
        raise _Refused("its name is not UTF-8; rename it")
    if not stat.S_ISREG(status.st_mode):
        raise _Refused("it is not a regular file")
    largest = LARGEST_FILE_MB if kind.converter else LARGEST_PAGE_MB
    if status.st_size > largest * 2**20:
        raise _Refused(f"it is larger than {largest} MB; split it")
    # A copy may keep the size and the time of modification, and a change of permissions does.
    return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {status.st_ino}"


def _skip(path: str, reason: str) -> Skipped:
    return Skipped(_printable(path), reason)


def _cause(error: OSError) -> str:
    """Without the file's absolute path, which agents have no need of."""
    return str(error) if isinstance(error, _Refused) else (error.strerror or type(error).__name__).lower()


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()


def _is_ignored(name: str) -> bool:
    """Office keeps a `~$` file beside each document that is open."""
    return name.startswith((".", "~$")) or name == "node_modules"


def _is_within(path: str, others: Collection[str]) -> bool:
    return bool(others) and any(str(each) in others for each in (path, *PurePosixPath(path).parents))


def _kind_name(path: str) -> str:
    """The name of a document's format, or else its suffix. Empty for any other file."""
    if kind := format_of(path):
        return kind.name
    return found[0] if (found := _OTHER_DOCUMENT.search(path.lower())) else ""
