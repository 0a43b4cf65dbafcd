"""Decides what becomes of each server, and says so."""

import re
from pathlib import Path

from regleta.errors import RegletaError
from regleta.features.clients.importing.blocking import Rules
from regleta.features.clients.importing.clients import Server, as_list, as_object, find_servers, read_document
from regleta.features.clients.importing.destination import Destination
from regleta.features.clients.importing.entries import Translation
from regleta.features.clients.importing.launching import differences
from regleta.naming import as_mount_name
from regleta.settings.sources import CONFIG_NAME, named_config

_PROGRAM = r"(?:[^\n]*[/\\])?regleta(?:\.exe|[@=:\[]\S*)?"
_RUNS_REGLETA = re.compile(
    rf"\A(?:(?:[^\n]*[/\\])?uvx\s)?{_PROGRAM}$|(?<![^\s/\\])regleta(?:\.exe|[@=:\[]\S*)?\s(?:serve|demo)\b"
    r"|\s-m\sregleta$",
    re.IGNORECASE | re.MULTILINE,
)


def import_file(file: Path, config: Path | None = None) -> list[str]:
    """Adds the file's servers to the config, and gives the lines of a report."""
    file = _tidy(file)
    document = read_document(file)
    servers = find_servers(document, file)
    rules = Rules(file, document)
    verdicts = [(server, rules.why_disabled(server)) for server in servers]
    destination = Destination(_tidy(named_config(config) or Path(CONFIG_NAME)))
    report: list[str] = []
    added: list[Server] = []
    for index, (server, blocked) in enumerate(verdicts):
        alike = (other for other, why in verdicts[:index] if bool(why) == bool(blocked))
        try:
            if first := next((other for other in alike if _repeats(server, other)), None):
                raise RegletaError(f"It repeats {first.label}.")
            report += _add(server, blocked, destination)
            added.append(server)
        except RegletaError as why:
            report.append(f"Skipped {server.label}: {why}")
    report += differences(added)
    if variables := destination.save():
        report.append(f"Saved in {destination.dotenv}: {', '.join(variables)}.")
        report.append("Keep that file out of version control.")
    if not added:
        return [*report, "Nothing changed."]
    return [*report, f"Wrote {destination.file}. `regleta check` starts each mount once."]


def _add(server: Server, blocked: str | None, destination: Destination) -> list[str]:
    _refuse_regleta(server, destination.settings.port)
    origin = f"{server.label} in {_portable(server.file, destination.file.parent)!r}"
    if earlier := destination.imported.get(origin):
        raise RegletaError(f"It was imported before, as {earlier}. To import it afresh, delete that mount.")
    wanted = as_mount_name(server.name)
    mount = Translation(server, wanted, destination.variables, destination.dotenv, blocked)
    if twin := destination.twin_of(mount):
        raise RegletaError(f"It is already mounted, as {twin}.")
    name = destination.free_name(wanted)
    if name != wanted:
        mount = Translation(server, name, destination.variables, destination.dotenv, blocked)
        mount.values.notes.insert(0, f"The name {wanted} belongs to another mount or a plugin.")
    destination.add(name, mount, origin)
    return [f"Added {server.label} as {name}.", *(f"  {note}" for note in dict.fromkeys(mount.values.notes))]


def _refuse_regleta(server: Server, port: int) -> None:
    entry = as_object(server.entry)
    words = [entry.get("command"), *server.urls, *as_list(entry.get("args"))]
    if entry.get("command") and _RUNS_REGLETA.search("\n".join(w for w in words if isinstance(w, str))):
        raise RegletaError("It is Regleta itself.")
    address = re.compile(rf"http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):{port}/(?:mcp|sse)\b")
    if any(isinstance(word, str) and address.match(word) for word in words):
        raise RegletaError(f"It is Regleta itself, whose port is {port}.")


def _repeats(server: Server, other: Server) -> bool:
    """A remote server that several projects list is one server; a local one runs in each one's folder."""
    same = (server.name, server.entry) == (other.name, other.entry)
    return same and isinstance(server.entry, dict) and "command" not in server.entry


def _tidy(file: Path) -> Path:
    """One spelling for a file, whichever folder it is named from. Its own name may be a link's."""
    return file.expanduser().parent.resolve() / file.name


def _portable(file: Path, folder: Path) -> str:
    """A spelling that still holds when the project is moved, or checked out by a colleague."""
    if file.is_relative_to(folder):
        return file.relative_to(folder).as_posix()
    home = Path.home()
    return f"~/{file.relative_to(home).as_posix()}" if file.is_relative_to(home) else file.as_posix()
