"""`regleta import FILE`: an MCP client's servers become mounts."""

from pathlib import Path
from typing import Annotated

import typer

from regleta.cli import options


def import_servers(
    file: Annotated[Path, typer.Argument(help="The client's config file.")], config: options.Config = None
) -> None:
    """Add the servers of a Claude, Cursor, VS Code, Codex or Gemini CLI config."""
    from regleta.features.clients.importing.merging import import_file
    from regleta.logs import printable

    for line in import_file(file, config):
        print(printable(line))
