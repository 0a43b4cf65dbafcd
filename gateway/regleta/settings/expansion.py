"""`${VAR}` and `${VAR:-default}` in the config file's strings. `$${` is a literal `${`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from regleta.errors import ConfigError

_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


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
    return {key: expand(item, variables, file, (*path, key)) for key, item in value.items()}
