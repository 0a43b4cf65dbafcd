"""Regleta as a user gets it: installed by pip, far from the checkout. These tests need a package index."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.processes import PROJECT, serving
from tests.support.requirements import program, require


def run(*command):
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def pip(environment, *arguments):
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--sdist", "--wheel", "--outdir", folder, PROJECT)
    return folder


@pytest.fixture(scope="module")
def environment(dist, tmp_path_factory):
    """Holds only what the wheel's own metadata asks for."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip(folder, "install", "--no-compile", *dist.glob("*.whl"))
    return folder


@pytest.fixture(params=["*.whl", "*.tar.gz", "git"], ids=["wheel", "sdist", "git"])
def source(request, dist):
    if request.param != "git":
        return next(dist.glob(request.param))
    program("git")
    require((PROJECT / ".git").exists(), "the project is not a git checkout")
    return f"git+{PROJECT.as_uri()}"


def test_an_installed_gateway_serves_every_sample(source, environment, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    pip(environment, "install", "--no-deps", "--force-reinstall", source)
    imported = run(environment / "bin/python", "-c", "import regleta; print(regleta.__file__)")
    assert imported.startswith(str(environment))

    with serving(tmp_path, command=[environment / "bin/regleta"]) as gateway:

        def answer(tool, **arguments):
            result = gateway.call(tool, arguments)["result"]
            assert not result.get("isError"), result
            return result["content"][0]["text"]

        states = {name: mount["state"] for name, mount in gateway.mounts().items()}
        assert states == dict.fromkeys(["template", "personnel", "docs", "sql"], "ready")
        assert answer("template_greet", name="Ada") == "Hello, Ada! Welcome to the HRM MCP Server."
        assert "Multimeter" in answer("sql_query", sql="SELECT name FROM products")
        assert "backbone://chapter/02" in answer("docs_search-backbone", query="modelo")
        assert "Amara Okonjo" in answer("personnel_search_employees", query="okonjo")

        console = PROJECT / "gateway/regleta/admin/console"
        for file in filter(Path.is_file, console.rglob("*")):
            assert gateway.get(f"/admin/console/{file.relative_to(console)}").status_code == 200

        # An import is the first thing to need SQLAlchemy, Alembic and the migrations.
        (tmp_path / "staff.csv").write_text("id,name\n7,Fictional Person\n")
        run(environment / "bin/regleta", "personnel", "import", "staff.csv")
        assert "Fictional Person" in answer("personnel_get_employee", id="7")
