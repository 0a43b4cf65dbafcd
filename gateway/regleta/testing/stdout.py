"""Finds what a plugin writes to stdout, where a server on stdio has its protocol."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.metadata import entry_points
from io import StringIO
from types import ModuleType

from regleta.mounts.loading import GROUP

_STDOUT = 1


@contextmanager
def captured_stdout() -> Iterator[StringIO]:
    """Once the block has ended, holds what went to `sys.stdout` or to its file descriptor."""
    written = StringIO()
    with tempfile.TemporaryFile() as file:
        _flush()
        original = os.dup(_STDOUT)
        os.dup2(file.fileno(), _STDOUT)
        # It never closes the descriptor, so a log handler that keeps this stream goes on working.
        stream = open(_STDOUT, "w", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115
        try:
            with redirect_stdout(stream):
                yield written
        finally:
            stream.flush()
            _flush()
            os.dup2(original, _STDOUT)
            os.close(original)
        file.seek(0)
        written.write(file.read().decode(errors="replace"))


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        stream.flush()


def printed_by_past_import(plugin: object, timeout: float) -> str:
    """A module that is imported already prints no more, so a new interpreter imports it again."""
    if isinstance(plugin, str):
        modules = (sys.modules.get(claim.module) for claim in entry_points(group=GROUP, name=plugin))
        plugin = next(modules, None)
    if not (isinstance(plugin, ModuleType) and plugin.__spec__ and plugin.__name__ != "__main__"):
        return ""
    with tempfile.TemporaryFile() as file:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-uc", "import sys; __import__(sys.argv[1])", plugin.__name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.DEVNULL,
                timeout=timeout,
            )
        file.seek(0)
        return file.read().decode(errors="replace")
