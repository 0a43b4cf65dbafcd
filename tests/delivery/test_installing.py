"""Regleta as a user gets it: installed by pip, far from the checkout. These tests need a package index."""

import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.installing import DISTRIBUTIONS
from tests.support.processes import PROJECT, serving
from tests.support.requirements import program, require

SAMPLES = ["template", "personnel", "docs", "sql"]
SENSITIVE_TO_LIBRARIES = [
    *("testing", "mounts/test_threads.py", "transports/test_exchanges.py"),
    *("pipeline/test_required.py", "features/rates/test_limits.py", "test_sdk.py"),
]


def run(*command, **variables):
    finished = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def pip(environment, *arguments, **variables):
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments, **variables)


@pytest.fixture(autouse=True)
def far_from_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="module")
def dist(builder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    for root in DISTRIBUTIONS:
        # Given no format, `build` makes the sdist and then the wheel from it.
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, root, **builder)
    return folder


@pytest.fixture(scope="module")
def environment(dist, tmp_path_factory):
    """Holds only what the wheel's own metadata asks for, until the last test adds to it."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip(folder, "install", "--no-compile", *dist.glob("regleta-*.whl"))
    return folder


@pytest.fixture(params=["regleta-*.tar.gz", "git", "regleta-*.whl"], ids=["sdist", "git", "wheel"])
def source(request, dist):
    if request.param != "git":
        return next(dist.glob(request.param))
    program("git")
    require((PROJECT / ".git").exists(), "the project is not a git checkout")
    return f"git+{PROJECT.as_uri()}"


def test_an_installed_gateway_serves_every_sample(source, environment, builder, tmp_path):
    reinstall = ["install", "--no-deps", "--force-reinstall", "--no-compile", "--no-build-isolation"]
    pip(environment, *reinstall, source, **builder)
    imported = run(environment / "bin/python", "-c", "import regleta; print(regleta.__file__)")
    assert imported.startswith(str(environment))

    with serving(tmp_path, command=[environment / "bin/regleta"]) as gateway:

        def answer(tool, **arguments):
            result = gateway.call(tool, arguments)["result"]
            assert not result.get("isError"), result
            return result["content"][0]["text"]

        states = {name: mount["state"] for name, mount in gateway.mounts().items()}
        assert states == dict.fromkeys(SAMPLES, "ready")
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

    run(environment / "bin/regleta", "new-plugin", "notes")
    assert f"pip install {source}" in (tmp_path / "regleta-notes/README.md").read_text("utf-8")


def test_the_pipeline_and_the_plugin_kit_pass_their_tests_on_the_newest_libraries(environment, tmp_path):
    """The locks hold older releases than those that pip has chosen here, as it does for users."""
    pip(environment, "install", "--no-compile", "pytest", "hypothesis", "psutil")
    tests = [PROJECT / "tests/gateway" / path for path in SENSITIVE_TO_LIBRARIES]
    run(environment / "bin/pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/runs", *tests)


def test_plugins_come_and_go_with_pip(environment, dist, tmp_path):
    regleta = environment / "bin/regleta"

    def installed():
        return {plugin["name"] for plugin in json.loads(run(regleta, "plugins", "--json"))}

    with zipfile.ZipFile(next(dist.glob("regleta-*.whl"))) as wheel:
        assert [name for name in wheel.namelist() if "regleta_openapi" in name] == []
    assert installed() == {*SAMPLES}

    run(regleta, "new-plugin", "team-notes")
    openapi = next(dist.glob("regleta_openapi-*.whl"))
    pip(environment, "install", "--no-compile", "./regleta-team-notes", openapi, "pytest")
    run(environment / "bin/pytest", "regleta-team-notes")

    # The generated plugin has no config. The other needs a document, and only its listing is asked for.
    operation = {"operationId": "listPets", "responses": {"200": {"description": "The pets"}}}
    document = {"openapi": "3.1.0", "info": {"title": "Pets", "version": "1"}}
    (tmp_path / "pets.json").write_text(json.dumps(document | {"paths": {"/pets": {"get": operation}}}))
    (tmp_path / "regleta.toml").write_text(
        '[mounts.pets]\nplugin = "openapi"\nsettings = { spec = "pets.json", base_url = "http://127.0.0.1" }'
    )
    with serving(tmp_path, command=[regleta]) as gateway:
        added = gateway.call("team-notes_add_note", {"text": "Ship on Friday"})["result"]
        assert added["content"][0]["text"] == "Noted."
        read = gateway.post("resources/read", {"uri": "notes://team-notes/all"}).json()["result"]
        assert read["contents"][0]["text"] == "- anonymous: Ship on Friday\n"
        assert "pets_listPets" in [
            tool["name"] for tool in gateway.post("tools/list").json()["result"]["tools"]
        ]

    pip(environment, "uninstall", "--yes", "regleta-team-notes")
    with serving(tmp_path, command=[regleta]) as gateway:
        assert set(gateway.mounts()) == {*SAMPLES, "pets"}
        assert "team-notes" not in gateway.post("tools/list").text
