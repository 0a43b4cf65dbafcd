"""`regleta add`: a typed server becomes an entry like a client's, which is tried and then imported."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from regleta.cli.local import try_mount
from regleta.errors import RegletaError, quoted
from regleta.features.clients.files import locked
from regleta.features.clients.importing.entries import Translation
from regleta.features.clients.importing.launching import network_variables, relative_paths
from regleta.features.clients.importing.merging import Destination, refuse_regleta
from regleta.features.clients.importing.servers import COMMAND_LINE, Server
from regleta.naming import mount_name_problem
from regleta.settings import MountConfig
from regleta.settings.credentials import secrets_in

_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_TOOLS_SHOWN = 10


def local_entry(words: list[str], variables: list[str], cwd: Path | None) -> dict[str, Any]:
    while len(words) > 1 and _ASSIGNMENT.fullmatch(words[0]):
        variables, words = [*variables, words[0]], words[1:]
    env = {}
    for variable in variables:
        if assigned := _ASSIGNMENT.fullmatch(variable):
            env[assigned[1]] = assigned[2]
        elif variable in os.environ:
            env[variable] = os.environ[variable]
        else:
            # What was typed is not repeated, here or below, as it may be the secret itself.
            raise RegletaError("--env takes NAME=value, or the name of a variable that this shell exports.")
    return {
        "command": words[0],
        "args": words[1:],
        "env": env,
        "cwd": cwd and str(cwd.expanduser().absolute()),
    }


def remote_entry(url: str, lines: list[str], transport: str | None) -> dict[str, Any]:
    headers: dict[str, str] = {}
    for line in lines:
        if not (found := re.fullmatch(r"([\w-]+) *:\s*(\S.*)", line.strip(), re.ASCII)):
            raise RegletaError("--header takes 'Name: value', in quotes and on one line.")
        if found[1].lower() in map(str.lower, headers):
            raise RegletaError(f"The header {found[1]} is given twice.")
        headers[found[1]] = found[2]
    return {"url": url, "headers": headers, "type": transport}


def add_server(
    name: str, entry: dict[str, Any], keys: dict[str, Any], config: Path | None, *, force: bool
) -> Iterator[str]:
    """Gives the lines of a report as the work goes on. `keys` go into the table as they are."""
    destination = Destination(config)
    server, mount = _translate(name, entry, keys, destination)
    checked = destination.add(name, mount)
    try:
        yield from _try(server, mount, checked, destination)
    except RegletaError as why:
        if not force:
            lines = [str(why), "Nothing was written. --force adds it all the same."]
            raise RegletaError("\n".join([*lines, *_network_note(mount, "with --env")])) from None
        yield f"Warning: {why}"

    # The trial may have taken a minute, in which the files may have been edited.
    with locked(destination.file.parent):
        destination = Destination(config)
        _, mount = _translate(name, entry, keys, destination)
        is_new = not destination.file.exists()
        destination.add(name, mount)
        saved = destination.save()
    yield f"Added {name} to {destination.file}."
    yield from (f"  {note}" for note in dict.fromkeys(_notes(mount, destination)))
    yield from saved
    if is_new:
        yield "That file is new: start `regleta serve`, or restart it."
    else:
        yield "A running gateway picks it up on SIGHUP or POST /admin/api/reload, or at once under --reload."


def _translate(
    name: str, entry: dict[str, Any], keys: dict[str, Any], destination: Destination
) -> tuple[Server, Translation]:
    if problem := mount_name_problem(name):
        raise RegletaError(f"Choose another name: {problem}.")
    if name in destination.taken:
        raise RegletaError(f"The name {name} belongs to a plugin or a mount in {destination.file}.")
    # The gateway starts a server in the config's folder, where a path typed here may mean nothing.
    folder = Path.cwd() if _names_a_file_here(entry) else destination.file.parent
    server = Server(name, entry, destination.file, COMMAND_LINE, {}, folder)
    mount = Translation(server, name, destination.variables, destination.dotenv, None)
    mount.table |= keys
    return server, mount


def _names_a_file_here(entry: dict[str, Any]) -> bool:
    if "command" not in entry:
        return False
    values = [word.rpartition("=")[2] for word in (*entry["args"], *entry["env"].values())]
    exists = any(os.path.lexists(value) and not Path(value).is_absolute() for value in values)
    return exists or bool(relative_paths(entry["command"], values))


def _try(server: Server, mount: Translation, config: MountConfig, destination: Destination) -> Iterator[str]:
    """Raises `RegletaError` if the server does not work."""
    refuse_regleta(server, destination.settings.port)
    if unset := [name for name in mount.values.needed if name not in destination.variables]:
        raise RegletaError(f"${{{unset[0]}}} is set neither in this shell nor in {destination.dotenv}.")
    if config.command:
        folder = config.cwd or next(parent for parent in destination.file.parents if parent.is_dir())
        config = config.model_copy(update={"cwd": folder, "start": "always"})
    yield f"Trying {server.name}..."
    used = secrets_in({name: destination.variables[name] for name in mount.values.needed})
    secrets = [*destination.settings.secrets(), *mount.values.secrets.values(), *used]
    report, tools = try_mount(server.name, config, secrets)
    if report.state == "failed":
        raise RegletaError(f"The server does not work. {report.error}")
    yield f"Found {report.summary or 'no tools, resources or prompts'}."
    if tools:
        yield f"  Tools: {', '.join(tools[:_TOOLS_SHOWN])}{', ...' if tools[_TOOLS_SHOWN:] else ''}"
    for it in report.left_out[:_TOOLS_SHOWN]:
        yield f"  The {it.kind} {quoted(it.name)} is left out. {it.reason}"


def _network_note(mount: Translation, how: str) -> Iterator[str]:
    names, given = (
        set(network_variables()),
        {*mount.table.get("env", ()), *mount.table.get("inherit_env", ())},
    )
    if "command" in mount.table and names and not names & given:
        yield f"It gets none of this shell's proxy and certificate variables. If it needs one, name it {how}."


def _notes(mount: Translation, destination: Destination) -> Iterator[str]:
    yield from mount.values.notes
    yield from _network_note(mount, "in its `inherit_env`")
    for name in mount.values.needed:
        if name in os.environ and name not in destination.saved:
            yield f"{name} is set in this shell only. The gateway needs it too, as in .env."
    if duplicate := destination.duplicate_of(mount):
        yield f"The mount {duplicate} is the same server."
    if destination.settings.grant_tables():
        yield "Agents and groups see its tools only if their `allow` covers them."
