"""The commands `add`, `connect` and `import`. Their work is imported late, so that others start quickly."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from regleta.cli import options
from regleta.errors import RegletaError

ClientName = Literal["claude-desktop", "claude-code", "cursor", "vscode", "codex", "gemini"]


def add(
    name: Annotated[str, typer.Argument(help="The mount's name, with which its tools' names start.")],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND ARGS", help="A local server.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A remote server.")] = None,
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", help="'Name: value', for --url. Repeat it for more.")
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option("--env", "-e", help="NAME=value for a command, or NAME for its value in this shell."),
    ] = None,
    cwd: Annotated[Path | None, typer.Option(help="The command's working folder.")] = None,
    transport: Annotated[Literal["http", "sse"] | None, typer.Option(help="Default: detected.")] = None,
    timeout: Annotated[int | None, typer.Option(min=1, help="Seconds that a call may take.")] = None,
    start: Annotated[
        Literal["always", "on-demand"] | None, typer.Option(help="on-demand runs it only while it is used.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Add it even if it does not work yet.")] = False,
    config: options.Config = None,
) -> None:
    """Try an MCP server and add it to the config. Its secrets go to .env."""
    from regleta.features.clients.adding import add_server, local_entry, remote_entry
    from regleta.logs import printable

    if command and not url and len(command) == 1 and command[0].startswith(("http://", "https://")):
        url, command = command[0], None
    if bool(url) == bool(command):
        raise RegletaError("Give either --url URL or -- COMMAND ARGS. Quote a value that has spaces.")
    if command and sys.argv[-len(command) - 1] != "--":
        raise RegletaError("Put -- after the name and options, so that the command keeps its own flags.")
    if command:
        if header or transport:
            raise RegletaError("--header and --transport go with --url. A command takes --env.")
        entry = local_entry(command, env or [], cwd)
    else:
        if env or cwd:
            raise RegletaError("--env and --cwd go with a command. A URL takes --header.")
        entry = remote_entry(url or "", header or [], transport)
    keys = {key: value for key, value in {"timeout": timeout, "start": start}.items() if value}
    for line in add_server(name, entry, keys, config, force=force):
        print(printable(line), flush=True)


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
    mounts: Annotated[str | None, typer.Option(help="Give the client only these, such as git,sql.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Merge it into the client's file.")] = False,
    config: options.Config = None,
) -> None:
    """Print the config that connects a client to this gateway."""
    from regleta.features.clients.connect import Planner, merge_into, rendered
    from regleta.features.clients.known import CLIENTS
    from regleta.logs import printable
    from regleta.settings import load_settings

    chosen = CLIENTS[client]
    planner = Planner(chosen, load_settings(config), agent, mounts)
    entry = planner.entry(None if url is None else options.checked_url(url), stdio, sign_in)
    file = chosen.file()
    outcome = merge_into(file, chosen, entry) if write else f"Add this to {file}, or pass --write."
    print(rendered(chosen, entry), end="", flush=True)
    print(*map(printable, [outcome, *planner.hints]), sep="\n", file=sys.stderr)


def import_servers(
    file: Annotated[Path, typer.Argument(help="The client's config file.")], config: options.Config = None
) -> None:
    """Add the servers from Claude, Cursor, VS Code, Codex or Gemini."""
    from regleta.features.clients.importing.merging import import_file
    from regleta.logs import printable

    for line in import_file(file, config):
        print(printable(line))
