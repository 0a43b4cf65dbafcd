"""The folder for what the gateway and its plugins store. Several processes may share it."""

import os
import secrets
import tempfile
from pathlib import Path

from regleta.errors import ConfigError

_OWNER_ONLY = 0o700


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys_marker = path / "keys-were-set"
        try:
            path.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
            # A folder that holds other things is not ours to close; what we put in it is private anyway.
            if not any(path.iterdir()):
                (path / ".gitignore").write_text("*\n")
                if path.stat().st_uid == (path / ".gitignore").stat().st_uid:
                    path.chmod(_OWNER_ONLY)
            (path / "mounts").mkdir(_OWNER_ONLY, exist_ok=True)
            self.state_key = self._shared_secret("state.key")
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
            # Renamed into place, so that a process starting beside this one never reads half a key.
            descriptor, draft = tempfile.mkstemp(dir=self.path)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(secrets.token_bytes(32))
            Path(draft).replace(file)
        return file.read_bytes()
