"""Fills in the files of `template/`, and says what to do with them."""

import shlex
import shutil
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

from regleta import __version__
from regleta.errors import RegletaError
from regleta.features.scaffold.origin import regleta_origin

_PATHS = (
    ".gitignore",
    "README.md",
    "pyproject.toml",
    "$package/__init__.py",
    "$package/plugin.py",
    "tests/test_plugin.py",
)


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
