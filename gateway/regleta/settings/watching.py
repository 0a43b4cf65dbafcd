"""`--reload`: notices that the config or its `.env` has been saved."""

import asyncio
from pathlib import Path

from regleta.settings.model import Settings
from regleta.settings.sources import CONFIG_NAME


async def watch_files(settings: Settings, saved: asyncio.Event) -> None:
    """Polls, which sees alike an edit in place, a rename over the file and a swapped link."""
    config = settings.file or Path.cwd() / CONFIG_NAME
    files = (config, config.with_name(".env"))
    applied = previous = await asyncio.to_thread(_contents, files)
    while True:
        await asyncio.sleep(0.25)
        current = await asyncio.to_thread(_contents, files)
        # Twice the same, so that a file is not read while it is half written.
        if current == previous != applied:
            applied = current
            saved.set()
        previous = current


def _contents(files: tuple[Path, ...]) -> list[bytes | None]:
    def read(file: Path) -> bytes | None:
        try:
            return file.read_bytes()
        except OSError:
            return None

    return list(map(read, files))
