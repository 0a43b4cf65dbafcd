"""Reads the settings. Flags beat the environment, then `.env`, then the file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from regleta.errors import ConfigError, suggestion
from regleta.settings import env_file
from regleta.settings.credentials import secrets_in
from regleta.settings.expansion import expand, used_variables
from regleta.settings.files import BACKSLASH_FIX, escaped_paths, parse_toml, read_text
from regleta.settings.model import Settings
from regleta.settings.problems import describe_problems

CONFIG_NAME = "regleta.toml"


class _Unprefixed(BaseSettings, env_ignore_empty=True):
    """The variables that hosting platforms set."""

    port: str | None = None
    log_level: str | None = None


class _Saved(EnvSettingsSource):
    """The settings among the variables of `.env`, which is read only once."""

    def __init__(self, model: type[BaseSettings], saved: Mapping[str, str]) -> None:
        super().__init__(model)
        self.env_vars = {
            name.lower(): value for name, value in saved.items() if value or not self.env_ignore_empty
        }


def named_config(config: Path | None) -> Path | None:
    """The file that the flag or the environment names."""
    named = config or os.environ.get("REGLETA_CONFIG")
    return Path(named).expanduser().absolute() if named else None


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    file = named_config(config) or (Path.cwd() / CONFIG_NAME if Path(CONFIG_NAME).exists() else None)
    dotenv = (file.parent if file else Path.cwd()) / ".env"
    try:
        # It may be a named pipe that a password manager fills, or a virtual environment's folder.
        is_there = dotenv.is_file() or dotenv.is_fifo()
        saved = env_file.parse(read_text(dotenv), dotenv) if is_there else {}
        variables = {**saved, **os.environ}
        table = _read(file) if file else {}
        weakest_first = {
            str(file): expand(table, variables, file) if file else {},
            str(dotenv): _Saved(_Unprefixed, saved)() | _Saved(Settings, saved)(),
            "the environment": EnvSettingsSource(_Unprefixed)() | EnvSettingsSource(Settings)(),
            "the command line": {name: value for name, value in flags.items() if value is not None},
        }
    except OSError as error:
        raise ConfigError(f"Cannot read {dotenv}: {error}") from error
    except SettingsError as error:
        raise ConfigError(f"A REGLETA_ variable that holds a table must be JSON: {error}") from error
    settings = validate_settings(weakest_first)
    settings._file, settings._flags = file, flags
    settings._variables = variables
    # All of `.env` counts, used or not, as a file server may hand it out.
    settings._expanded_secrets = [
        secret
        for name, value in (*saved.items(), *used_variables(table, variables))
        for secret in secrets_in(value, name)
    ]
    settings._warnings = list(_misspelt(variables))
    return settings


def load_again(settings: Settings) -> Settings:
    """What the same file and flags say now."""
    return load_settings(settings.file, **settings._flags)


def validate_settings(weakest_first: Mapping[str, Mapping[str, Any]]) -> Settings:
    """Merge sources, each under the name that an error calls it by."""
    values = {key: value for source in weakest_first.values() for key, value in source.items()}
    origins = {key: origin for origin, source in weakest_first.items() for key in source}
    # BaseSettings would take keys such as `_env_file` for options of its own.
    if private := [key for key in values if key.startswith("_")]:
        raise ConfigError(f"In {origins[private[0]]}: Unknown key {private[0]!r}.")
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = describe_problems(error, Settings)
        lines = [f"In {origins.get(key, 'the settings')}: {sentence}" for key, sentence in problems]
        raise ConfigError("\n".join(lines)) from None


def _misspelt(variables: Iterable[str]) -> Iterator[str]:
    """Not errors, because a platform may set variables that are named after the service."""
    known = [f"REGLETA_{name.upper()}" for name in (*Settings.model_fields, "config", "key")]
    for name in variables:
        if name.startswith("REGLETA_") and name not in known and get_close_matches(name, known, cutoff=0.9):
            yield f"The variable {name} is not a setting.{suggestion(name, known)}"


def _read(file: Path) -> dict[str, Any]:
    table = parse_toml(read_text(file), file)
    for key in escaped_paths(table):
        raise ConfigError(f"In {file}: the path in {key} holds a tab or a line end. {BACKSLASH_FIX}")
    return table
