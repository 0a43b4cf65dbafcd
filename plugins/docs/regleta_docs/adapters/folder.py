"""A folder on disk as a source of pages."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from regleta import RegletaError
from regleta_docs.adapters.markdown import MarkdownParser
from regleta_docs.domain.pages import Page, Skipped, page_path

SUFFIXES = (".md", ".markdown", ".mdx")
MOST_PAGES = 100_000
LARGEST_PAGE_MB = 10


class MarkdownFolder:
    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.realpath(root))
        self._parser = MarkdownParser()

    def pages(self) -> Iterator[Page | Skipped]:
        files: dict[str, Path] = {}
        for found in self._walk():
            if isinstance(found, Skipped):
                yield found
            elif files.setdefault(page_path(self._relative(found)), found) != found:
                yield self._skip(found, "another file's name differs only in how its accents are stored")
            if len(files) > MOST_PAGES:
                raise RegletaError(
                    f"{self._root} has more than {MOST_PAGES:,} Markdown files. Mount its folders one by one."
                )
        for path, file in files.items():
            try:
                yield self._read(path, file)
            except UnicodeDecodeError:
                yield self._skip(file, "it is not UTF-8 text; save it as UTF-8")
            except OSError as error:
                yield self._skip(file, _cause(error))

    def _walk(self) -> Iterator[Path | Skipped]:
        pending = [self._root]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                if folder == self._root:
                    raise RegletaError(
                        f"Cannot read the folder {folder}: {_cause(error)}. "
                        "Set `path` to a folder of Markdown files."
                    ) from error
                yield self._skip(folder, _cause(error))
                continue
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "node_modules":
                    continue
                path = Path(entry)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)
                elif path.suffix.lower() in SUFFIXES:
                    yield path
                elif entry.is_symlink() and os.path.isdir(path):  # noqa: PTH112 - Path's may raise
                    yield self._skip(path, "links to folders are not followed")

    def _read(self, path: str, file: Path) -> Page | Skipped:
        if path != _printable(path):
            return self._skip(file, "its name is not UTF-8; rename it")
        target = Path(os.path.realpath(file))
        # The suffix counts too, or a link named notes.md would serve the folder's .env.
        if not target.is_relative_to(self._root) or target.suffix.lower() not in SUFFIXES:
            return self._skip(file, "it links to something other than a page of this folder")
        status = target.stat()
        if not stat.S_ISREG(status.st_mode):
            return self._skip(file, "it is not a regular file")
        if status.st_size > LARGEST_PAGE_MB * 2**20:
            return self._skip(file, f"it is larger than {LARGEST_PAGE_MB} MB; split it")
        return self._parser.parse(path, target.read_text(encoding="utf-8-sig"))

    def _relative(self, file: Path) -> str:
        return file.relative_to(self._root).as_posix()

    def _skip(self, file: Path, reason: str) -> Skipped:
        return Skipped(_printable(page_path(self._relative(file))), reason)


def _cause(error: OSError) -> str:
    """Without the file's absolute path, which agents have no need of."""
    return (error.strerror or type(error).__name__).lower()


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()
