"""Decides what becomes of each server, adds it to the config, and reports what was done."""

import os
import re
import tomllib
from collections.abc import Mapping
from importlib.metadata import entry_points
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

import tomlkit
from pydantic import BaseModel, ValidationError

from regleta.errors import RegletaError
from regleta.features.clients.files import appended, replace_files
from regleta.features.clients.importing.blocking import Rules
from regleta.features.clients.importing.entries import Translation
from regleta.features.clients.importing.launching import differences
from regleta.features.clients.importing.servers import Server, as_list, as_object, find_servers, read_document
from regleta.naming import as_mount_name
from regleta.settings import MountConfig, Settings, describe_problems, files, load_settings
from regleta.settings.files import BOM, parse_toml, plain_lines, read_text
from regleta.settings.sources import CONFIG_NAME, expand, named_config

Model = TypeVar("Model", bound=BaseModel)

# On the header's own line, so that it follows a mount that is renamed and goes with one that is deleted.
_ORIGIN = re.compile(r"^[ \t]*\[mounts\.([a-z0-9-]+)\][ \t]*# imported: (.*?)\s*$", re.MULTILINE)
_WHAT_IS_MOUNTED = ("command", "args", "cwd", "env", "url", "headers")

_PROGRAM = r"(?:[^\n]*[/\\])?regleta(?:\.exe|[@=:\[]\S*)?"
_RUNS_REGLETA = re.compile(
    rf"\A(?:(?:[^\n]*[/\\])?uvx\s)?{_PROGRAM}$|(?<![^\s/\\])regleta(?:\.exe|[@=:\[]\S*)?\s(?:serve|demo)\b"
    r"|\s-m\sregleta$",
    re.IGNORECASE | re.MULTILINE,
)


class Destination:
    """The regleta.toml and `.env` that servers are appended to. What they hold stays as it is."""

    def __init__(self, config: Path | None) -> None:
        self.file = file = _tidy(named_config(config) or Path(CONFIG_NAME))
        self.dotenv = file.parent / ".env"
        self._env_text = read_text(self.dotenv) if self.dotenv.exists() else ""
        self.saved = files.parse(self._env_text, self.dotenv)
        self.variables = self.saved | dict(os.environ)
        self.settings = load_settings(file) if file.exists() else Settings()
        self._text = read_text(file) if file.exists() else ""
        self._existing: dict[str, Any] = parse_toml(self._text, file).get("mounts", {})
        self._fingerprints = {name: self._fingerprint(table, {}) for name, table in self._existing.items()}
        self.imported = {origin: name for name, origin in _ORIGIN.findall(self._text.removeprefix(BOM))}
        plugins = [*entry_points(group="regleta.plugins").names, *(self.settings.plugins or ())]
        self.taken = {*self._existing, *map(as_mount_name, plugins)}
        self._tables: list[str] = []
        self._secrets: dict[str, str] = {}
        self._env_lines: dict[str, str] = {}

    def free_name(self, wanted: str) -> str:
        names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
        return next(name for name in names if name not in self.taken)

    def duplicate_of(self, mount: Translation) -> str | None:
        """The mount that was here already and runs the same server in the same way."""
        fingerprint = self._fingerprint(mount.table, mount.values.secrets)
        return next((name for name, other in self._fingerprints.items() if other == fingerprint), None)

    def add(self, name: str, mount: Translation, origin: str | None = None) -> MountConfig:
        """Gives the mount as the gateway will read it. Nothing is written before `save`."""
        secrets = mount.values.secrets
        table = expand(mount.table, self.variables | secrets, self.file, ("mounts", name))
        config = _validate(MountConfig, table)
        self.taken.add(name)
        self._tables.append(_render(name, mount.table, origin))
        self.variables |= secrets
        self._secrets |= secrets
        self._env_lines |= {
            key: line for key, line in mount.values.env_lines.items() if key not in self.saved
        }
        return config

    def save(self) -> list[str]:
        """Writes what was added, if it all loads, and gives what a report should say of `.env`."""
        if not self._tables:
            return []
        if self.file.exists() and not os.access(self.file, os.W_OK):
            raise RegletaError(f"{self.file} is read-only. Nothing was written.")
        text = appended(self._text, "\n".join(self._tables))
        env_text = appended(self._env_text, "".join(self._env_lines.values()))
        variables = files.parse(env_text, self.dotenv) | dict(os.environ)
        if changed := [name for name, value in self._secrets.items() if variables.get(name) != value]:
            raise RegletaError(f"{self.dotenv} cannot hold {changed[0]} exactly. Nothing was written.")
        try:
            table = tomllib.loads(plain_lines(text))
        except tomllib.TOMLDecodeError as error:
            fix = "Write its mounts as [mounts.NAME] tables, not as `mounts = {...}`."
            raise RegletaError(f"Cannot add to {self.file}: {error}. {fix}") from None
        _validate(Settings, {"mounts": expand(table["mounts"], variables, self.file, ("mounts",))})
        # The secrets go first: a gateway that watches the config must find them when it reloads.
        texts = {self.dotenv: env_text} if self._env_lines else {}
        replace_files(texts | {self.file: text}, private=self.dotenv)
        if not self._env_lines:
            return []
        return [
            f"Saved in {self.dotenv}: {', '.join(self._env_lines)}.",
            "Keep that file out of version control.",
        ]

    def _fingerprint(self, table: Mapping[str, Any], secrets: Mapping[str, str]) -> object:
        what = {key: table[key] for key in _WHAT_IS_MOUNTED if table.get(key)}
        unset = {name: f"${{{name}}}" for name in re.findall(r"\$\{(\w+)", str(what))}
        return expand(what, {**unset, **self.variables, **secrets}, self.file)


def _validate(model: type[Model], table: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise RegletaError(" ".join(sentence for _, sentence in describe_problems(error, model))) from None


def _render(name: str, table: Mapping[str, Any], origin: str | None) -> str:
    """With dotted keys, so that a mount is one table, which is easy to delete."""
    mount = tomlkit.table()
    if origin:
        mount.comment(f"imported: {origin}")
    for key, value in table.items():
        if isinstance(value, dict):
            for inner, item in value.items():
                mount.add(tomlkit.key([key, inner]), item)
        else:
            mount.add(key, value)
    return tomlkit.dumps({"mounts": {name: mount}})


def import_file(file: Path, config: Path | None = None) -> list[str]:
    """Adds the file's servers to the config, and gives the lines of a report."""
    file = _tidy(file)
    document = read_document(file)
    servers = find_servers(document, file)
    rules = Rules(file, document)
    verdicts = [(server, rules.why_disabled(server)) for server in servers]
    destination = Destination(config)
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
    report += destination.save()
    if not added:
        return [*report, "Nothing changed."]
    return [*report, f"Wrote {destination.file}. `regleta check` starts each mount once."]


def _add(server: Server, blocked: str | None, destination: Destination) -> list[str]:
    refuse_regleta(server, destination.settings.port)
    origin = f"{server.label} in {_portable(server.file, destination.file.parent)!r}"
    if earlier := destination.imported.get(origin):
        raise RegletaError(f"It was imported before, as {earlier}. To import it afresh, delete that mount.")
    wanted = as_mount_name(server.name)
    mount = Translation(server, wanted, destination.variables, destination.dotenv, blocked)
    if duplicate := destination.duplicate_of(mount):
        raise RegletaError(f"It is already mounted, as {duplicate}.")
    name = destination.free_name(wanted)
    if name != wanted:
        mount = Translation(server, name, destination.variables, destination.dotenv, blocked)
        mount.values.notes.insert(0, f"The name {wanted} belongs to another mount or a plugin.")
    destination.add(name, mount, origin)
    return [f"Added {server.label} as {name}.", *(f"  {note}" for note in dict.fromkeys(mount.values.notes))]


def refuse_regleta(server: Server, port: int) -> None:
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
