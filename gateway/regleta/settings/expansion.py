"""`${VAR}` and `${VAR:-default}` in the config file's strings, and `~` in a stdio server's.

`$${` is a literal `${`.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from regleta.errors import ConfigError
from regleta.settings.credentials import names_a_secret

_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# At the start, or after `--flag=` or `NAME=`.
_HOME = re.compile(r"(\A(?:[\w.-]+=)?)(?:~|\$HOME)(?=\Z|[/\\])")
# Their arguments name paths on another system.
_REMOTE_SHELL = re.compile(r"(?:.*[/\\])?(?:ssh|wsl)(?:\.exe)?", re.IGNORECASE)


def used_variables(table: Mapping[str, Any], variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The name and value of each variable that the table refers to."""
    for name, default in _VARIABLE.findall(str(table)):
        yield name, variables.get(name) or default


def expand(value: Any, variables: Mapping[str, str | None], file: Path, path: tuple[str, ...] = ()) -> Any:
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


def _as_a_shell_would(mount: dict[str, Any], variables: Mapping[str, str | None]) -> dict[str, Any]:
    """Fills in a stdio server's paths and inherited variables. Wrong types are left for validation."""
    args, env, names = mount.get("args"), mount.get("env", {}), mount.get("inherit_env")
    mount = mount | {key: _with_home(mount[key]) for key in ("command", "cwd") if key in mount}
    if isinstance(args, list) and not _REMOTE_SHELL.fullmatch(str(mount["command"])):
        mount["args"] = list(map(_with_home, args))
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
