"""Runs the programs that tests/node pins."""

import json
import re
import shutil
import subprocess

from tests.support.processes import PROJECT
from tests.support.requirements import program, require

FOLDER = PROJECT / "tests" / "node"
MODULES = FOLDER / "node_modules"


def node_script(package, name):
    """The path of the package's program `name`."""
    pinned = _manifest(FOLDER)
    found = subprocess.check_output([program("node"), "--version"], text=True, timeout=30).strip()
    needed = pinned["engines"]["node"]
    require(_numbers(found) >= _numbers(needed), f"Node is {found}, and these tests need {needed}")

    version = pinned["devDependencies"][package]
    installed = _manifest(MODULES / package) if (MODULES / package).is_dir() else {}
    require(
        installed.get("version") == version,
        f"{package} {version} is not installed: run `npm ci --prefix tests/node`",
    )
    return shutil.which(name, path=MODULES / ".bin")


def node_program(package, name):
    """A function that runs the package's program `name`, and gives the finished process."""
    script = node_script(package, name)

    def run(*arguments, input=""):
        return subprocess.run(
            [script, *arguments],
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )

    return run


def _manifest(folder):
    return json.loads((folder / "package.json").read_text(encoding="utf-8"))


def _numbers(version):
    return [int(number) for number in re.findall(r"\d+", version)]
