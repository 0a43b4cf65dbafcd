"""The docs' examples, run as a reader would run them: each page from top to bottom, in an empty folder.

A block with `title="path"` is a file, and `title="path, continued"` adds to it.
In a `console` block each `$` line is run, and the lines under it
must appear in its output, in order; `...` stands for anything. An untitled `toml` block is a config.
"""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import pytest

from regleta.settings import Settings
from regleta.settings.sources import expand
from tests.support.processes import PROJECT, run_regleta
from tests.support.requirements import program

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted((PROJECT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# One command with nothing in it for a shell to do but to split the words.
PLAIN_REGLETA = re.compile(r"""regleta (?:[\w =:/.@-]|"[^"$`\\]*"|'[^']*')+""")
DEFAULT_ADDRESS = "http://127.0.0.1:3001"


def squeezed(text):
    return re.sub(r"\s+", "", text)


def using(site):
    """An editable install is a .pth file that names a folder, and Python reads none on PYTHONPATH."""
    editable = [line for file in site.glob("*.pth") for line in file.read_text(encoding="utf-8").splitlines()]
    return {"PYTHONPATH": os.pathsep.join([str(site), *editable]), "NO_PROXY": "127.0.0.1"}


def in_a_shell(command, variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [program("bash"), "-c", command],
        env=os.environ | variables | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
    )


def run_example(command, expected, site, builder, cold):
    if command.startswith("pip install"):
        # It goes to a folder of the test's, not into the developer's environment.
        # There it overlooks what is installed, and would ask the index for a plugin's dependency, Regleta.
        flags = f"--no-deps --target {shlex.quote(str(site))} --no-build-isolation --check-build-dependencies"
        done = in_a_shell(f"python -m {command} {flags}", builder())
    elif cold or not PLAIN_REGLETA.fullmatch(command):
        done = in_a_shell(command, using(site))
    else:
        done = run_regleta(*shlex.split(command)[1:], cwd=Path.cwd(), env=using(site), one_output=True)
    assert done.returncode == 0, f"$ {command}\n{done.stdout}"
    remaining = squeezed(done.stdout)
    for piece in re.split(r"\n|\.\.\.", expected):
        assert squeezed(piece) in remaining, f"$ {command}\n{done.stdout}\nlacks: {piece}"
        remaining = remaining[remaining.index(squeezed(piece)) + len(squeezed(piece)) :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_the_examples_work(page, serve, request, tmp_path_factory):
    builder = partial(request.getfixturevalue, "builder")  # Most pages need no package index.
    site = tmp_path_factory.mktemp("site")
    address = None
    for language, title, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if DEFAULT_ADDRESS in body and (title or language == "console"):
            address = address or serve(None, env=using(site)).base
            body = body.replace(DEFAULT_ADDRESS, address)
        if title:
            file = Path(title.removesuffix(", continued"))
            file.parent.mkdir(parents=True, exist_ok=True)
            before = file.read_text(encoding="utf-8") if title.endswith(", continued") else ""
            file.write_text(before + body, encoding="utf-8")
        elif language == "toml":
            variables = {name: name for name in re.findall(r"\$\{(\w+)", body)}
            Settings(**expand(tomllib.loads(body), variables, page))
        elif language == "console":
            for command, expected in COMMAND.findall(body):
                run_example(command, expected, site, builder, cold=page == PROJECT / "README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
