"""Runs a stdio server so that neither it nor its descendants outlive the block."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process

from regleta.mounts.open_files import INHERITED_LIMIT

_EXIT_WAIT = 4

if sys.platform == "win32":
    from mcp.os.win32 import utilities as windows

    @asynccontextmanager
    async def running(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> AsyncIterator[Process]:
        """The SDK puts the server in a job, whose processes Windows ends when the job or the gateway does."""
        command = await asyncio.to_thread(windows.get_windows_executable_command, argv[0])
        process: Any = await windows.create_windows_process(command, argv[1:], env, subprocess.PIPE, cwd)
        try:
            yield process
        finally:
            try:
                await _ask_to_leave(process)
            finally:
                windows.close_process_job(process)

else:

    @asynccontextmanager
    async def running(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> AsyncIterator[Process]:
        """The process is the reaper, whose standard streams are the server's."""
        reapers_end, our_end = os.pipe()
        with os.fdopen(our_end, "w") as lifeline:
            try:
                process = await anyio.open_process(
                    [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), str(reapers_end)],
                    stderr=subprocess.PIPE,
                    cwd=cwd,
                    env=_reapers_environment(),
                    start_new_session=True,
                    pass_fds=[reapers_end],
                )
            finally:
                os.close(reapers_end)
            try:
                wanted = json.dumps({"argv": list(argv), "env": dict(env), "file_limit": INHERITED_LIMIT})
                await asyncio.to_thread(print, wanted, file=lifeline, flush=True)
                yield process
            finally:
                lifeline.close()
                try:
                    await _ask_to_leave(process)
                finally:
                    _kill_what_is_left(process)

    def _reapers_environment() -> dict[str, Any]:
        """Nothing of the gateway's but what Python may need to start, as the server can read it."""
        return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}

    def _kill_what_is_left(process: Process) -> None:
        with suppress(OSError):
            if process.returncode is None:
                os.kill(process.pid, signal.SIGUSR1)
            elif process.returncode < 0:  # Someone killed the reaper itself.
                os.killpg(process.pid, signal.SIGKILL)


async def _ask_to_leave(process: Process) -> None:
    with anyio.move_on_after(_EXIT_WAIT), suppress(OSError, anyio.BrokenResourceError):
        if process.stdin:
            await process.stdin.aclose()
        await process.wait()
        await process.aclose()
