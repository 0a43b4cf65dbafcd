"""Converts files in a child process, so that none can stall the gateway, crash it or use up its memory."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from regleta_docs.adapters.documents.formats import ConversionError, ConversionInterrupted, Document, Format

MB = 2**20
LARGEST_FILE_MB = 100

# What Python needs to start and to name files. The rest of the environment may hold secrets.
_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONUTF8", "LD_LIBRARY_PATH", "SYSTEMROOT", "LANG", "LC_ALL")
_STOPPING = "the gateway is stopping"
# As from a service manager, or from a system that is short of memory.
_OUTSIDE_SIGNALS = {
    each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGKILL", "SIGTERM")
}


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    """Of CPU time."""
    clock_seconds: float = 300
    memory_mb: int = 1_000
    output_mb: int = 20
    idle_seconds: float = 10


class Converter:
    """Takes one file at a time, from any thread. Its process starts on demand and ends when idle."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._converting = threading.Lock()
        self._child: _Child | None = None
        self._idle: threading.Timer | None = None
        self._closed = False

    def convert(self, file: Path, kind: Format) -> Document:
        """Blocks. Raises `ConversionError` with the reason."""
        with self._converting:
            if self._idle:
                self._idle.cancel()
            try:
                return self._running().convert(file, kind)
            finally:
                self._idle = _after(self._limits.idle_seconds, self._stop)

    def close(self) -> None:
        """Cuts short the conversion that is under way."""
        self._closed = True
        if child := self._child:
            child.kill()
        self._stop()

    def _running(self) -> "_Child":
        if self._child and not self._child.is_usable:
            self._child.stop()
            self._child = None
        if not self._child and not self._closed:
            self._child = _Child(self._limits)
        if not self._child or self._closed:
            raise ConversionInterrupted(_STOPPING)
        return self._child

    def _stop(self) -> None:
        with self._converting:
            if self._idle:
                self._idle.cancel()
            if child := self._child:
                self._child = None
                child.stop()


class _Child:
    """Speaks JSON, a line each way: a pickle from a process that a file has subverted could run code here."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._killed_for: ConversionError | None = None
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child", str(limits.memory_mb * MB)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # The libraries' warnings quote the file.
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                start_new_session=True,
            )
        except OSError as error:
            raise ConversionInterrupted(f"no process could start to convert it ({error.strerror})") from error

    @property
    def is_usable(self) -> bool:
        return not self._killed_for and self._process.poll() is None

    def convert(self, file: Path, kind: Format) -> Document:
        limits = self._limits
        if sys.platform == "win32":  # It has no timer of CPU time.
            deadline = _after(limits.seconds, lambda: self.kill(self._too_slow()))
        else:
            stalled = ConversionInterrupted("the machine or its drive was too busy to convert it")
            deadline = _after(limits.clock_seconds, lambda: self.kill(stalled))
        try:
            line = self._exchange({"file": str(file), "converter": kind.converter, "seconds": limits.seconds})
        finally:
            deadline.cancel()
        if not line.endswith(b"\n"):
            raise self._failure(len(line))
        answer = json.loads(line)
        if "reason" in answer:
            raise (ConversionInterrupted if answer["interrupted"] else ConversionError)(answer["reason"])
        return Document([(place, text) for place, text in answer["places"]], answer["title"])

    def kill(self, reason: ConversionError | None = None) -> None:
        self._killed_for = self._killed_for or reason or ConversionInterrupted(_STOPPING)
        self._process.kill()

    def stop(self) -> None:
        self.kill()
        self._process.communicate()

    def _failure(self, answered_bytes: int) -> ConversionError:
        """Why an answer has no end."""
        limits = self._limits
        self._process.kill()
        status = self._process.wait()
        if self._killed_for:
            return self._killed_for
        if answered_bytes == limits.output_mb * MB:
            return ConversionError(f"it has more than {limits.output_mb} MB of text; split it")
        if sys.platform != "win32" and status == -signal.SIGPROF:
            return self._too_slow()
        if status == 1 or -status in _OUTSIDE_SIGNALS:
            return ConversionInterrupted("its conversion was cut short")
        return ConversionError(f"it is damaged, or needs more than {limits.memory_mb:,} MB to convert")

    def _too_slow(self) -> ConversionError:
        return ConversionError(f"it takes more than {self._limits.seconds:g} s to convert; split it")

    def _exchange(self, request: object) -> bytes:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        with suppress(OSError):  # It has ended, so its answer is empty.
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        return answers.readline(self._limits.output_mb * MB)


def _after(seconds: float, action: Callable[[], object]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
