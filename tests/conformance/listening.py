"""Another program's HTTP server, for as long as a test needs it."""

import os
import socket
import subprocess
from contextlib import contextmanager

from tests.support.processes import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(command, port, env=None, cwd=None):
    """Runs `command`, and waits until it accepts connections on `port`. It ends as in a crash."""
    with subprocess.Popen(
        command, env=os.environ | (env or {}), cwd=cwd, stdin=subprocess.DEVNULL
    ) as process:

        def accepts():
            assert process.poll() is None, f"{command} ended with {process.returncode}"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(accepts)
            yield
        finally:
            process.kill()
