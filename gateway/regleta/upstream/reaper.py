"""Stands between the gateway and one stdio server, and sees that none of its processes is left behind.

It runs as a script, with the standard library alone. The gateway holds the other end of a pipe, the
lifeline, which closes when it wants the server gone and also when it is killed. On Linux the reaper
adopts the server's orphans, so even one that left the process group is found.
"""

import ctypes
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

GRACE_PERIOD = 1.0
_PR_SET_CHILD_SUBREAPER = 36


class Reaper:
    def __init__(self, server: int) -> None:
        self.server = server
        self.exit_code = 1
        self.ending = threading.Event()
        self.server_gone = threading.Event()
        self.all_gone = threading.Event()

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self.server:
                    code = os.waitstatus_to_exitcode(status)
                    self.exit_code = code if code >= 0 else 128 - code
                    self.server_gone.set()
                    self.ending.set()
        self.all_gone.set()

    def watch(self, lifeline: int) -> None:
        os.read(lifeline, 1)
        self.ending.set()

    def end_all(self) -> None:
        # The server's input has closed, which is how MCP asks it to leave.
        self.server_gone.wait(GRACE_PERIOD)
        if not self.all_gone.wait(0.01):
            signal_descendants(signal.SIGTERM)
        if not self.all_gone.wait(GRACE_PERIOD):
            self.kill_all()
        if sys.platform != "linux":
            os.killpg(0, signal.SIGKILL)

    def kill_all(self) -> None:
        give_up = time.monotonic() + GRACE_PERIOD
        while not self.all_gone.wait(0.01) and time.monotonic() < give_up:
            signal_descendants(signal.SIGKILL)


def signal_descendants(number: int) -> None:
    if sys.platform != "linux":
        os.killpg(0, number)
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    unvisited = children.pop(os.getpid(), [])
    while unvisited:
        pid = unvisited.pop()
        unvisited += children.pop(pid, [])
        with suppress(OSError):
            os.kill(pid, number)


def main() -> None:
    lifeline = int(sys.argv[1])
    # Not in our own arguments and environment: those may hold secrets, and Python adds to the latter.
    with os.fdopen(lifeline, closefd=False) as stream:
        wanted = json.loads(stream.readline())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # uvloop leaves a second copy of each stream here, which would hide that the server has closed its own.
    with suppress(OSError):
        for descriptor in {int(it.name) for it in Path("/dev/fd").iterdir()} - {0, 1, 2, lifeline}:
            os.closerange(descriptor, descriptor + 1)  # It passes over the listing's own, which is closed.
    # The gateway has raised its own limit, and a server that uses select() breaks past 1,024 files.
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted["file_limit"], hard))
    try:
        server = subprocess.Popen(wanted["argv"], env=wanted["env"])
    except (OSError, ValueError) as error:
        program = wanted["argv"][0]
        has_arguments = isinstance(error, FileNotFoundError) and " " in program
        hint = " `command` is the program alone: put its arguments in `args`." if has_arguments else ""
        sys.exit(f"Cannot run {program}: {getattr(error, 'strerror', error)}.{hint}")
    # The gateway learns of a crash when the server's output closes, so no copy of it may stay open here.
    os.closerange(0, 2)
    reaper = Reaper(server.pid)
    signal.signal(signal.SIGTERM, lambda *_: reaper.ending.set())
    signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=reaper.kill_all).start())
    threading.Thread(target=reaper.reap, daemon=True).start()
    threading.Thread(target=reaper.watch, args=[lifeline], daemon=True).start()
    reaper.ending.wait()
    reaper.end_all()
    if wanted["temporary"]:
        shutil.rmtree(wanted["temporary"], ignore_errors=True)
    os._exit(reaper.exit_code)


if __name__ == "__main__":
    main()
