"""One throwaway MariaDB server, with its own data folder and port."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql
from pymysql.constants import CLIENT

from tests.support.mounting import free_port
from tests.support.requirements import program, require


class Server:
    def __init__(self, folder):
        self.folder = folder
        self._program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
        require(self._program, "mariadbd is not installed")
        self.port = free_port()
        certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
        certificate += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        subprocess.run(
            [program("openssl"), *certificate.split()], cwd=folder, check=True, capture_output=True
        )
        self._options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        self._options += ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync", f"--tmpdir={folder}"]
        if os.geteuid() == 0:
            self._options.append("--user=nobody")
            for path in (folder, *folder.iterdir()):
                shutil.chown(path, "nobody")
        install = [program("mariadb-install-db"), *self._options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)

    def start(self):
        folder = self.folder
        places = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={folder}/socket"]
        tls = [f"--ssl-cert={folder}/cert.pem", f"--ssl-key={folder}/key.pem"]
        self._process = subprocess.Popen(
            [self._program, *self._options, *places, *tls, f"--log-error={folder}/log"]
        )
        for _ in range(600):
            # Its socket exists a moment before it listens there.
            with suppress(pymysql.OperationalError):
                self.run("SELECT 1")
                return
            if self._process.poll() is not None:
                break
            time.sleep(0.05)
        raise AssertionError((folder / "log").read_text())

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def url(self, database="shop", user="root"):
        return f"mysql://{user}@127.0.0.1:{self.port}/{database}"

    def run(self, script):
        """Runs statements as the administrator, and gives the last one's rows."""
        options = {"autocommit": True, "client_flag": CLIENT.MULTI_STATEMENTS, "ssl_disabled": True}
        with pymysql.connect(unix_socket=f"{self.folder}/socket", user="root", **options) as connection:
            cursor = connection.cursor()
            cursor.execute(script.strip())
            while cursor.nextset():
                pass
            return list(cursor.fetchall())


@contextmanager
def throwaway_mariadb():
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="regleta-mariadb-") as folder:
        server = Server(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
