"""`regleta backup` and `regleta restore`."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regleta.cli import options
from regleta.cli.local import command_settings
from regleta.errors import RegletaError

if TYPE_CHECKING:
    from regleta.settings import Settings

DataDir = Annotated[Path | None, typer.Option(help="The gateway's --data-dir, if it is given one.")]


def backup(
    file: Annotated[Path, typer.Argument(help="The ZIP file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    data_dir: DataDir = None,
    config: options.Config = None,
) -> None:
    """Save the store, the key files and plugins' data. The gateway may be running."""
    from regleta.features.backup.saving import save

    settings = command_settings(config, data_dir)
    with _working_privately(f"Cannot back up to {file}"):
        manifest = save(settings, file, replace=force)
    print(f"Backed up {settings.data_folder} to {file}.\n{manifest.summary()}")


def restore_command(adopt_folder: Callable[["Settings"], None]) -> Callable[..., None]:
    """`adopt_folder` lets the gateway start on its data folder, wherever its data was before."""

    def restore(
        file: Annotated[Path, typer.Argument(help="A file that `regleta backup` wrote.")],
        force: Annotated[bool, typer.Option("--force", help="Move existing data aside.")] = False,
        data_dir: DataDir = None,
        config: options.Config = None,
    ) -> None:
        """Put a backup where the settings point. The gateway must be stopped."""
        from regleta.features.backup import restoring

        settings = command_settings(config, data_dir)
        with _working_privately(f"Cannot restore {file}"):
            manifest, notes = restoring.restore(settings, file, replace=force)
            adopt_folder(settings)
        where = f"{settings.data_folder}{' and PostgreSQL' if settings.database_url else ''}"
        print(f"Restored the backup of {manifest.made_at:%Y-%m-%d %H:%M} UTC to {where}.")
        print(manifest.summary())
        print("Keys that were revoked since then work again, so revoke them again.", *notes, sep="\n")

    return restore


@contextmanager
def _working_privately(failure: str) -> Iterator[None]:
    """The umask covers the files that SQLite makes too. SIGTERM unwinds as Ctrl-C does, leaving no drafts."""
    umask = os.umask(0o077)
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise RegletaError(f"{failure}: {error.strerror or error}{where}.") from error
    finally:
        signal.signal(signal.SIGTERM, handler)
        os.umask(umask)
