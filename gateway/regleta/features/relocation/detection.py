"""Keeps a change of settings from leaving a gateway's data behind.

A first config file, another `data_dir` and a `database_url` each point a gateway at an empty store, where it
would be open to everyone. So a start looks at where the data was before, and copies it or refuses.
"""

import hashlib
import logging
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from regleta import system
from regleta.errors import ConfigError, RegletaError
from regleta.features.relocation.copying import contents, copy_store
from regleta.settings import Settings
from regleta.settings.data_folder import (
    KEY_FILE,
    KEYS_MARKER,
    RESTORE_MARKER,
    STATE_KEY,
    STORE_FILE,
    DataFolder,
    shared_data_folder,
)
from regleta.settings.sources import CONFIG_NAME
from regleta.store import Store, journal, kv
from regleta.store.backend import is_in_use
from regleta.store.database import POSTGRESQL_JOURNALS

_UNFINISHED = "copy-is-unfinished"
_LOCK_WAIT = 120
_PLUGIN_FILES = "plugins' files"
_KEYS = "keys"
_HAD_KEYS = "the record that keys were set"
_AUDIT = "audit rows"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """Where a gateway keeps its data."""

    folder: Path
    in_postgresql: bool = False

    @property
    def store_file(self) -> Path | None:
        file = self.folder / STORE_FILE
        return file if not self.in_postgresql and _exists(file) else None


class Records:
    """Where each config file's gateway last kept its data. They are in the user's own data folder.

    A `.regleta` beside its file needs no record. With no file, the record is that of a `regleta.toml` in the
    working folder, which is how a first one finds its own data, and no other folder's does.
    """

    def __init__(self, shared: Path) -> None:
        self._shared = shared
        self._folder = shared / "configs"
        self._complete = self._folder / "users-are-recorded"
        self._format = TypeAdapter(Place)

    @property
    def know_who_shares(self) -> bool:
        """False for data from a release that kept no records."""
        return _exists(self._complete)

    def get(self, config: Path) -> Place | None:
        try:
            return self._format.validate_json(self._file(config).read_bytes())
        except (OSError, ValidationError):
            return None

    def set(self, config: Path, place: Place) -> None:
        """A service may have no home folder to write to, and must start all the same."""
        with suppress(OSError, ConfigError, ValueError):
            DataFolder(self._shared)
            self._folder.mkdir(0o700, exist_ok=True)
            draft = self._file(config).with_suffix(f".{os.getpid()}")
            draft.write_bytes(self._format.dump_json(place))
            draft.replace(self._file(config))

    def mark_complete(self) -> None:
        with suppress(OSError):
            self._complete.touch()

    def _file(self, config: Path) -> Path:
        return self._folder / f"{hashlib.sha256(bytes(config)).hexdigest()[:32]}.json"


class Relocation:
    """Every method blocks, so it is for the start."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._base = settings.base_dir.resolve()
        self._config = self._base / (settings.file.name if settings.file else CONFIG_NAME)
        self._here = Place(settings.data_folder.resolve(), settings.database_url is not None)
        self._shared = _shared_folder()
        self._records = Records(self._shared)
        # A flag or a variable may choose a folder for just one run, so it is not recorded.
        self._overridden = bool(settings._flags.get("data_dir") or os.environ.get("REGLETA_DATA_DIR"))

    def check(self, *, serving: bool = False) -> None:
        """Raises `ConfigError` if the gateway must not start before someone has chosen."""
        if _exists(self._here.folder / RESTORE_MARKER):
            raise ConfigError(
                f"A restore into {self._here.folder} has not finished. Wait for it, or if it was cut off, "
                "run `regleta restore FILE --force` again."
            )
        if self._has_lost_postgresql():
            raise ConfigError(
                f"The gateway of {self._here.folder} keeps its store in PostgreSQL, and database_url is not "
                f"set. Set it, or run {self._command('start-afresh')} to go on with an empty {STORE_FILE}."
            )
        for source in self._sources():
            with _locked(source.folder):
                if source in self._sources():  # Another worker may have dealt with it meanwhile.
                    self._decide(source)
        self._remember()
        # A command may be run in any folder, so only a server shows whose the unrecorded data is.
        if self._here.folder == self._shared and (serving or self._here.store_file is None):
            self._records.mark_complete()

    def copy(self, folder: Path | None = None) -> list[str]:
        """Copy what was left behind, or what `folder` holds. Says what was done."""
        named = Place(folder.resolve()) if folder else None
        if named and not (named.store_file or _exists(named.folder / STATE_KEY)):
            raise ConfigError(f"{named.folder} is not a gateway's data folder: it has no {STORE_FILE}.")
        if named == self._here:
            raise ConfigError(f"{self._here.folder} is the data folder in use. Name the earlier one.")
        done = []
        for source in [named] if named else self._sources():
            with _locked(source.folder):
                if held := self._held(source):
                    done += self._copy(source, held)
        self._remember()
        return done

    def start_afresh(self) -> list[str]:
        """Leave the earlier data unused, and delete nothing. Says what was done."""
        done = []
        if self._has_lost_postgresql():
            journals = self._here.folder / POSTGRESQL_JOURNALS
            try:
                journals.rmdir()
            except OSError as error:
                raise ConfigError(
                    f"{journals} holds audit rows for PostgreSQL. Stop its gateway, and run `regleta audit` "
                    "with database_url to store them; or move that folder away."
                ) from error
            done.append("What is in PostgreSQL will not be used.")
        for source in self._sources():
            done.append(f"What is in {self._name(source)} will not be used.")
            if self._is_own_file(source):
                _require_stopped(source)
                done.append(_set_aside(source))
        DataFolder(self._here.folder)
        (self._here.folder / _UNFINISHED).unlink(missing_ok=True)
        self._remember()
        return done

    def _has_lost_postgresql(self) -> bool:
        """As when a variable is missing from a shell or a service."""
        here = self._here
        if here.in_postgresql or here.folder == self._shared:
            return False
        return _exists(here.folder / POSTGRESQL_JOURNALS) and not _in_store(here)

    def _sources(self) -> list[Place]:
        """The places where this gateway's data was, and may still be."""
        own = Place(self._here.folder)
        found = [own] if self._is_own_file(own) else []
        earlier = self._earlier()
        if earlier is None or earlier == self._here or not _exists(earlier.folder):
            return found
        if earlier.folder == self._here.folder:
            return [earlier] if earlier.store_file else found
        # A config file that is absent for a moment must not pour its data into what other folders share.
        return found if self._here.folder == self._shared else [*found, earlier]

    def _earlier(self) -> Place | None:
        recorded = self._records.get(self._config)
        if recorded and not self._overridden:
            return recorded
        unrecorded = None if self._records.know_who_shares else Place(self._shared)
        if self._here.folder == self._shared:
            return recorded or unrecorded
        # The rest are guesses, which must not disturb a gateway that has run where it is.
        if _exists(self._here.folder / STATE_KEY) and not _exists(self._here.folder / _UNFINISHED):
            return None
        beside = self._base / ".regleta"
        if not recorded and self._settings.file and beside != self._here.folder and _exists(beside):
            return Place(beside)
        without_file = self._records.get(self._base / CONFIG_NAME)
        if recorded or (without_file and without_file.folder == self._shared):
            return recorded or without_file
        return None if self._settings.data_dir else unrecorded

    def _is_own_file(self, source: Place) -> bool:
        """Whether it is the SQLite file that `database_url` replaces, and no other folder's gateway uses."""
        replaced = self._here.in_postgresql and source.store_file is not None
        return replaced and source.folder == self._here.folder != self._shared

    def _decide(self, source: Place) -> None:
        if not (held := self._held(source)):
            return
        if source.folder == self._here.folder:
            raise self._refusal(source, held)
        own = [] if _exists(self._here.folder / _UNFINISHED) else _holdings(self._here)
        guessed = source.folder == self._shared and not self._records.know_who_shares
        is_new = not (own or self._overridden)
        if is_new and source == Place(self._shared) and not (guessed or self._here.in_postgresql):
            for line in self._copy(source, held):
                logger.warning("%s", line)
            self._remember()
        elif (self._closing(held) and not self._closing(own)) or (
            is_new and not (guessed and held == [_AUDIT])
        ):
            raise self._refusal(source, held)
        else:
            command = self._command(f"copy --from {shlex.quote(str(source.folder))}")
            logger.warning(
                "%s holds %s, which this gateway does not use. %s would copy them here.",
                *(self._name(source), _listed(held), command),
            )

    def _closing(self, held: list[str]) -> bool:
        """Whether these keep the gateway closed, where its config alone does not."""
        return _KEYS in held or (_HAD_KEYS in held and not (self._settings.keys() or self._settings.oidc))

    def _held(self, source: Place) -> list[str]:
        return _in_store(source) if source.folder == self._here.folder else _holdings(source)

    def _copy(self, source: Place, held: list[str]) -> list[str]:
        _require_stopped(source)
        target = "PostgreSQL" if self._here.in_postgresql else str(self._here.folder)
        if self._here.in_postgresql and _PLUGIN_FILES in held:
            target += f" and {self._here.folder}"
        done = [f"Copied {_listed(held)} from {self._name(source)} to {target}."]
        unfinished = self._here.folder / _UNFINISHED
        try:
            folder = DataFolder(self._here.folder)
            unfinished.touch()
            if _exists(source.folder / KEY_FILE):
                from regleta.encryption import merge_key_files  # Every start imports this file.

                merge_key_files(source.folder / KEY_FILE, folder.key_file)
            with closing(Store(folder.store_file, self._settings.database_url)) as store:
                if _exists(source.folder / KEYS_MARKER):
                    folder.keys_marker.touch()
                    if self._here.in_postgresql:
                        store.write_now(kv.note_keys_were_set)
                if source.store_file:
                    with closing(Store(source.store_file)) as earlier:
                        copy_store(earlier, store)
                if self._here.in_postgresql:
                    store.journal_folder.mkdir(0o700, exist_ok=True)  # It also marks the folder.
                    journal.recover(store, source.folder / POSTGRESQL_JOURNALS, skip=set())
            if source.folder != self._here.folder:
                for revocation in source.folder.glob("revoked.*"):  # Those that its store lacks.
                    (folder.path / revocation.name).touch()
                done += _copy_plugin_files(source.folder, self._here.folder)
            if self._is_own_file(source):
                done.append(_set_aside(source))
            unfinished.unlink()
        except OSError as error:
            raise ConfigError(f"Cannot copy {source.folder}: {error}. Fix that, and try again.") from error
        if source.folder == self._shared and not self._overridden:
            self._records.set(self._config, self._here)
            self._records.mark_complete()
        return done

    def _remember(self) -> None:
        recorded = self._records.get(self._config)
        implied = recorded is None and self._here.folder == self._base / ".regleta"
        if not (self._overridden or implied or recorded == self._here):
            self._records.set(self._config, self._here)

    def _refusal(self, source: Place, held: list[str]) -> ConfigError:
        uses = "PostgreSQL" if source.folder == self._here.folder else self._here.folder
        return ConfigError(
            f"{self._name(source)} holds {_listed(held)}, which this gateway would leave behind: "
            f"its settings point to {uses}. Run {self._command('copy')} to bring them along, "
            f"or {self._command('start-afresh')} to go on without them."
        )

    def _name(self, source: Place) -> Path:
        return source.store_file or source.folder

    def _command(self, words: str) -> str:
        flags = []
        if self._settings.file and self._config != Path.cwd() / CONFIG_NAME:
            flags += ["--config", str(self._config)]
        if self._settings._flags.get("data_dir"):
            flags += ["--data-dir", str(self._here.folder)]
        return f"`{' '.join(['regleta data', words, *map(shlex.quote, flags)])}`"


def _shared_folder() -> Path:
    """A container's user may have no home, and then nothing is shared or recorded."""
    with suppress(RuntimeError):
        if (folder := shared_data_folder()).is_absolute():
            return folder.resolve()
    return Path(os.devnull)


def _holdings(place: Place) -> list[str]:
    """The kinds of thing that a gateway has stored there."""
    held = _in_store(place)
    if _AUDIT not in held and any(place.folder.glob(f"{POSTGRESQL_JOURNALS}/*.jsonl")):
        held.append(_AUDIT)
    if _KEYS not in held and _exists(place.folder / KEYS_MARKER):
        held.append(_HAD_KEYS)
    return [*held, _PLUGIN_FILES] if _has_files(place.folder / "mounts") else held


def _in_store(place: Place) -> list[str]:
    if place.store_file is None:
        return []
    try:
        with closing(Store(place.store_file)) as store:
            journal.recover(store, store.journal_folder, skip=set())
            return store.read_now(contents)
    except RegletaError as error:
        raise ConfigError(
            f"This gateway's earlier data cannot be read. {error} "
            "Fix that, or run `regleta data start-afresh` to go on without it."
        ) from error


def _exists(path: Path) -> bool:
    """`Path.exists` raises under a folder that cannot be read, as a service's home may be."""
    return os.access(path, os.F_OK)


def _has_files(folder: Path) -> bool:
    return any(files for _, _, files in os.walk(folder))


def _copy_plugin_files(source: Path, target: Path) -> Iterator[str]:
    """A mount's folder is copied whole or not at all, as its files may only make sense together."""
    for folder in filter(_has_files, sorted(source.glob("mounts/*/"))):
        copy, draft = target / "mounts" / folder.name, target / f"copy-of-{folder.name}"
        if _has_files(copy):
            yield f"{copy} has files of its own, so {folder} was not copied."
            continue
        for empty in (draft, copy):
            shutil.rmtree(empty, ignore_errors=True)
        shutil.copytree(folder, draft, symlinks=True)
        draft.rename(copy)


def _require_stopped(source: Place) -> None:
    """What a running gateway wrote after the copy, such as a revocation, would be lost."""
    if source.store_file and is_in_use(source.store_file):
        raise ConfigError(
            f"{source.store_file} holds this gateway's earlier data, and a running gateway still uses it. "
            "Stop that one, and try again. `regleta data copy` then copies the data, if a start does not; "
            "`regleta data start-afresh` goes on without it."
        )


def _set_aside(source: Place) -> str:
    """Or a start without `database_url` would bring back keys that have been revoked since."""
    file = source.folder / STORE_FILE
    kept = file.with_name(f"regleta-until-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.db")
    file.rename(kept)
    return f"{STORE_FILE} is kept as {kept}."


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Workers start together, and one of them copies. A folder that cannot be written needs no lock."""
    deadline = time.monotonic() + _LOCK_WAIT
    with ExitStack() as held:
        with suppress(OSError):
            while (lock := system.try_lock(folder / "copy.lock", "ab")) is None:
                if time.monotonic() > deadline:
                    raise ConfigError(f"Another process is copying {folder}. Try again when it has finished.")
                time.sleep(0.05)
            held.enter_context(lock)
        yield


def _listed(kinds: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
