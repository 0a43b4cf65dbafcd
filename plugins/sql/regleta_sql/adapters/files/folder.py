"""Keeps a private copy of each data file, as a DuckDB database, in step with the file."""

import asyncio
import logging
import os
import stat
import tempfile
import time
import weakref
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from regleta_sql.adapters.files import SUFFIXES
from regleta_sql.adapters.files.process import Child, Contents, Load
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden, Table

MAX_FILES = 500
LOAD_SECONDS = 300
SETTLE_SECONDS = 0.25
"""A file is read once it has been left alone this long, as half of a CSV file looks like a whole one."""
RETRY_SECONDS = 60
"""After this an unreadable file is tried again, since the cause may have been a full disk."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Version:
    identity: tuple[int, ...] = ()
    changed: float = 0
    problem: str | None = None


@dataclass(frozen=True)
class _Copy:
    version: _Version | None
    contents: Contents
    database: Path | None = None
    """It is deleted once no snapshot has this copy."""
    problem: str | None = None
    made: float = field(default_factory=time.monotonic)

    def is_of(self, version: _Version) -> bool:
        return self.version == version and not (self.problem and time.monotonic() > self.made + RETRY_SECONDS)


class Snapshot:
    """The tables of all the files at one moment."""

    def __init__(self, copies: dict[Path, _Copy], hidden: Hidden) -> None:
        self.copies = copies
        self.columns = [("main", *name) for copy in copies.values() for name in copy.contents.names]
        # A file that has never been read is known by its stem alone.
        unread = [path.stem for path, copy in copies.items() if copy.problem and not copy.contents.names]
        self.names = [("main", name) for name in dict.fromkeys([*(t for _, t, _ in self.columns), *unread])]
        self.hides_what_it_names = not (
            hidden.unmatched(self.names) or hidden.unmatched_columns(self.columns)
        )

        claims = defaultdict(list)
        for path, copy in copies.items():
            for table in copy.contents.tables or [Table(path.stem, "table")] * (path.stem in unread):
                if not hidden.covers("main", table.name):
                    claims[table.name.lower()].append((path, copy, table))
        self.tables: list[Table] = []
        databases = []
        for (_, copy, table), *others in claims.values():
            problem = copy.problem
            if others:
                files = " and ".join(path.name for path, _, _ in claims[table.name.lower()])
                problem = f"{files} give tables of the same name. Rename one."
            self.tables.append(Table(table.name, "table", problem=problem) if problem else table)
            if copy.database and not problem:
                databases.append((table.name, copy.database))
        self.databases = tuple(databases)


class Folder:
    """The data files at `path`, which may also be a single one."""

    def __init__(self, path: Path, hidden: Hidden) -> None:
        self._path = path
        self._hidden = hidden
        self._snapshot = Snapshot({}, hidden)
        self._refresh: asyncio.Task[None] | None = None
        self._store: tempfile.TemporaryDirectory[str] | None = None
        self._loader: Child | None = None
        self._numbers = count(1)

    async def current(self) -> Snapshot:
        """No older than this call. Loading goes on if the caller leaves, so a large file gets done."""
        if self._refresh and not self._refresh.done():
            await asyncio.wait([self._refresh])
        versions = await run_sync(self._scan, abandon_on_cancel=True)
        copies = self._snapshot.copies
        if copies.keys() != versions.keys() or not all(copies[p].is_of(v) for p, v in versions.items()):
            if self._refresh is None or self._refresh.done():
                self._refresh = asyncio.create_task(self._update())
                # Or asyncio would log the failure of a refresh whose callers have left.
                self._refresh.add_done_callback(lambda task: task.cancelled() or task.exception())
            await asyncio.shield(self._refresh)
        return self._snapshot

    async def close(self) -> None:
        if self._refresh:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])
        if store := self._store:
            self._store, self._snapshot = None, Snapshot({}, self._hidden)
            await run_sync(store.cleanup)

    async def _update(self) -> None:
        copies = {}
        try:
            for path, version in (await run_sync(self._scan)).items():
                old = self._snapshot.copies.get(path)
                copies[path] = old if old and old.is_of(version) else await self._copy(path, version, old)
        finally:
            await self._stop_loader()
        self._snapshot = await run_sync(Snapshot, copies, self._hidden)

    async def _copy(self, path: Path, version: _Version, old: _Copy | None) -> _Copy:
        try:
            await anyio.sleep(min(max(version.changed + SETTLE_SECONDS - time.time(), 0), SETTLE_SECONDS))
            await self._require_unchanged(path, version)
            copy = await self._load(path, version)
            await self._require_unchanged(path, version)
        except SqlError as error:
            if not (old and old.problem == str(error)):
                logger.warning("A file in %s is not served: %s", self._path, error)
            # Its last names stay, so that `hide` still matches and its tables can say what is wrong.
            return _Copy(version, old.contents if old else Contents((), ()), problem=str(error))
        return copy

    async def _require_unchanged(self, path: Path, version: _Version) -> None:
        if version.problem:
            raise SqlError(version.problem)
        if await run_sync(self._version, path) != version:
            raise SqlError(f"{path.name} is being written. Try again in a moment.")

    async def _load(self, path: Path, version: _Version) -> _Copy:
        try:
            if self._store is None:
                self._store = await run_sync(_private_folder)
            store = self._store
            scratch = await run_sync(_private_folder, store.name)
        except OSError as error:
            raise SqlError(f"{path.name} cannot be copied: {error.strerror}.") from error
        database = Path(store.name, f"copy_{next(self._numbers)}.duckdb")
        draft = Path(scratch.name, database.name)
        self._loader = self._loader or await Child.start()
        try:
            with anyio.fail_after(LOAD_SECONDS):
                contents = await self._loader.ask(Load(path, draft, Path(scratch.name), self._hidden))
            await run_sync(draft.rename, database)
        except TimeoutError:
            raise SqlError(f"{path.name} took over {LOAD_SECONDS} s to load.") from None
        finally:
            if not self._loader.usable:
                await self._stop_loader()
            await run_sync(scratch.cleanup)
        copy = _Copy(version, contents, database)
        weakref.finalize(copy, _delete, database)
        return copy

    async def _stop_loader(self) -> None:
        if loader := self._loader:
            self._loader = None
            await loader.stop()

    def _scan(self) -> dict[Path, _Version]:
        try:
            is_folder = stat.S_ISDIR(self._path.stat().st_mode)
            paths = sorted(filter(_is_data_file, self._path.iterdir())) if is_folder else [self._path]
        except OSError as error:
            raise SqlError(f"Cannot read {self._path.name}: {error.strerror}.") from error
        if len(paths) > MAX_FILES:
            raise SqlError(f"The folder has {len(paths):,} data files, and the limit is {MAX_FILES}.")
        return {path: self._version(path) for path in paths}

    def _version(self, path: Path) -> _Version:
        try:
            if path != self._path and path.is_symlink() and not _is_within(path, self._path):
                return _Version(problem=f"{path.name} is a link that leaves the folder.")
            status = path.stat()
        except OSError as error:
            return _Version(problem=f"Cannot read {path.name}: {error.strerror}.")
        if not stat.S_ISREG(status.st_mode):
            return _Version(problem=f"{path.name} is not a regular file.")
        return _Version((status.st_ino, status.st_size, status.st_mtime_ns), status.st_ctime)


def _is_data_file(path: Path) -> bool:
    """Not the lock files of Excel and LibreOffice, or macOS's `._` files."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _private_folder(within: str | None = None) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="regleta-sql-", dir=within)


def _delete(database: Path) -> None:
    with suppress(OSError):  # The whole store goes at the end.
        database.unlink()
