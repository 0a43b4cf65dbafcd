"""What sets off a reload, besides the admin API: SIGHUP, and with `--reload` a saved file."""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path

import anyio

from regleta.errors import ConfigError
from regleta.runtime import Gateway
from regleta.runtime.administration import Administration
from regleta.settings.sources import CONFIG_NAME


def reload_on_hangup() -> asyncio.Event:
    """An event that SIGHUP sets. Windows has no such signal."""
    loop = asyncio.get_running_loop()
    wanted = asyncio.Event()
    if hangup := getattr(signal, "SIGHUP", None):
        signal.signal(hangup, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(wanted.set))
    return wanted


async def keep_reloading(gateway: Gateway, wanted: asyncio.Event, watch_files: bool) -> None:
    async with anyio.create_task_group() as tasks:
        if watch_files:
            tasks.start_soon(_watch, gateway.settings.file or Path.cwd() / CONFIG_NAME, wanted)
        while await wanted.wait():
            wanted.clear()
            with suppress(ConfigError):  # It has been logged.
                # Whoever can signal the process or save its config is its admin.
                await Administration(gateway, gateway.directory.named("admin")).reload()


async def _watch(config: Path, wanted: asyncio.Event) -> None:
    """Polls, which sees alike an edit in place, a rename over the file and a swapped link."""
    files = (config, config.with_name(".env"))
    applied = previous = await asyncio.to_thread(_contents, files)
    while True:
        await asyncio.sleep(0.25)
        current = await asyncio.to_thread(_contents, files)
        # Twice the same, so that a file is not read while it is half written.
        if current == previous != applied:
            applied = current
            wanted.set()
        previous = current


def _contents(files: tuple[Path, ...]) -> list[bytes | None]:
    def read(file: Path) -> bytes | None:
        try:
            return file.read_bytes()
        except OSError:
            return None

    return list(map(read, files))
