"""Config tables for the test servers, and what it takes to run one on a port."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil

from tests.support.processes import PROJECT, eventually

PROBE = PROJECT / "tests/support/probe.py"
UNRULY = PROJECT / "tests/support/unruly.py"


def stdio_mount(name, *arguments, more=""):
    listed = json.dumps(list(map(str, arguments)))
    return f"\n[mounts.{name}]\ncommand = {json.dumps(sys.executable)}\nargs = {listed}\n{more}\n"


def unruly(name, *quirks, more=""):
    return stdio_mount(name, "-S", UNRULY, *quirks, more=more)


def http_mount(name, url, more=""):
    return f'\n[mounts.{name}]\nurl = "{url}"\n{more}\n'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def probe_on_port(transport, port, cwd=None, script=PROBE):
    def listening():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, script, transport, str(port)], cwd=cwd, **quiet) as process:
        try:
            eventually(listening, 60)
            yield process
        finally:
            process.kill()


def when_ready(served, *names, key=None):
    """Waits for these mounts, or for all."""

    def ready():
        mounts = served.mounts(key)
        return all(mounts[name]["state"] == "ready" for name in names or mounts)

    eventually(ready, 60)
    return served


def value_of(answer):
    """What a tool of the unruly server returned."""
    result = answer["result"] if isinstance(answer, dict) else answer.model_dump(by_alias=True)
    assert not result.get("isError"), result
    return result["structuredContent"]["v"]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
