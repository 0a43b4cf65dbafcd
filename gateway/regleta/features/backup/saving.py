"""Chooses what goes into a backup, and copies it in an order that is safe beside a running gateway."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from regleta.errors import RegletaError
from regleta.features.backup import databases
from regleta.features.backup.archive import (
    JOURNAL,
    KEY_FILES,
    MOUNTS,
    NOT_DATA,
    REVOCATIONS,
    Manifest,
    Writer,
    is_backup,
    is_gateways_own,
)
from regleta.settings import Settings
from regleta.settings.data_folder import KEY_FILE, KEYS_MARKER, RESTORE_MARKER, STORE_FILE
from regleta.store.database import POSTGRESQL_JOURNALS
from regleta.store.tables import now

_LOCK_ENDINGS = (".lock", "-lock")
_LONGEST_LOCK = 64
"""In bytes. A lock holds a process's id at most, so a longer file of such a name is data."""
_DOCS_INDEX = "index-*.sqlite*"


def save(settings: Settings, file: Path, *, replace: bool) -> Manifest:
    _require_store(settings)
    require_apart(file, settings.data_folder)
    if os.path.lexists(file) and not (replace and file.is_file()):
        raise _exists(file)
    if file.exists() and file.stat().st_size and not is_backup(file):
        raise RegletaError(f"{file} is no backup, and --force replaces only those. Name a new file.")
    if not file.parent.is_dir():
        raise RegletaError(f"There is no folder {file.parent} to write {file.name} in.")
    return write(settings, file, replace=replace)


def write(settings: Settings, file: Path, *, replace: bool) -> Manifest:
    manifest = Manifest(made_at=now())
    with tempfile.TemporaryDirectory(prefix=".regleta-backup-", dir=file.parent) as drafts:
        draft = Path(drafts, "backup")
        with draft.open("xb") as output:
            with closing(Writer(output, manifest)) as writer:
                _Backup(settings, manifest, writer, Path(drafts, "snapshot")).collect()
            output.flush()
            os.fsync(output.fileno())
        if replace:
            draft.replace(file)
        else:
            _publish(draft, file)
    return manifest


def require_apart(file: Path, folder: Path) -> None:
    """A backup there would take itself in, and a restore would delete it. A mount's folder may be a link."""
    real = file.resolve()
    places = [*(folder / it for it in (JOURNAL, POSTGRESQL_JOURNALS, MOUNTS)), *folder.glob(f"{MOUNTS}/*")]
    is_own_name = is_gateways_own(real.name) or real.name.startswith(f"{STORE_FILE}-")
    if (is_own_name and real.parent == folder.resolve()) or any(
        it.resolve() in real.parents for it in places
    ):
        raise RegletaError(f"{file} is among the gateway's own data. Keep backups somewhere else.")


def _require_store(settings: Settings) -> None:
    folder = settings.data_folder
    if (folder / RESTORE_MARKER).exists():
        raise RegletaError(f"A restore into {folder} has not finished, so its data is not whole.")
    if settings.database_url or (folder / STORE_FILE).exists():
        return
    if (folder / POSTGRESQL_JOURNALS).exists():
        raise RegletaError(f"The gateway of {folder} keeps its store in PostgreSQL. Set database_url.")
    raise RegletaError(
        f"There is no {STORE_FILE} in {folder}. Pass the gateway's --config or --data-dir. "
        "If the config is new, run `regleta check` first, which brings the earlier data along."
    )


def _publish(draft: Path, file: Path) -> None:
    """A link fails if the file has appeared meanwhile. Not every file system has links."""
    try:
        file.hardlink_to(draft)
    except OSError:
        if os.path.lexists(file):
            raise _exists(file) from None
        draft.rename(file)


def _exists(file: Path) -> RegletaError:
    return RegletaError(f"{file} exists. Name a new file, or pass --force to replace an earlier backup.")


class _Backup:
    def __init__(self, settings: Settings, manifest: Manifest, writer: Writer, snapshot: Path) -> None:
        self._settings = settings
        self._folder = settings.data_folder
        self._manifest = manifest
        self._writer = writer
        self._snapshot = snapshot
        self._holds, self._lacks = manifest.holds, manifest.lacks

    def collect(self) -> None:
        """What is on its way into the store is copied before it, and what the store refers to after it."""
        self._lacks.append("the config, .env and the files that they name")
        if self._settings.secret_key:
            self._lacks.append(
                "secret_key, which is a setting: stored credentials open only with the same one"
            )
        self._add_waiting()
        self._add_store()
        for name in KEY_FILES:
            if name not in self._manifest.files:
                self._add(self._folder / name)
        if KEY_FILE in self._manifest.files:
            self._holds.append(f"{KEY_FILE}, which opens the stored credentials")
        for mount in _entries(self._folder / MOUNTS):
            if mount.is_dir():
                self._add_mount(mount)
        self._add_named_databases()

    def _add_waiting(self) -> None:
        journal = self._folder / (POSTGRESQL_JOURNALS if self._settings.database_url else JOURNAL)
        for segment in (it for it in _entries(journal) if it.suffix == ".jsonl"):
            with suppress(FileNotFoundError):  # Its rows have reached the store.
                self._writer.add(f"{JOURNAL}/{segment.name}", segment)
        for revocation in self._folder.glob(REVOCATIONS):
            self._add(revocation)

    def _add_store(self) -> None:
        if url := self._settings.database_url:
            keys_were_set = databases.snapshot_postgresql(url, self._snapshot)
            self._add_snapshot(STORE_FILE)
            if keys_were_set:
                self._snapshot.touch()
                self._writer.add(KEYS_MARKER, self._snapshot)
                self._snapshot.unlink()
            self._lacks.append("what is in other replicas' data folders")
        else:
            databases.snapshot_sqlite(self._folder / STORE_FILE, self._snapshot)
            with databases.in_sqlite(self._snapshot, "read") as connection:
                databases.revision(connection, str(self._folder))
            self._add_snapshot(STORE_FILE)
            if (self._folder / POSTGRESQL_JOURNALS).exists():
                self._lacks.append(
                    "the store in PostgreSQL that this folder has used: set database_url for it"
                )
        self._holds.append(
            f"the store, from {'PostgreSQL' if url else STORE_FILE}: keys, pins, approvals, sign-ins, "
            "credentials, and the audit with its waiting rows"
        )

    def _add_mount(self, mount: Path) -> None:
        config = self._settings.mounts.get(mount.name)
        is_docs = (config.plugin if config else mount.name) == "docs"
        before = len(self._manifest.files)
        for path in self._walk(mount):
            if not (_is_transient(path) or (is_docs and path.match(_DOCS_INDEX))):
                self._add(path)
        if count := len(self._manifest.files) - before:
            self._holds.append(f"the data of the mount {mount.name}: {count} file{'s' * (count > 1)}")

    def _walk(self, folder: Path) -> Iterator[Path]:
        self._manifest.folders.append(self._name(folder))
        for path in _entries(folder):
            if not path.is_dir():
                yield path
            elif path.is_symlink():
                self._lacks.append(f"{self._name(path)}, which is a link to a folder")
            else:
                yield from self._walk(path)

    def _add_named_databases(self) -> None:
        """Those that mounts keep at a `database_url` of their own. A URL may hold a password."""
        for name, mount in self._settings.mounts.items():
            if not (url := mount.settings.get("database_url")):
                continue
            scheme, _, path = str(url).strip().partition(":///")
            if scheme.lower() != "sqlite":
                self._lacks.append(
                    f"the database_url of the mount {name}: back it up with pg_dump or the like"
                )
                continue
            file = (self._settings.base_dir / Path(path).expanduser()).resolve()
            if not file.is_relative_to(self._folder.resolve()):
                self._lacks.append(f"the database of the mount {name}, {file}: it is outside the data folder")
            elif databases.is_sqlite(file):
                inside = self._folder / file.relative_to(self._folder.resolve())
                if self._name(inside) not in self._manifest.files:
                    self._add(inside)
                    self._holds.append(f"the database of the mount {name}: {self._name(inside)}")

    def _add(self, file: Path) -> None:
        """Leaves out a socket, a pipe, and a file that is gone by now."""
        with suppress(FileNotFoundError):
            if databases.is_sqlite(file):
                databases.snapshot_sqlite(file, self._snapshot)
                self._add_snapshot(self._name(file))
            elif file.is_file():
                self._writer.add(self._name(file), file)

    def _add_snapshot(self, name: str) -> None:
        self._writer.add(name, self._snapshot, is_database=True)
        self._snapshot.unlink()

    def _name(self, path: Path) -> str:
        name = path.relative_to(self._folder).as_posix()
        try:
            name.encode()
        except UnicodeEncodeError:
            raise RegletaError(f"The name of {path} is not UTF-8. Rename it, and try again.") from None
        return name


def _entries(folder: Path) -> list[Path]:
    """Unlike `glob` and `os.walk`, it fails at a folder that it may not read."""
    try:
        return sorted(it for it in folder.iterdir() if it.name != NOT_DATA)
    except FileNotFoundError:
        return []


def _is_transient(file: Path) -> bool:
    """A lock, or a file that SQLite keeps beside a database and that its snapshot takes in."""
    with suppress(FileNotFoundError):
        if file.name.endswith(_LOCK_ENDINGS):
            return file.stat().st_size <= _LONGEST_LOCK
        if file.name.endswith(databases.SIDE_FILES):
            return databases.is_sqlite(file.parent / file.name.rpartition("-")[0])
    return False
