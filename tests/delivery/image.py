"""Builds the production image with buildah, and runs it as its own settings say. Run by `make image`."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.conformance.listening import free_port
from tests.support import unruly
from tests.support.processes import PLAIN_HTTP, PROJECT, Served, eventually
from tests.support.requirements import program

USER = "10001"
ADMIN_KEY = secrets.token_urlsafe()
CONFIG = """
[mounts.handbook]
plugin = "docs"
settings = { path = "handbook", formats = ["pdf"] }

[mounts.sheets]
plugin = "sql"
settings = { url = "sales.csv" }

[mounts.odd]
command = "python"
args = ["unruly.py"]

[agents.analyst]
allow = ["*"]
discovery = "code"
redact = ["secrets", "emails"]
"""
IMPORT_DISTRIBUTIONS = """
import importlib, importlib.metadata, sys
modules = importlib.metadata.packages_distributions()
for wanted in sys.argv[1:]:
    name = importlib.metadata.distribution(wanted).name
    own = [it for it, names in modules.items() if name in names and it.isidentifier()]
    # DuckDB also brings a driver that Regleta does not use, and a metapackage has no module of its own.
    for module in set(own) - {"adbc_driver_duckdb"} or [name.replace("-", "_")]:
        importlib.import_module(module)
print(*sys.version_info[:2], sep=".")
"""


def buildah(*arguments):
    return subprocess.check_output([program("buildah"), *arguments], text=True).strip()


class Container:
    """A new one of the image, on the host's network."""

    def __init__(self, image):
        self.name = buildah("from", "--pull-never", image)
        self.config = json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]
        # Or buildah's own volume may be mounted over the one that a test gives.
        buildah("config", "--volume", "/data-", self.name)
        self.port = free_port()
        self.volumes = []

    def _command(self, words, key):
        flags = ["--network=host", f"--env=PORT={self.port}", f"--env=REGLETA_ADMIN_KEY={key}"]
        return ["buildah", "run", *flags, *(f"--volume={it}" for it in self.volumes), self.name, "--", *words]

    def run(self, *words, key=ADMIN_KEY):
        command = self._command(words, key)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)

    def is_healthy(self):
        return self.run(*self.config["Healthcheck"]["Test"][1:]).returncode == 0

    @contextmanager
    def serving(self):
        """Runs the image's command until the health check passes."""
        log, command = Path(f"{self.name}.log"), self._command(self.config["Cmd"], ADMIN_KEY)
        with (
            log.open("w") as output,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process,
            httpx2.Client(**PLAIN_HTTP) as http,
        ):
            gateway = Served(process, log, http, f"http://127.0.0.1:{self.port}")
            try:
                eventually(lambda: process.poll() is not None or self.is_healthy(), 120)
                assert process.poll() is None, gateway.output
                yield gateway
            finally:
                if process.poll() is None:
                    os.kill(gateway_under(process.pid), signal.SIGTERM)


def gateway_under(pid):
    """Its process id, as buildah does not pass on every signal."""
    if Path(f"/proc/{pid}/comm").read_text() == "regleta\n":
        return pid
    children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
    return next(filter(None, map(gateway_under, map(int, children.split()))), None)


@pytest.fixture(scope="module")
def image():
    base = os.environ.get("REGLETA_TEST_BASE")
    source = ["--pull-never", "--from", base] if base else ["--pull=false"]  # Pulls only what is absent.
    name = f"regleta-test-{secrets.token_hex(4)}"
    # The OCI format has no place for a health check.
    built = subprocess.run([program("buildah"), "build", "--format=docker", *source, "--tag", name, PROJECT])
    assert built.returncode == 0, "If the base image cannot be pulled, see tests/delivery/stand-in-base.sh."
    print(buildah("images", name))
    yield name
    buildah("rmi", name)


@pytest.fixture(scope="module")
def containers(image):
    """Shared, as some storage drivers copy the whole image for each."""
    made = [Container(image), Container(image)]
    yield made
    buildah("rm", *(it.name for it in made))


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site/handbook").mkdir(parents=True)
    shutil.copy(PROJECT / "tests/plugins/docs/pdfs/travel.pdf", folder)
    shutil.copy(unruly.__file__, folder.parent)
    folder.with_name("sales.csv").write_text("seller,amount\nana@example.com,5\n")
    folder.with_name("regleta.toml").write_text(CONFIG)
    return f"{folder.parent}:/etc/regleta:ro"


def test_with_no_config_it_needs_a_key_and_serves_as_its_own_user(containers):
    bare = containers[0]
    bare.volumes = []
    keyless = bare.run(*bare.config["Cmd"], key="")
    assert keyless.returncode == 1
    assert "REGLETA_ADMIN_KEY" in keyless.stderr
    assert not bare.is_healthy()
    assert list(bare.config["Volumes"]) == ["/data"]
    assert bare.run("stat", "--format=%u %a", "/data").stdout == f"{USER} 700\n"
    assert "Permission denied" in bare.run("touch", "/opt/regleta/bin/regleta").stderr

    with bare.serving() as gateway:
        status = Path(f"/proc/{gateway_under(gateway.process.pid)}/status").read_text()
        assert re.findall(r"^[UG]id:\s+(\d+)", status, re.MULTILINE) == [USER, USER]
        assert gateway.post("tools/list").status_code == 401
        assert gateway.call("template_sumar", {"a": 5, "b": 3}, ADMIN_KEY)["result"]["structuredContent"] == {
            "result": 8
        }
        assert "<html" in gateway.get("/admin/").text


def test_every_extra_imports_on_the_images_python(containers):
    extras = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    names = [re.match(r"[\w-]+", line)[0] for lines in extras.values() for line in lines]
    imported = containers[0].run("python", "-c", IMPORT_DISTRIBUTIONS, *names)
    assert imported.returncode == 0, imported.stderr
    assert f"FROM python:{imported.stdout.strip()}-slim" in (PROJECT / "Dockerfile").read_text()


def test_a_mounted_config_is_served_and_data_outlasts_the_container(containers, site, tmp_path):
    (data := tmp_path / "data").mkdir()
    first, second = containers
    first.volumes = second.volumes = [site, f"{data}:/data"]
    buildah("run", "--user=0", f"--volume={data}:/data", first.name, "--", "chown", USER, "/data")

    with first.serving() as gateway, ThreadPoolExecutor() as pool:
        eventually(lambda: {it["state"] for it in gateway.mounts(ADMIN_KEY).values()} == {"ready"}, 120)
        key = re.search(r"rgl_\S+", first.run("regleta", "keys", "create", "analyst").stdout)[0]
        assert "travel.pdf" in str(gateway.call("handbook_search-handbook", {"query": "travel"}, key))
        code = 'await call("sheets_query", {"sql": "SELECT * FROM sales"})'
        answer = gateway.call("regleta_run_code", {"code": code}, key)["result"]
        assert re.search(r"\[redacted: email\w*\]\W+5", str(answer)), answer

        held = pool.submit(gateway.call, "odd_hold", {"started": "/data/started", "until": "/data/go"}, key)
        eventually((data / "started").exists)
        os.kill(gateway_under(gateway.process.pid), signal.SIGTERM)
        eventually(lambda: not first.is_healthy())
        (data / "go").touch()
        assert "peak" in str(held.result()["result"])
        assert gateway.process.wait(15) == 0

    with second.serving() as gateway:
        assert gateway.post("tools/list", key=key).status_code == 200
        assert "odd_hold" in str(gateway.items("audit", ADMIN_KEY))
