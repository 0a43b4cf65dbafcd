"""The commands `connect` and `import`. Their work is imported late, so that others start quickly."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from regleta.cli import options

ClientName = Literal["claude-desktop", "claude-code", "cursor", "vscode", "codex", "gemini"]


def connect(
    client: Annotated[ClientName, typer.Argument(help="The client to set up.")],
    agent: Annotated[str | None, typer.Option(help="The agent that the client is to be.")] = None,
    url: Annotated[str | None, typer.Option(help="A shared gateway. Default: that of the config.")] = None,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Have the client start Regleta, as Claude Desktop always does.")
    ] = False,
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Store no key. The default where the config has public_url.")
    ] = False,
    write: Annotated[bool, typer.Option("--write", help="Merge it into the client's file.")] = False,
    config: options.Config = None,
) -> None:
    """Print the config that connects a client to this gateway."""
    from regleta.features.clients.connect import Planner, merge_into, rendered
    from regleta.features.clients.known import CLIENTS
    from regleta.logs import printable
    from regleta.settings import load_settings

    chosen = CLIENTS[client]
    planner = Planner(chosen, load_settings(config), agent)
    entry = planner.entry(None if url is None else options.checked_url(url), stdio, sign_in)
    file = chosen.file()
    outcome = merge_into(file, chosen, entry) if write else f"Add this to {file}, or pass --write."
    print(rendered(chosen, entry), end="", flush=True)
    print(*map(printable, [outcome, *planner.hints]), sep="\n", file=sys.stderr)


def import_servers(
    file: Annotated[Path, typer.Argument(help="The client's config file.")], config: options.Config = None
) -> None:
    """Add the servers of a Claude, Cursor, VS Code, Codex or Gemini CLI config."""
    from regleta.features.clients.importing.merging import import_file
    from regleta.logs import printable

    for line in import_file(file, config):
        print(printable(line))
