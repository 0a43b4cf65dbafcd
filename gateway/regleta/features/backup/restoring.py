"""Puts a backup in place: unpacked and checked beside the data, then swapped with it, or swapped back.

What it replaces is never deleted. The data folder itself is never renamed, as it may be a mount point or
hold other things.
"""

import errno
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from regleta.errors import RegletaError
from regleta.features.backup import archive, databases, saving
from regleta.features.backup.archive import JOURNAL, KEY_FILES, MOUNTS, NOT_DATA, REVOCATIONS, Manifest
from regleta.settings import Settings
from regleta.settings.data_folder import KEYS_MARKER, RESTORE_MARKER, STATE_KEY, STORE_FILE
from regleta.store import Store, journal, kv
from regleta.store.backend import is_in_use
from regleta.store.database import POSTGRESQL_JOURNALS
from regleta.store.tables import now
from regleta.system import try_lock

_WORK = ".restoring-"
_LOCK = "restore.lock"
_REPLACED = "replaced-"
_WAY_BACK = "backup.zip"
_POSTGRESQL_COPY = "postgresql.db"


def restore(settings: Settings, file: Path, *, replace: bool) -> tuple[Manifest, list[str]]:
    """Gives the backup's manifest, and what to tell of the data that it replaced."""
    folder, url = settings.data_folder, settings.database_url
    saving.require_apart(file, folder)
    manifest = archive.read_manifest(file)
    _require_free(settings, manifest, replace=replace)
    with _work_folder(folder) as work:
        (new := work / "new").mkdir()
        archive.unpack(file, manifest, new)
        _prepare(new, manifest, file, for_postgresql=url is not None)
        _hand_over(new, folder)
        with _Swap(folder) as swap:
            # Again, as unpacking takes time. From here on no gateway starts on this folder.
            has_data = _require_free(settings, manifest, replace=replace)
            notes = [_back_up(settings, swap)] if has_data else []
            swap.take_out(_data_in(folder, manifest))
            swap.put_in(new, folder, but=new / STORE_FILE if url else None)
            if url:
                with databases.in_postgresql(url, "write") as connection:
                    databases.replace_postgresql(connection, new / STORE_FILE)
                    swap.can_be_undone = False  # A commit may have happened though its answer is lost.
    if not has_data:
        shutil.rmtree(swap.replaced)
    if swap.was_unfinished:
        notes.append(f"What was there before the restore that was cut off is in {folder / _REPLACED}*.")
    return manifest, notes


def _back_up(settings: Settings, swap: "_Swap") -> str:
    """Damaged data cannot be backed up, and must not stop the restore that it calls for."""
    told = f"The earlier data is kept in {swap.replaced}, for you to delete."
    file = swap.replaced / _WAY_BACK
    try:
        if swap.was_unfinished:
            raise RegletaError("They are not whole.")
        saving.write(settings, file, replace=False)
    except (RegletaError, OSError) as error:
        if url := settings.database_url:
            with databases.in_postgresql(url, "read") as connection:
                has_rows = databases.has_rows(connection)
            if has_rows:
                databases.snapshot_postgresql(url, swap.replaced / _POSTGRESQL_COPY)
        return f"{told} It has the files as they were, but no backup of them: {error}"
    return f"{told} To go back, restore {shlex.quote(str(file))}."


def _require_free(settings: Settings, manifest: Manifest, *, replace: bool) -> bool:
    """Says whether there is data to replace."""
    folder = settings.data_folder
    present = _data_in(folder, manifest)
    locks = [it for name in (JOURNAL, POSTGRESQL_JOURNALS) for it in (folder / name).glob("*.lock")]
    if any(map(_is_held, locks)) or any(map(is_in_use, filter(databases.is_sqlite, present))):
        raise RegletaError(f"A running gateway or command uses {folder}. Stop it, and try again.")
    has_data = [str(folder)] if any(it.name not in (STATE_KEY, JOURNAL) for it in present) else []
    if settings.database_url:
        with databases.in_postgresql(settings.database_url, "read") as connection:
            if databases.has_other_gateways(connection):
                raise RegletaError(
                    "A running gateway uses this PostgreSQL database. Stop every replica first."
                )
            has_data += ["PostgreSQL"] if databases.has_rows(connection) else []
    if has_data and not replace:
        raise RegletaError(
            f"There is data in {' and '.join(has_data)} already. Pass --force to move it aside "
            f"for the backup of {manifest.made_at:%Y-%m-%d %H:%M} UTC.{_losses(folder, manifest)}"
        )
    return bool(has_data)


def _losses(folder: Path, manifest: Manifest) -> str:
    """Names the mounts that would be left with nothing, which is the sign of a wrong backup."""
    saved = {name.split("/")[1] for name in manifest.files if name.startswith(f"{MOUNTS}/")}
    mounts = sorted(it.name for it in folder.glob(f"{MOUNTS}/*") if it.name not in saved and _has_files(it))
    return f" It has none of the files of {', '.join(mounts)}, which would be emptied." if mounts else ""


def _has_files(folder: Path) -> bool:
    return any(it.is_file() for it in folder.rglob("*"))


def _is_held(lock_file: Path) -> bool:
    """Every gateway, on any transport, holds the lock of its audit journal."""
    with suppress(FileNotFoundError):
        if (lock := try_lock(lock_file, "r+b")) is None:
            return lock_file.exists()
        lock.close()
    return False


def _data_in(folder: Path, manifest: Manifest) -> list[Path]:
    """What the backup replaces. A mount's folder stays, as it may be a link or a disk of its own."""
    named = {STORE_FILE, *(name for name in manifest.files if not archive.is_gateways_own(name))}
    names = [name + ending for name in sorted(named) for ending in ("", *databases.SIDE_FILES, "-lock")]
    paths = [folder / name for name in (*names, *KEY_FILES, JOURNAL, POSTGRESQL_JOURNALS)]
    of_mounts = [it for it in folder.glob(f"{MOUNTS}/*/*") if it.name != NOT_DATA]
    return [*filter(os.path.lexists, paths), *folder.glob(REVOCATIONS), *of_mounts]


def _prepare(new: Path, manifest: Manifest, file: Path, *, for_postgresql: bool) -> None:
    """Checks the unpacked databases, and readies the audit's waiting rows."""
    for name, member in manifest.files.items():
        if member.is_database or name == STORE_FILE:
            databases.check_sqlite(new / name, f"{name} in {file}")
    with databases.in_sqlite(new / STORE_FILE, "read") as connection:
        databases.revision(connection, str(file))
    for segment in list((new / JOURNAL).glob("*.jsonl")):
        # A free lock is how a gateway finds the journal of one that has ended.
        segment.with_name(f"{segment.name.partition('.')[0]}.lock").touch()
    if for_postgresql:
        with closing(Store(new / STORE_FILE)) as store:
            journal.recover(store, new / JOURNAL, skip=set())
            if (new / KEYS_MARKER).exists():
                store.write_now(kv.note_keys_were_set)
        (new / JOURNAL).mkdir(exist_ok=True)
        (new / JOURNAL).rename(new / POSTGRESQL_JOURNALS)


def _hand_over(new: Path, folder: Path) -> None:
    """What root restores must open for the gateway's user, who owns the folder."""
    model = folder / MOUNTS if (folder / MOUNTS).exists() else folder
    for path in new.rglob("*"):
        _give(path, model)


def _give(path: Path, model: Path) -> None:
    """To the owner of `model`, which only root can do or needs to."""
    if sys.platform != "win32" and os.geteuid() == 0:
        owner = model.stat()
        os.chown(path, owner.st_uid, owner.st_gid)


def _copy_with_owner(source: str, target: str) -> None:
    shutil.copy2(source, target)
    _give(Path(target), Path(source))


@contextmanager
def _work_folder(folder: Path) -> Iterator[Path]:
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(folder / _LOCK, "ab")) is None:
        raise RegletaError(f"Another restore is writing to {folder}.")
    try:
        with lock:
            try:
                yield Path(tempfile.mkdtemp(prefix=_WORK, dir=folder))
            finally:
                for work in folder.glob(f"{_WORK}*"):
                    shutil.rmtree(work)
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
    if is_new:
        (folder / ".gitignore").write_text("*\n")


class _Swap:
    """Moves that an exception undoes. If the process is killed instead, a marker keeps gateways out."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._marker = folder / RESTORE_MARKER
        self._moves: list[tuple[Path, Path]] = []
        self.replaced = Path(tempfile.mkdtemp(prefix=f"{_REPLACED}{now():%Y%m%d-%H%M%S}-", dir=folder))
        self.was_unfinished = self._marker.exists()
        self.can_be_undone = True

    def __enter__(self) -> "_Swap":
        self._marker.touch()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            if not self.can_be_undone:
                raise self._unfinished("PostgreSQL did not confirm it")
            try:
                self._undo()
            except OSError as error:
                raise self._unfinished(f"it failed, and so did putting the data back: {error}") from error
        if not (failure and self.was_unfinished):
            self._marker.unlink()

    def _undo(self) -> None:
        for source, target in reversed(self._moves):
            if not os.path.lexists(source):
                shutil.move(target, source, _copy_with_owner)
            elif os.path.lexists(target):
                target.rmdir()  # A folder made on another disk is empty by now. Anything else must stay.
        shutil.rmtree(self.replaced)

    def _unfinished(self, why: str) -> RegletaError:
        return RegletaError(
            f"The restore is unfinished, as {why}. The earlier data is in {self.replaced}. "
            f"No gateway starts until you restore a backup again, such as the {_WAY_BACK} there."
        )

    def take_out(self, paths: list[Path]) -> None:
        for path in paths:
            kept = self.replaced / path.relative_to(self._folder)
            kept.parent.mkdir(parents=True, exist_ok=True)
            self._move(path, kept)

    def put_in(self, source: Path, target: Path, *, but: Path | None = None) -> None:
        for path in sorted(source.iterdir()):
            if path.is_dir() and (target / path.name).is_dir():
                self.put_in(path, target / path.name, but=but)
            elif path != but:
                self._move(path, target / path.name)

    def _move(self, source: Path, target: Path) -> None:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "something else is in the way", str(target))
        self._moves.append((source, target))  # First, as a signal may come just after the move.
        try:
            source.rename(target)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EBUSY):
                raise
            self._move_between_disks(source, target)

    def _move_between_disks(self, source: Path, target: Path) -> None:
        """File by file, so that a failure leaves none that is in neither place."""
        if source.is_dir() and not source.is_symlink():
            target.mkdir()
            _give(target, source)
            self.put_in(source, target)
            return
        try:
            shutil.move(source, target, _copy_with_owner)
        except BaseException:
            if os.path.lexists(source):
                target.unlink(missing_ok=True)
            raise
