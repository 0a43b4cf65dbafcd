"""Reads the settings. Flags beat the environment, then `.env`, then the file."""

import asyncio
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from regleta.errors import ConfigError, suggestion
from regleta.settings import files
from regleta.settings.credentials import names_a_secret, secrets_in
from regleta.settings.files import BACKSLASH_FIX, escaped_paths, parse_toml, read_text
from regleta.settings.model import Settings

_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# At the start, or after `--flag=` or `NAME=`.
_HOME = re.compile(r"(\A(?:[\w.-]+=)?)(?:~|\$HOME)(?=\Z|[/\\])")
# Their arguments name paths on another system.
REMOTE_SHELL = re.compile(r"(?:.*[/\\])?(?:ssh|wsl)(?:\.exe)?", re.IGNORECASE)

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
        saved = files.parse(read_text(dotenv), dotenv) if is_there else {}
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
        for name, value in (*saved.items(), *_used_variables(table, variables))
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


def expand(value: Any, variables: Mapping[str, str | None], file: Path, path: tuple[str, ...] = ()) -> Any:
    """Fills in `${NAME}` and `${NAME:-default}` throughout a table of the config."""

    def substitute(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "$"
        found = variables.get(name)
        if default is not None:
            return found or default
        if found is None:
            raise ConfigError(
                f"In {file}: {'.'.join(path)} uses ${{{name}}}, which is not set. "
                f"Set it in the environment or in .env, or write ${{{name}:-default}}."
            )
        return found

    if isinstance(value, str):
        return _VARIABLE.sub(substitute, value)
    if isinstance(value, list):
        return [expand(item, variables, file, path) for item in value]
    if not isinstance(value, dict):
        return value
    if path[:-1] == ("mounts",):
        enabled = expand(value.get("enabled", True), variables, file, (*path, "enabled"))
        if str(enabled).lower() in ("false", "0", "no", "off"):
            return value | {"enabled": False}  # A mount that is switched off should not need its secrets.
    table = {key: expand(item, variables, file, (*path, key)) for key, item in value.items()}
    return _as_a_shell_would(table, variables) if path[:-1] == ("mounts",) and "command" in table else table


def _used_variables(table: Mapping[str, Any], variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The name and value of each variable that the table refers to."""
    for name, default in _VARIABLE.findall(str(table)):
        yield name, variables.get(name) or default


def _as_a_shell_would(mount: dict[str, Any], variables: Mapping[str, str | None]) -> dict[str, Any]:
    """Fills in a stdio server's paths and inherited variables. Wrong types are left for validation."""
    args, env, names = mount.get("args"), mount.get("env", {}), mount.get("inherit_env")
    mount = mount | {key: _with_home(mount[key]) for key in ("command", "cwd") if key in mount}
    if isinstance(args, list) and not REMOTE_SHELL.fullmatch(str(mount["command"])):
        mount["args"] = list(map(_with_home, args))
    if isinstance(sandbox := mount.get("sandbox"), dict):
        lists = {key: list(map(_with_home, it)) for key, it in sandbox.items() if isinstance(it, list)}
        mount["sandbox"] = sandbox | lists
    if isinstance(env, dict):
        names = map(str, names if isinstance(names, list) else ())
        inherited = {name: variables[name] for name in names if variables.get(name) is not None}
        mount["env"] = inherited | {name: _variable(name, value, variables) for name, value in env.items()}
    return mount


def _variable(name: str, value: Any, variables: Mapping[str, str | None]) -> Any:
    if names_a_secret(name):
        return value
    if not (name.upper().endswith("PATH") and isinstance(value, str)):
        return _with_home(value)
    own = (f"${name}", f"%{name}%")
    return os.pathsep.join(
        (variables.get(name) or part) if part in own else _with_home(part) for part in value.split(os.pathsep)
    )


def _with_home(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _HOME.sub(lambda found: found[1] + os.path.expanduser("~"), value)  # noqa: PTH111 - Path's raises


def describe_problems(error: ValidationError, model: type[BaseModel]) -> list[tuple[str, str]]:
    """For each problem, the top-level key that it is under and a sentence about it."""
    # A misspelt key is often why another is missing, so it comes first.
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    return [
        (str(problem["loc"][0]) if problem["loc"] else "", _sentence(problem, model)) for problem in problems
    ]


def _sentence(problem: ErrorDetails, model: type[BaseModel]) -> str:
    path = [str(part) for part in problem["loc"] if part != "[key]"]
    where = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"Unknown key {where!r}.{suggestion(path[-1], _known_keys(model, path[:-1]))}"
    if problem["type"] == "missing":
        return f"{where} is required."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{where}: {message}." if where else f"{message}."


def _known_keys(model: type[BaseModel], path: Sequence[str]) -> list[str]:
    names_entry = False
    for part in path:
        if not names_entry and (field := model.model_fields.get(part)):
            model = next(_models_in(field.annotation), model)
            names_entry = getattr(field.annotation, "__origin__", None) in (dict, list)
        else:
            names_entry = False
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


async def watch_files(settings: Settings, saved: asyncio.Event) -> None:
    """For `--reload`. Polling sees alike an edit in place, a rename over the file and a swapped link."""
    config = settings.file or Path.cwd() / CONFIG_NAME
    files = (config, config.with_name(".env"))
    applied = previous = await asyncio.to_thread(_contents, files)
    while True:
        await asyncio.sleep(0.25)
        current = await asyncio.to_thread(_contents, files)
        # Twice the same, so that a file is not read while it is half written.
        if current == previous != applied:
            applied = current
            saved.set()
        previous = current


def _contents(files: tuple[Path, ...]) -> list[bytes | None]:
    def read(file: Path) -> bytes | None:
        try:
            return file.read_bytes()
        except OSError:
            return None

    return list(map(read, files))
