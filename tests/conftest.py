"""Fixtures that reach the gateway as its users do: in memory, over a socket, and on the command line."""

import gc
import importlib
import os
import signal
import sys
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from mcp import Client

from regleta.app import gc_tuning as garbage
from regleta.app.gateway import in_process
from regleta.settings import load_settings
from tests.support import processes
from tests.support.installing import install_build_backends, install_plugin
from tests.support.requirements import require

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("search", max_examples=2000, derandomize=False, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # Hypothesis also draws the constants of whatever source a worker has imported, which defeats the seed.
    providers.HypothesisProvider._local_constants = providers._local_constants
    # A shell's background job ignores Ctrl-C, and so would every process that a test sends it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    garbage.collect_rarely()


def pytest_collection_modifyitems(items):
    """The slowest file goes first, so that no worker is left alone with it at the end."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


def pytest_collection_finish():
    """Each worker holds every test and library by now, and need not search them for garbage."""
    gc.freeze()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def data():
    """The folder of public test data."""
    folder = os.environ.get("REGLETA_TEST_DATA", "")
    require(folder and Path(folder).is_dir(), "REGLETA_TEST_DATA does not name the test data folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    """Variables that lend the build backend, which an isolated build would take seconds to install anew."""
    folder = tmp_path_factory.mktemp("builder")
    install_build_backends(folder)
    return {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture(autouse=True)
def isolated(data_home, monkeypatch, tmp_path):
    """Every test runs in an empty folder, with none of the developer's own settings."""
    for name in list(os.environ):
        setting = name.startswith("REGLETA_") and not name.startswith("REGLETA_TEST_")
        if setting or name.startswith("OTEL_") or name in ("PORT", "LOG_LEVEL", "BACKEND_URL"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(data_home))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data_home(tmp_path_factory):
    return tmp_path_factory.mktemp("data-home")


@pytest.fixture
def configure(tmp_path):
    """`configure(text)` writes regleta.toml in the test's folder."""

    def write(text):
        (tmp_path / "regleta.toml").write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def install(monkeypatch, tmp_path_factory):
    """`install(name, source)` installs a plugin, for this process and for those that the test starts."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(processes.PROJECT)]))
    modules = []

    def installed(name, source, **details):
        modules.append(install_plugin(site, name, source, **details))
        importlib.invalidate_caches()

    yield installed
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def connect(configure):
    """`async with connect(config, agent=...) as client`: the SDK's client on a gateway in this process."""

    @asynccontextmanager
    async def connected(config, agent="anonymous", **client_options):
        configure(config)
        async with in_process(load_settings(), agent) as server, Client(server, **client_options) as client:
            yield client

    return connected


@pytest.fixture
def regleta(tmp_path):
    """`regleta(*arguments)` runs the command in the test's folder and gives the finished process."""
    return partial(processes.run_regleta, cwd=tmp_path)


@pytest.fixture
def serve(configure, tmp_path):
    """`serve(config, *flags)` starts `regleta serve` on a free port and gives a `Served`."""
    with ExitStack() as running:

        def start(config, *flags, **options):
            if config is not None:
                configure(config)
            return running.enter_context(processes.serving(tmp_path, *flags, **options))

        yield start
