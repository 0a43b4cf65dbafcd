"""The gateway's own files, and the servers that are pointed at them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from regleta.settings import MountConfig, Settings
from regleta.settings.sources import CONFIG_NAME, REMOTE_SHELL


def real_path(base: Path, path: Path | str) -> Path:
    # Path's own methods raise for an unknown user and for a circle of links.
    return Path(os.path.realpath(base / os.path.expanduser(path)))  # noqa: PTH111


def private_paths(settings: Settings) -> dict[str, Path]:
    """By what a message calls each."""
    named = {
        "the config": settings.file or CONFIG_NAME,
        "the .env file": ".env",
        "the data folder": settings.data_folder,
    }
    return {what: real_path(settings.base_dir, path) for what, path in named.items()}


def exposure_warnings(settings: Settings) -> Iterator[str]:
    private = {what: path for what, path in private_paths(settings).items() if path.exists()}
    for name, mount in settings.mounts.items():
        if not (mount.command and mount.enabled):
            continue
        for key, path in dict.fromkeys(_given_paths(mount, settings.base_dir)):
            reached = [w for w, it in private.items() if it.is_relative_to(path) or path.is_relative_to(it)]
            if reached:
                fix = "List narrower folders" if mount.sandbox else "Give it another folder and a `sandbox`"
                yield (
                    f"The mount {name!r} can reach {' and '.join(reached)} through {path} in its `{key}`, "
                    f"and so may its agents. {fix}, or move the gateway's files."
                )


def _given_paths(mount: MountConfig, base_dir: Path) -> Iterator[tuple[str, Path]]:
    """Each with the key that gives it. In a sandbox, no argument leads further than its folders."""
    with suppress(ValueError):  # A null character, which fails the mount.
        if mount.sandbox:
            yield from (("sandbox.read", real_path(base_dir, path)) for path in mount.sandbox.read)
            yield from (("sandbox.write", real_path(base_dir, path)) for path in mount.sandbox.write)
        elif not REMOTE_SHELL.fullmatch(mount.command or ""):
            cwd = real_path(base_dir, mount.cwd or ".")
            if cwd != base_dir.resolve():  # Every server starts there, and few serve it.
                yield "cwd", cwd
            for argument in mount.args:
                # As in --root=PATH, PATH,PATH, sqlite:///PATH and Docker's PATH:/data.
                parts = dict.fromkeys([argument, *re.split(r"://|[=,:]", argument)])
                yield from (("args", real_path(cwd, part)) for part in parts if part)
