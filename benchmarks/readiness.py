"""Whether a running gateway has all its mounts."""

import time
from typing import Any

from benchmarks.bench import BenchError
from benchmarks.servers import START_TIMEOUT, Server


def wait_for_mounts(gateway: Server) -> None:
    """The gateway serves without waiting for a slow mount."""
    deadline = time.monotonic() + START_TIMEOUT
    while time.monotonic() < deadline and any(mount["state"] == "starting" for mount in _mounts(gateway)):
        time.sleep(0.05)
    check_mounts(gateway)


def check_mounts(gateway: Server) -> None:
    """A gateway that lost a mount would look quicker and smaller than it is."""
    for mount in _mounts(gateway):
        if mount["state"] != "ready":
            raise BenchError(f"{gateway.name}: {mount['name']} is {mount['state']}. {mount['error'] or ''}")


def _mounts(gateway: Server) -> Any:
    return gateway.get("/admin/api/mounts?limit=1000")["items"]
