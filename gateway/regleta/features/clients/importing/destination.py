"""The regleta.toml and `.env` that an import adds to. It only appends, so what they hold stays as it is."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from importlib.metadata import entry_points
from itertools import chain, count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from regleta.errors import RegletaError
from regleta.features.clients.importing.entries import Translation
from regleta.features.clients.importing.files import appended, replace_files
from regleta.naming import as_mount_name
from regleta.settings import MountConfig, Settings, describe_problems, files, load_settings
from regleta.settings.files import BOM, parse_toml, plain_lines, read_text
from regleta.settings.sources import expand

# On the header's own line, so that it follows a mount that is renamed and goes with one that is deleted.
_ORIGIN = re.compile(r"^[ \t]*\[mounts\.([a-z0-9-]+)\][ \t]*# imported: (.*?)\s*$", re.MULTILINE)
_WHAT_IS_MOUNTED = ("command", "args", "cwd", "env", "url", "headers")


class Destination:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.dotenv = file.parent / ".env"
        self._env_text = read_text(self.dotenv) if self.dotenv.exists() else ""
        self._saved = files.parse(self._env_text, self.dotenv)
        self.variables = self._saved | dict(os.environ)
        self.settings = load_settings(file) if file.exists() else Settings()
        self._text = read_text(file) if file.exists() else ""
        self._existing: dict[str, Any] = parse_toml(self._text, file).get("mounts", {})
        self._essences = {name: self._essence(table, {}) for name, table in self._existing.items()}
        self.imported = {origin: name for name, origin in _ORIGIN.findall(self._text.removeprefix(BOM))}
        plugins = [*entry_points(group="regleta.plugins").names, *(self.settings.plugins or ())]
        self._taken = {*self._existing, *map(as_mount_name, plugins)}
        self._tables: list[str] = []
        self._secrets: dict[str, str] = {}
        self._env_lines: dict[str, str] = {}

    def free_name(self, wanted: str) -> str:
        names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
        return next(name for name in names if name not in self._taken)

    def twin_of(self, mount: Translation) -> str | None:
        """The mount that was here already and runs the same server in the same way."""
        essence = self._essence(mount.table, mount.values.secrets)
        return next((name for name, other in self._essences.items() if other == essence), None)

    def add(self, name: str, mount: Translation, origin: str) -> None:
        secrets = mount.values.secrets
        _validate(MountConfig, expand(mount.table, self.variables | secrets, self.file, ("mounts", name)))
        self._taken.add(name)
        self._tables.append(_render(name, mount.table, origin))
        self.variables |= secrets
        self._secrets |= secrets
        self._env_lines |= {
            key: line for key, line in mount.values.env_lines.items() if key not in self._saved
        }

    def save(self) -> list[str]:
        """Writes what was added, if it all loads, and gives the names of the new variables."""
        if not self._tables:
            return []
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
        return list(self._env_lines)

    def _essence(self, table: Mapping[str, Any], secrets: Mapping[str, str]) -> object:
        what = {key: table[key] for key in _WHAT_IS_MOUNTED if table.get(key)}
        unset = {name: f"${{{name}}}" for name in re.findall(r"\$\{(\w+)", str(what))}
        return expand(what, {**unset, **self.variables, **secrets}, self.file)


def _validate(model: type[MountConfig | Settings], table: Mapping[str, Any]) -> None:
    try:
        model.model_validate(table)
    except ValidationError as error:
        raise RegletaError(" ".join(sentence for _, sentence in describe_problems(error, model))) from None


def _render(name: str, table: Mapping[str, Any], origin: str) -> str:
    lines = [f"[mounts.{name}] # imported: {origin}"]
    for key, value in table.items():
        pairs = value.items() if isinstance(value, dict) else [(None, value)]
        for inner, item in pairs:
            dotted = key if inner is None else f"{key}.{_spell_key(inner)}"
            lines.append(f"{dotted} = {_spell(item)}")
    return "\n".join(lines) + "\n"


def _spell_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _spell(key)


def _spell(value: object) -> str:
    """JSON's strings, lists and booleans are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
