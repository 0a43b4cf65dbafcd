"""`regleta data`: what to do with the data that a change of settings would leave behind."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regleta.cli import options
from regleta.cli.local import command_settings

if TYPE_CHECKING:
    from regleta.features.relocation.detection import Relocation
    from regleta.settings import Settings

DataDir = Annotated[Path | None, typer.Option(help="The gateway's --data-dir, if it is given one.")]


def data_commands() -> typer.Typer:
    group = typer.Typer(name="data", help="Move data to a new folder or to PostgreSQL.", no_args_is_help=True)
    group.command()(copy)
    group.command()(start_afresh)
    return group


def copy(
    source: Annotated[
        Path | None, typer.Option("--from", help="The earlier data folder. Default: the one last used.")
    ] = None,
    data_dir: DataDir = None,
    config: options.Config = None,
) -> None:
    """Copy keys, pins, approvals, the audit and plugins' files to where the settings point."""
    done = _relocation(config, data_dir).copy(source)
    print("\n".join(done) or "There is nothing to copy. To name an earlier data folder, pass --from.")


def start_afresh(data_dir: DataDir = None, config: options.Config = None) -> None:
    """Let the gateway start without its earlier data. Nothing is deleted."""
    print("\n".join(_relocation(config, data_dir).start_afresh()) or "No earlier data is in the way.")


def adopt_folder(settings: "Settings") -> None:
    """After a restore: the data is where the settings point, whatever an earlier folder holds."""
    from regleta.features.relocation.detection import Relocation

    Relocation(settings).start_afresh()


def _relocation(config: Path | None, data_dir: Path | None) -> "Relocation":
    from regleta.features.relocation.detection import Relocation

    return Relocation(command_settings(config, data_dir))
