"""A throwaway PostgreSQL server, on a socket in a folder of its own."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.outages import Interruptible
from tests.support.requirements import require


def find_programs():
    folders = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    if shutil.which("pg_config"):
        folders.append(Path(subprocess.getoutput("pg_config --bindir")))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((folder for folder in folders if (folder / "initdb").exists()), None)


class Server(Interruptible):
    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._options = {"cwd": folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self._options:
            shutil.chown(folder, "nobody")
        initdb = [programs / "initdb", "-D", "data", "-U", "owner", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, **self._options)
        (folder / "data/pg_hba.conf").write_text("local all owner trust\nlocal all all scram-sha-256\n")

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-k", self.folder, "-h", "", "-F"]
        command += ["-p", "5432", "-c", "timezone=UTC", "-c", "autovacuum=off"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._options)
        for _ in range(600):
            try:
                return self.run(self.url("postgres"), "SELECT 1")
            except psycopg.OperationalError:
                time.sleep(0.05)
        pytest.fail("PostgreSQL did not start")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(30)

    def url(self, name, login="owner"):
        return f"postgresql://{login}@/{name}?host={self.folder}&port=5432"

    def run(self, url, script):
        with psycopg.connect(url, autocommit=True, client_encoding="UTF8") as connection:
            cursor = connection.execute(script)
            return cursor.fetchall() if cursor.description else None

    def create(self, script="", name=None, encoding="UTF8"):
        """Builds a database and gives its URL."""
        name = name or f"test_{next(self._numbers)}"
        creation = f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' STRATEGY file_copy"
        self.run(self.url("postgres"), creation)
        self.run(self.url(name), script)
        return self.url(name)

    def dump(self, url):
        lines = subprocess.check_output([self.programs / "pg_dump", url], text=True).splitlines()
        # These lines hold a random key.
        return [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]


@contextmanager
def throwaway_postgres():
    programs = find_programs()
    require(programs, "PostgreSQL's server programs are not installed")
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        server = Server(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
