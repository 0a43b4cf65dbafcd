"""The folder for what the gateway and its plugins store. Several processes may share it."""

import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from regleta.errors import ConfigError

KEYS_MARKER = "keys-were-set"
KEY_FILE = "secret.key"
RESTORE_MARKER = "restore-is-unfinished"
STATE_KEY = "state.key"
STORE_FILE = "regleta.db"

_OWNER_ONLY = 0o700
_KEY_BYTES = 32


def shared_data_folder() -> Path:
    """The one that all of a user's gateways with no config file share."""
    return platformdirs.user_data_path("regleta", appauthor=False)


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys_marker = path / KEYS_MARKER
        self.key_file = path / KEY_FILE
        self.store_file = path / STORE_FILE
        try:
            path.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
            # A folder that holds other things is not ours to close; what we put in it is private anyway.
            if not any(path.iterdir()):
                (path / ".gitignore").write_text("*\n")
                if path.stat().st_uid == (path / ".gitignore").stat().st_uid:
                    path.chmod(_OWNER_ONLY)
            (path / "mounts").mkdir(_OWNER_ONLY, exist_ok=True)
            self.state_key = self._shared_secret(STATE_KEY)
        except OSError as error:
            raise ConfigError(
                f"Cannot use the data folder {path}: {error.strerror}. Set data_dir to a writable folder."
            ) from error

    def of_mount(self, name: str) -> Path:
        folder = self.path / "mounts" / name
        folder.mkdir(_OWNER_ONLY, exist_ok=True)
        return folder

    def _shared_secret(self, name: str) -> bytes:
        file = self.path / name
        if not file.exists():
            # Linked into place, so that of two processes that start together both read one whole key.
            with tempfile.NamedTemporaryFile(dir=self.path) as draft, suppress(FileExistsError):
                draft.write(secrets.token_bytes(_KEY_BYTES))
                draft.flush()
                file.hardlink_to(draft.name)
        key = file.read_bytes()
        if len(key) < _KEY_BYTES:
            raise ConfigError(f"{file} is damaged. Delete it, and a new one is made.")
        return key
