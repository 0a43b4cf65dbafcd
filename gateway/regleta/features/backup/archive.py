"""The backup file: a ZIP of files under their paths in the data folder, and a manifest that lists them."""

import os
import re
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path, PurePath
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel, Field, ValidationError

from regleta import __version__
from regleta.errors import RegletaError, quoted
from regleta.settings.data_folder import KEY_FILE, KEYS_MARKER, STATE_KEY, STORE_FILE

MANIFEST = "regleta-backup.json"
FORMAT = 1
MOST_ENTRIES = 200_000
JOURNAL = "journal"
MOUNTS = "mounts"
KEY_FILES = (KEY_FILE, STATE_KEY, KEYS_MARKER)
NOT_DATA = "lost+found"
"""A mount's folder has this if it is a disk of its own."""
REVOCATIONS = "revoked.*"

_LONGEST_MANIFEST = 128 * 2**20


class Member(BaseModel):
    size: int = Field(ge=0)
    modified: float = Field(allow_inf_nan=False)
    executable: bool = False
    is_database: bool = False


class _Origin(BaseModel):
    """The part of the manifest that every format keeps."""

    format: int = FORMAT
    release: str = __version__


class Manifest(_Origin):
    made_at: datetime
    holds: list[str] = []
    lacks: list[str] = []
    folders: list[str] = []
    files: dict[str, Member] = {}

    def summary(self) -> str:
        holds, lacks = ["It holds:", *self.holds], ["It does not hold:", *self.lacks]
        return "\n".join("\n  ".join(lines) for lines in (holds, lacks))


class Writer:
    def __init__(self, output: IO[bytes], manifest: Manifest) -> None:
        self._zip = ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1)
        self._manifest = manifest

    def add(self, name: str, file: Path, *, is_database: bool = False) -> None:
        if len(self._manifest.files) + len(self._manifest.folders) >= MOST_ENTRIES:
            raise RegletaError(f"A backup holds at most {MOST_ENTRIES:,} files and folders.")
        with file.open("rb") as source, self._zip.open(name, "w", force_zip64=True) as target:
            status = os.fstat(source.fileno())
            shutil.copyfileobj(source, target)
        self._manifest.files[name] = Member(
            size=self._zip.getinfo(name).file_size,
            modified=status.st_mtime,
            executable=bool(status.st_mode & stat.S_IXUSR),
            is_database=is_database,
        )

    def close(self) -> None:
        with self._zip:
            self._zip.writestr(MANIFEST, self._manifest.model_dump_json())


def is_gateways_own(name: str) -> bool:
    """Whether a path in the data folder is the gateway's. The folder may also hold the config."""
    top, slash, _ = name.partition("/")
    if slash:
        return top in (JOURNAL, MOUNTS)
    return top in (STORE_FILE, *KEY_FILES) or PurePath(top).match(REVOCATIONS)


def is_backup(file: Path) -> bool:
    """Of any release, and whether or not it is whole."""
    with suppress(BadZipFile), ZipFile(file) as archive:
        return MANIFEST in archive.namelist()
    return False


def read_manifest(file: Path) -> Manifest:
    """Checks all that can be checked without unpacking."""
    with _opened(file) as archive:
        sizes = {it.filename: it.file_size for it in archive.infolist()}
        if sizes.pop(MANIFEST, _LONGEST_MANIFEST) >= _LONGEST_MANIFEST:
            raise BadZipFile(f"it has no usable {MANIFEST}")
        with archive.open(MANIFEST) as member:
            text = member.read(_LONGEST_MANIFEST)
        origin = _Origin.model_validate_json(text)
        if origin.format > FORMAT or _numbers(origin.release) > _numbers(__version__):
            raise RegletaError(
                f"{file} is from a newer Regleta, {quoted(origin.release)}. Upgrade to restore it."
            )
        manifest = Manifest.model_validate_json(text)
        if STORE_FILE not in sizes or sizes != {name: it.size for name, it in manifest.files.items()}:
            raise BadZipFile("its files are not those that it lists")
        if len(sizes) + len(manifest.folders) > MOST_ENTRIES:
            raise BadZipFile(f"it lists more than {MOST_ENTRIES:,} files and folders")
        for name in (*manifest.folders, *sizes):
            is_database = name in sizes and manifest.files[name].is_database
            if not (_stays_inside(name) and (is_gateways_own(name) or is_database)):
                raise BadZipFile(f"{quoted(name)} is no path of a gateway's data")
        return manifest


def unpack(file: Path, manifest: Manifest, folder: Path) -> None:
    """Into an empty folder. `zipfile` checks each CRC, and gives no more bytes than a file declares."""
    needed, free = sum(it.size for it in manifest.files.values()), shutil.disk_usage(folder).free
    if needed > free:
        raise RegletaError(
            f"{file} unpacks to {needed:,} bytes, and the data folder's disk has {free:,} free. Make room."
        )
    for name in manifest.folders:
        (folder / name).mkdir(parents=True, exist_ok=True)
    with _opened(file) as archive:
        for name, member in manifest.files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(name) as source, path.open("xb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(target.fileno())
            path.chmod(0o700 if member.executable else 0o600)
            os.utime(path, (member.modified, member.modified))


@contextmanager
def _opened(file: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(file) as archive:
            yield archive
    # A damaged header may claim encryption or an unknown method, which are both a RuntimeError.
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError) as error:
        cause = f"{MANIFEST} cannot be read" if isinstance(error, ValidationError) else error
        raise RegletaError(
            f"{file} is damaged, cut short or no backup of Regleta's: {cause}. Nothing was changed."
        ) from error


def _stays_inside(name: str) -> bool:
    path = PurePath(name)
    return bool(path.parts) and path.as_posix() == name and not path.anchor and ".." not in path.parts


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
