"""Encrypts what the gateway stores and must read again, under `secret_key` or else a key file."""

import hashlib
import json
import logging
import os
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from regleta.errors import RegletaError

_ID_BYTES = 8
_NONCE_BYTES = 12
_SHORTEST_IN_FILE = 16
_LOG_INTERVAL = 60

logger = logging.getLogger(__name__)


class VaultError(RegletaError):
    """Something cannot be encrypted or decrypted. The message may be shown to anyone."""


class WrongKey(VaultError):
    """The value is intact, so keep it: it opens again once its key is back."""

    def __init__(self) -> None:
        super().__init__(
            "This was stored under another secret_key or key file than the gateway has. "
            "Nothing is lost: it works again once an admin puts that key back."
        )


class _Key(NamedTuple):
    id: bytes
    cipher: AESGCM


class Vault:
    """A sealed value is its key's id, a nonce, and AES-GCM's output.

    The key file has a key on each line, any of which could be a `secret_key`. All of them open values, and
    `secret_key` or else the first seals them.
    """

    def __init__(self, key_file: Path, secret_key: str | None = None) -> None:
        self._file = key_file
        self._secret_key = secret_key
        self._derived: dict[str, _Key] = {}
        self._keys: dict[bytes, _Key] = {}
        self._quiet_until = 0.0
        with suppress(VaultError):  # It is raised again for whatever needs the file.
            self._load()

    @property
    def key_ids(self) -> list[str]:
        """Of the keys at hand, the one that seals first. An id reveals nothing of its key."""
        return [key.hex() for key in self._keys]

    @property
    def advice(self) -> str:
        """For an admin, on values whose key is not at hand."""
        lost = "the earlier secret_key, or the key file" if self._secret_key else "the secret_key or key file"
        return (
            f"Put back {lost} {self._file}, and they work again. Replicas must all have the same secret_key."
        )

    def seal(self, data: bytes, *, purpose: str, owner: str = "") -> bytes:
        """It opens only for the same `purpose` and `owner`. The first use makes the key file, if need be."""
        if not self._keys:
            self._load(create=True)
        key, nonce = next(iter(self._keys.values())), secrets.token_bytes(_NONCE_BYTES)
        return key.id + nonce + key.cipher.encrypt(nonce, data, json.dumps([purpose, owner]).encode())

    def open(self, sealed: bytes, *, purpose: str, owner: str = "") -> bytes:
        """Raises `WrongKey`, which is also logged, or `VaultError` for a value that has been altered."""
        if not self.has_key(key_id(sealed)):
            raise self.wrong_key(purpose)
        cipher, start = self._keys[sealed[:_ID_BYTES]].cipher, _ID_BYTES + _NONCE_BYTES
        try:
            return cipher.decrypt(
                sealed[_ID_BYTES:start], sealed[start:], json.dumps([purpose, owner]).encode()
            )
        except (InvalidTag, ValueError):
            raise VaultError("A stored secret is damaged, or was stored for something else.") from None

    def wrong_key(self, purpose: str) -> WrongKey:
        """The error for a value whose key is not at hand. The log gets the admin's side of it."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_INTERVAL
            logger.error("Stored secrets (%s) were encrypted with another key. %s", purpose, self.advice)
        return WrongKey()

    def has_key(self, wanted: str) -> bool:
        if wanted not in self.key_ids:
            self._load()  # Another worker may have made the file since, or an admin put it back.
        return wanted in self.key_ids

    def _load(self, *, create: bool = False) -> None:
        given = [self._secret_key.strip()] if self._secret_key else []
        self._use(given)
        try:
            if create and not self._file.exists():
                _create(self._file, [secrets.token_urlsafe(32)])
            self._use(given + _keys_in(self._file))
        except OSError as error:
            logger.error("Cannot use the key file %s: %s.", self._file, error.strerror)
            raise VaultError("The gateway cannot use its key file. An admin finds why in its log.") from None

    def _use(self, texts: list[str]) -> None:
        keys = [self._derived.get(text) or self._derived.setdefault(text, _derive(text)) for text in texts]
        # Replaced whole, as the store's threads read it. A key that has been read is never let go.
        self._keys = {key.id: key for key in (*keys, *self._keys.values())}


def key_id(sealed: bytes) -> str:
    return sealed[:_ID_BYTES].hex()


def merge_key_files(source: Path, target: Path) -> None:
    """Let `target` open what `source` does. It goes on sealing with its own key, if it has one."""
    own = _keys_in(target)
    if new := [key for key in _keys_in(source) if key not in own]:
        draft = target.with_name(f"{target.name}.{secrets.token_hex(4)}")
        _create(draft, own + new)
        draft.replace(target)


def _derive(text: str) -> _Key:
    # Slow on purpose, as a person may have chosen the secret_key.
    material = hashlib.scrypt(text.encode(), salt=b"regleta vault", n=2**14, r=8, p=1, dklen=32 + _ID_BYTES)
    return _Key(material[32:], AESGCM(material[:32]))


def _keys_in(file: Path) -> list[str]:
    try:
        lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    except FileNotFoundError:
        return []
    keys = list(filter(None, map(str.strip, lines)))
    if not keys or min(map(len, keys)) < _SHORTEST_IN_FILE:
        raise OSError(0, "it is damaged; restore it from a backup, or move it away to start with a new key")
    return keys


def _create(file: Path, keys: list[str]) -> None:
    """Private, and linked into place so that processes which race all read one whole file."""
    with (
        tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent) as draft,
        suppress(FileExistsError),
    ):
        draft.write("".join(f"{key}\n" for key in keys))
        draft.flush()
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)
