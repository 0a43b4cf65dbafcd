"""Checks a new plugin's name, fills in the files of `template/`, and says what to do with them."""

import json
import keyword
import os
import shlex
import shutil
import sys
from collections.abc import Collection
from importlib.metadata import distributions, entry_points
from importlib.resources import files
from itertools import chain, count
from pathlib import Path
from string import Template
from urllib.parse import urlsplit
from urllib.request import url2pathname

from regleta import __version__
from regleta.errors import RegletaError, quoted
from regleta.naming import as_mount_name, mount_name_problem

# Half of the 64 characters that clients allow in a tool's name.
_LONGEST_NAME = 32

PLACEHOLDER = "/path/to/regleta"

_PATHS = (
    ".gitignore",
    "README.md",
    "pyproject.toml",
    "$package/__init__.py",
    "$package/plugin.py",
    "tests/test_plugin.py",
)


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
        short = stem[: _LONGEST_NAME - len("my-")].rstrip("-")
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
    if len(name) > _LONGEST_NAME:
        return f"more than {_LONGEST_NAME} characters would leave too few for its tools' names"
    if keyword.iskeyword(name):
        return "it is a Python keyword"
    return None


def regleta_origin() -> str:
    """What to give `pip install` to get this Regleta again, from pip's own record (PEP 610)."""
    installed = next(iter(distributions(name="regleta")), None)
    record = installed.read_text("direct_url.json") if installed else None
    if not record:
        return PLACEHOLDER
    origin = json.loads(record)
    url = _without_credentials(origin["url"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        return f"{url}#subdirectory={subdirectory}"
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path))
        return str(path) if path.exists() else PLACEHOLDER
    return url


def _without_credentials(url: str) -> str:
    """A token may pose as the user or sit in the query. The user `git` is part of an SSH address."""
    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{parts.netloc if user == 'git' else host}{parts.path}"


def write_package(name: str, folder: Path) -> None:
    values = {
        "name": name,
        "package": f"regleta_{name.replace('-', '_')}",
        "version": __version__,
        "origin": shlex.quote(regleta_origin()),
    }
    try:
        folder.mkdir()
        for path in _PATHS:
            template = files(__package__) / "template" / f"{Path(path).name.lstrip('.')}.tmpl"
            file = folder / Template(path).substitute(values)
            file.parent.mkdir(exist_ok=True)
            file.write_text(Template(template.read_text("utf-8")).substitute(values), encoding="utf-8")
    except OSError as error:
        raise RegletaError(f"Cannot write {error.filename or folder}: {error.strerror}.") from error


def next_steps(name: str) -> str:
    return f"""\
Wrote regleta-{name}. Install it and call it:

  {_pip()} install ./regleta-{name}
  regleta call {name}_add_note text="It works"

Then make it yours: regleta-{name}/README.md says how to edit and test it."""


def _pip() -> str:
    """A plugin must go into Regleta's environment, and the `pip` on the path may be another's."""
    pip = shutil.which("pip")
    if pip and Path(pip).parent == Path(sys.executable).parent:
        return "pip"
    return f"pip --python {shlex.quote(sys.executable)}"
