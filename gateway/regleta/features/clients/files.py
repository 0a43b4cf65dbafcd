"""Adds to the user's files, and replaces them whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from regleta.errors import RegletaError
from regleta.settings.files import BOM


def appended(text: str, addition: str) -> str:
    """`text` untouched, then a blank line and `addition` with the same line ends."""
    if text.removeprefix(BOM):
        addition = ("\n" if text.endswith("\n") else "\n\n") + addition
    return text + (addition.replace("\n", "\r\n") if "\r\n" in text else addition)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Commands that run together take turns to read and replace its files, where the system can lock it."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def replace_files(texts: Mapping[Path, str], *, private: Path) -> None:
    """Every file is written out before any is swapped in, so a full disk changes nothing."""
    drafts: dict[Path, Path] = {}
    try:
        for file, text in texts.items():
            target = file.resolve()  # A symbolic link stays one.
            target.parent.mkdir(0o755, parents=True, exist_ok=True)
            draft = target.with_name(f"{target.name}.{secrets.token_hex(4)}.tmp")
            # Whatever the umask: whoever can write to a config can run commands as its user.
            mode = 0o600 if file == private or target.exists() else 0o644
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
                drafts[draft] = target
                stream.write(text.encode())
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                _keep_owner(target, draft)
                if file != private:
                    shutil.copymode(target, draft)
        for draft, target in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise RegletaError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _keep_owner(file: Path, draft: Path) -> None:
    """Or a command run with sudo would leave a file that the gateway's own user cannot read."""
    if sys.platform != "win32":
        status = file.stat()
        with suppress(OSError):
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
