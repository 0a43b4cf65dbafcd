"""Regleta as a real process."""

import os
import re
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from tests.support.forked import Forked, can_fork

REGLETA = (sys.executable, "-m", "regleta")
MARKING_ITS_EXIT = (
    *(sys.executable, "-c"),
    "import atexit, pathlib; atexit.register(pathlib.Path('exited').touch); import regleta.__main__",
)
"""The command, for `exits_within`."""
PROJECT = Path(__file__).parents[2]
PLAIN_HTTP = {"timeout": 60, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
"""Options of a client that needs no TLS. It trusts nobody, as reading the system's certificates is slow."""


def run_regleta(*arguments, cwd, env=None, input=None, timeout=120, one_output=False):
    """With `one_output`, stderr goes to stdout, as on a terminal."""
    with tempfile.TemporaryDirectory() as folder:
        names = ("in", "out", "out" if one_output else "err")
        stdin, *outputs = streams = [Path(folder, name) for name in names]
        stdin.write_text(input or "", encoding="utf-8")
        with _start(None, list(map(str, arguments)), cwd, env or {}, streams) as process:
            try:
                code = process.wait(timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(
            arguments, code, *(it.read_text(encoding="utf-8") for it in outputs)
        )


def _start(command, arguments, cwd, changes, streams):
    """A `command` that is given always starts cold."""
    env = os.environ | changes
    if command is None and "--stdio" not in arguments and can_fork(changes):
        return Forked(arguments, cwd, env, streams)
    with streams[0].open("rb") as stdin, streams[1].open("ab") as out, streams[2].open("ab") as err:
        words = [*(command or REGLETA), *arguments]
        return subprocess.Popen(words, cwd=cwd, env=env, stdin=stdin, stdout=out, stderr=err)


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def exits_within(process, seconds):
    """The exit code. Python's own teardown is not timed: a busy machine stretches it to many seconds."""
    eventually(Path("exited").exists, seconds)
    return process.wait(60)


@dataclass
class Served:
    process: subprocess.Popen | Forked
    log: Path
    http: httpx2.Client
    base: str = ""

    @property
    def url(self):
        return f"{self.base}/mcp"

    @property
    def output(self):
        return self.log.read_text(encoding="utf-8")

    def get(self, path, key=None, headers=None):
        return self.http.get(self.base + path, headers=_bearer(key) | (headers or {}))

    def post(self, method, params=None, key=None, headers=None):
        """One JSON-RPC request, with no handshake and no version header."""
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        return self.http.post(self.url, json=message, headers=_bearer(key) | (headers or {}))

    def call(self, tool, arguments=None, key=None):
        return self.post("tools/call", {"name": tool, "arguments": arguments or {}}, key).json()

    def change(self, path, key, body=None, method="POST"):
        return self.http.request(method, f"{self.base}/admin/api/{path}", json=body, headers=_bearer(key))

    def items(self, path, key=None):
        answer = self.get(f"/admin/api/{path}", key)
        assert answer.status_code == 200, answer.text
        return answer.json()["items"]

    def mounts(self, key=None):
        return {mount["name"]: mount for mount in self.items("mounts", key)}


def _bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


@contextmanager
def serving(folder, *flags, env=None, command=None):
    with (
        tempfile.NamedTemporaryFile(suffix=".log") as log,
        httpx2.Client(**PLAIN_HTTP) as http,
        _start(
            command,
            ["serve", "--port", "0", *flags],
            folder,
            env or {},
            [Path(os.devnull), *[Path(log.name)] * 2],
        ) as process,
    ):
        served = Served(process, Path(log.name), http)

        def announced_port():
            assert process.poll() is None, served.output
            return re.search(r"http://[^/\s]+:(\d+)/mcp", served.output)

        try:
            served.base = f"http://127.0.0.1:{eventually(announced_port, 60)[1]}"
            yield served
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()
