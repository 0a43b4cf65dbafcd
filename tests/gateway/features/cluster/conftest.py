"""Real gateway processes, each with a folder of its own, on throwaway PostgreSQL and Redis servers."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.installing import install_plugin
from tests.support.postgres import throwaway_postgres
from tests.support.processes import PROJECT, Served, eventually, run_regleta, serving
from tests.support.redis_server import throwaway_redis


@dataclass
class Replicas:
    """Unpacks to its two `Served`."""

    served: list[Served]
    folders: list[Path]
    env: dict[str, str]

    def __iter__(self):
        return iter(self.served)

    @property
    def database_url(self):
        return self.env["REGLETA_DATABASE_URL"]

    def regleta(self, *arguments):
        """Runs a command in the first replica's folder."""
        return run_regleta(*arguments, cwd=self.folders[0], env=self.env)

    def wait_until_ready(self):
        eventually(lambda: all(each.get("/ready").status_code == 200 for each in self))


@pytest.fixture(scope="package")
def postgres():
    """A test that stops or freezes it uses `stopped()` or `frozen()`, which bring it back."""
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(scope="package")
def redis_server():
    with throwaway_redis() as server:
        yield server


@pytest.fixture(scope="module")
def start_replicas(postgres, redis_server, tmp_path_factory):
    """`start_replicas(config, plugins={name: source}, redis=True)` starts two together, on a new database.

    They run until the module ends, so call it from a fixture of that scope.
    """
    with ExitStack() as running:

        def start(config, plugins=None, redis=True):
            site = tmp_path_factory.mktemp("site")
            for name, source in (plugins or {}).items():
                install_plugin(site, name, source)
            env = {
                "PYTHONPATH": os.pathsep.join([str(site), str(PROJECT)]),
                "REGLETA_DATABASE_URL": postgres.create(),
                "REGLETA_REDIS_URL": redis_server.url() if redis else "",
            }
            folders = [tmp_path_factory.mktemp("replica") for _ in range(2)]
            for folder in folders:
                (folder / "regleta.toml").write_text(config, encoding="utf-8")
            with ThreadPoolExecutor() as threads:
                served = list(threads.map(lambda it: running.enter_context(serving(it, env=env)), folders))
            replicas = Replicas(served, folders, env)
            replicas.wait_until_ready()
            return replicas

        yield start
