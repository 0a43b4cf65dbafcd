"""A throwaway Redis server, on a free loopback port."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest
import redis

from tests.support.mounting import free_port
from tests.support.outages import Interruptible
from tests.support.requirements import require


class Server(Interruptible):
    def __init__(self, folder, options):
        self._folder, self._options = folder, options
        self.port = free_port()

    def start(self):
        """Starts empty each time, on the same port."""
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(
            [*command, *self._options], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        for _ in range(1000):
            try:
                return socket.create_connection(("127.0.0.1", self.port)).close()
            except OSError:
                time.sleep(0.01)
        pytest.fail("Redis did not start")

    def stop(self):
        self._process.kill()
        self._process.wait(30)

    def url(self, database=0):
        return f"redis://127.0.0.1:{self.port}/{database}"

    def run(self, *command, database=0):
        with redis.Redis.from_url(self.url(database), decode_responses=True) as client:
            return client.execute_command(*command)


@contextmanager
def throwaway_redis(*options):
    require(shutil.which("redis-server"), "redis-server is not installed")
    with tempfile.TemporaryDirectory(prefix="redis") as folder:
        server = Server(folder, options)
        server.start()
        try:
            yield server
        finally:
            server.stop()
