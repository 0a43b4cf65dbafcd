"""Adds to the user's files, and replaces them whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from regleta.errors import RegletaError
from regleta.settings.files import BOM


def appended(text: str, addition: str) -> str:
    """`text` untouched, then a blank line and `addition` with the same line ends."""
    if text.removeprefix(BOM):
        addition = ("\n" if text.endswith("\n") else "\n\n") + addition
    return text + (addition.replace("\n", "\r\n") if "\r\n" in text else addition)


def replace_files(texts: Mapping[Path, str], *, private: Path) -> None:
    """Every file is written out before any is swapped in, so a full disk changes nothing."""
    drafts: dict[Path, Path] = {}
    try:
        for file, text in texts.items():
            target = file.resolve()  # A symbolic link stays one.
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f"{target.name}.{secrets.token_hex(4)}.tmp")
            mode = 0o600 if file == private or target.exists() else 0o666
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
                drafts[draft] = target
                stream.write(text.encode())
                stream.flush()
                os.fsync(stream.fileno())
            if file != private and target.exists():
                shutil.copymode(target, draft)
        for draft, target in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise RegletaError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
