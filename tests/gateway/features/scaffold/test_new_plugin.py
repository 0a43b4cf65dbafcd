"""`regleta new-plugin`. Installing what it writes is in tests/delivery/test_installing.py."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from regleta import RegletaError, __version__
from regleta.cli import build_cli
from tests.support.processes import PROJECT

LONGEST = "a-name-of-thirty-two-characters2"


def new_plugin(name):
    return CliRunner().invoke(build_cli(), ["new-plugin", "--", name], catch_exceptions=False).stdout


def passes(*command, cwd):
    done = subprocess.run([sys.executable, "-m", *command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_says_what_to_do_next(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    said = new_plugin("team-notes")
    assert "  pip install ./regleta-team-notes\n  regleta call team-notes_add_note " in said
    assert f'"regleta>={__version__}"' in Path("regleta-team-notes/pyproject.toml").read_text()


def test_another_environments_pip_is_pointed_at_this_one(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert f"pip --python {shlex.quote(sys.executable)} install" in new_plugin("notes")


def test_ruff_passes_for_names_of_every_length():
    for name in ["z", "server", *(LONGEST[:length].rstrip("-") + "x" for length in range(1, 32))]:
        if not Path(f"regleta-{name}").exists():
            new_plugin(name)
    passes("ruff", "check", cwd=".")
    passes("ruff", "format", "--check", cwd=".")


def test_its_tests_and_mypy_pass_before_it_is_installed(tmp_path, monkeypatch):
    new_plugin(LONGEST)
    folder = tmp_path / f"regleta-{LONGEST}"
    passes("pytest", cwd=folder)
    # From the project, whose cache `make lint` has filled: analysing the libraries anew takes over 10 s.
    monkeypatch.setenv("MYPYPATH", str(folder))
    passes("mypy", "--strict", folder, cwd=PROJECT)


async def test_the_tutorials_tool_works_where_it_says_to_put_it(serve_plugin):
    new_plugin("notes")
    tool = re.search(r"```python\n(.*?)```", (PROJECT / "docs/add-a-plugin.md").read_text("utf-8"), re.DOTALL)
    file = Path("regleta-notes/regleta_notes/plugin.py")
    file.write_text(file.read_text().replace("    return server\n", f"{tool[1]}    return server\n"))

    async with serve_plugin(SimpleNamespace(**runpy.run_path(str(file))), name="notes") as client:
        for text in ("Ship on Friday", "Rest on Sunday"):
            await client.call_tool("notes_add_note", {"text": text})
        found = await client.call_tool("notes_find_notes", {"word": "Friday"})
    assert found.structured_content == {"result": ["- anonymous: Ship on Friday"]}


@pytest.mark.parametrize(
    ("name", "why", "suggested"),
    [
        ("My_Notes", "lower-case", "my-notes"),
        ("nóminas", "lower-case", "nominas"),
        ("2fa", "starts with a letter", "mcp-2fa"),
        ("", "starts with a letter", "mcp"),
        ("../notes", "lower-case", "notes"),
        ("notes-", "hyphen stands between", "notes"),
        ("a--b", "hyphen stands between", "a-b"),
        ("regleta", "reserved", "mcp-regleta"),
        ("regleta-notes", "is added for you", "notes"),
        ("sql", "installed plugin", "my-sql"),
        ("SQL", "lower-case", "my-sql"),
        ("serve", "built-in command", "my-serve"),
        ("new-plugin", "built-in command", "my-new-plugin"),
        ("class", "keyword", "my-class"),
        ("n" * 33, "more than 32", "n" * 29),
    ],
)
def test_a_bad_name_is_refused_with_one_that_works(name, why, suggested, tmp_path):
    with pytest.raises(RegletaError, match=rf"{why}.* Try '{suggested}'\.$"):
        new_plugin(name)
    assert list(tmp_path.iterdir()) == []
    assert f"Wrote regleta-{suggested}." in new_plugin(suggested)


def test_nothing_is_overwritten():
    new_plugin("notes")
    Path("regleta-notes/README.md").write_text("Mine")
    Path("regleta-my-notes").touch()
    with pytest.raises(RegletaError, match=r"regleta-notes already exists here.* Try 'my2-notes'"):
        new_plugin("notes")
    assert Path("regleta-notes/README.md").read_text() == "Mine"


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}


@pytest.mark.parametrize(
    ("record", "requirement"),
    [
        (None, "/path/to/regleta"),
        ({"url": PROJECT.as_uri(), "dir_info": {"editable": True}}, str(PROJECT)),
        ({"url": (PROJECT / "gone").as_uri(), "dir_info": {}}, "/path/to/regleta"),
        ({"url": "https://me:secret@example.com/r.git", **GIT}, "git+https://example.com/r.git@abc123"),
        (
            {"url": "https://secret@example.com:8443/r.git", **GIT},
            "git+https://example.com:8443/r.git@abc123",
        ),
        ({"url": "ssh://git@example.com/r.git", **GIT}, "git+ssh://git@example.com/r.git@abc123"),
        (
            {"url": "https://example.com/all.git", "subdirectory": "my tools", **GIT},
            "git+https://example.com/all.git@abc123#subdirectory=my tools",
        ),
        ({"url": "https://example.com/r.whl?token=secret", "archive_info": {}}, "https://example.com/r.whl"),
    ],
)
def test_the_readme_installs_regleta_from_where_it_came(record, requirement, tmp_path, monkeypatch):
    metadata = tmp_path / "site/regleta-0.1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: regleta\nVersion: 0.1.0\n")
    if record:
        (metadata / "direct_url.json").write_text(json.dumps(record))
    monkeypatch.syspath_prepend(metadata.parent)

    new_plugin("notes")
    first = re.search(r"^pip install .*", Path("regleta-notes/README.md").read_text(), re.MULTILINE)
    assert shlex.split(first[0]) == ["pip", "install", requirement]
