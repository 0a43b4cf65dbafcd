"""Which names a new plugin may have."""

import keyword
import os
from collections.abc import Collection
from importlib.metadata import entry_points
from itertools import chain, count

from regleta.errors import RegletaError, quoted
from regleta.naming import as_mount_name, mount_name_problem

# Half of the 64 characters that clients allow in a tool's name.
LONGEST_NAME = 32


def check_name(name: str, commands: Collection[str]) -> None:
    """Refuses a name that would not work, and suggests one that would."""
    plugins = {as_mount_name(plugin) for plugin in entry_points(group="regleta.plugins").names}

    def problem(name: str) -> str | None:
        if malformed := _malformed(name):
            return malformed
        if os.path.lexists(f"regleta-{name}"):
            return f"regleta-{name} already exists here, and is left as it is"
        if name in plugins:
            return "an installed plugin has that name"
        if name in commands:
            return f"`regleta {name}` is a built-in command, which would hide the plugin's own"
        return None

    if why := problem(name):
        stem = as_mount_name(as_mount_name(name).removeprefix("regleta-"))
        short = stem[: LONGEST_NAME - len("my-")].rstrip("-")
        candidates = chain(
            [stem, short, f"my-{short}"], (f"my{n}-{short[:20]}".rstrip("-") for n in count(2))
        )
        free = next(candidate for candidate in candidates if not problem(candidate))
        raise RegletaError(f"A new plugin cannot be named {quoted(name)}: {why}. Try {free!r}.")


def _malformed(name: str) -> str | None:
    if problem := mount_name_problem(name):
        return problem
    if name != as_mount_name(name):
        return "in a package's name, a hyphen stands between letters or digits"
    if name.startswith("regleta-"):
        return "the prefix 'regleta-' is added for you"
    if len(name) > LONGEST_NAME:
        return f"more than {LONGEST_NAME} characters would leave too few for its tools' names"
    if keyword.iskeyword(name):
        return "it is a Python keyword"
    return None
