"""Large messages, stalled clients, frozen workers and spent memory, at full size and with the real limits.

Each case has a gateway of its own. The cases that mostly wait run side by side.
"""

import json
import math
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from http.client import HTTPException
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks import programs, readiness
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Report, Target
from benchmarks.servers import LOOPBACK, Server, serving
from benchmarks.tool_calls import Era, ToolCall, request_body, request_headers
from benchmarks.usage import megabytes
from tests.support import heavy
from tests.support.installing import install_plugin

MOST_MEGABYTES = 150
MOST_SECONDS = 75
MOST_SECONDS_TO_STOP = 10

_GIVE_UP = 90
_PLAIN = ToolCall("plugin_answer", {}, heavy.MARK)
_PLUGIN = 'plugins = []\nmounts.plugin = { plugin = "heavy", timeout = 600 }\n'
_STDIO = (
    f"mounts.stdio = {{ command = {json.dumps(sys.executable)}, "
    f"args = [{json.dumps(heavy.__file__)}], timeout = 600 }}\n"
)


def strain(bench: Bench) -> Report:
    large = {"text": "x" * 15_000_000}
    slow = ToolCall("plugin_answer", {"size": 10_000_000, "seconds": 0.1}, heavy.MARK)
    targets = [
        _repeated(bench, "79 denied calls of 15 MB", ToolCall("plugin_absent", large, "Unknown tool"), 79),
        _repeated(bench, "40 failed calls of 15 MB", ToolCall("plugin_crash_in_thread", large, "Error"), 40),
        _repeated(bench, "40 slow results of 10 MB", slow, 40),
        _repeated(bench, "The same from a stdio server", replace(slow, tool="stdio_answer"), 40),
    ]
    with ThreadPoolExecutor() as pool:
        cases = [pool.submit(case, bench) for case in (_stalled_clients, _frozen_workers, _out_of_memory)]
    targets += [target for case in cases for target in case.result()]
    rows = [("Memory", "The peak above idle, in MB"), ("Seconds", f"inf if not over within {_GIVE_UP}")]
    return Report("Strain", ("Figure", "Meaning"), rows, targets)


@contextmanager
def _gateway(bench: Bench, config: str) -> Iterator[Server]:
    program = programs.regleta(bench, config)
    source = Path(heavy.__file__).read_text("utf-8") + "def regleta_server(): return build_server()"
    install_plugin(program.folder, "heavy", source)
    with serving(bench, program, _PLAIN, patient=True) as gateway:
        readiness.wait_for_mounts(gateway)
        yield gateway


@contextmanager
def _megabytes_above_idle(process: psutil.Process) -> Iterator[list[float]]:
    idle, readings, stop = megabytes(process), [0.0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.02):
            readings.append(megabytes(process) - idle)

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield readings
        finally:
            stop.set()
    watching.result()


def _repeated(bench: Bench, name: str, call: ToolCall, times: int) -> Target:
    config = _PLUGIN + _STDIO if call.tool.startswith("stdio") else _PLUGIN
    with _gateway(bench, config) as gateway, _megabytes_above_idle(gateway.process) as readings:
        for era in islice(cycle(Era), times):
            gateway.check(replace(call, era=era))
    return Target(f"Memory: {name}", max(readings), MOST_MEGABYTES)


def _stalled_clients(bench: Bench) -> list[Target]:
    gigabyte = {"size": 100_000, "times": 10_000}
    requests = {
        "sends nothing": b"",
        "sends half a header": _request("plugin_answer")[:40],
        "sends half a body": _request("plugin_answer")[:-5],
        "does not read its result": _request("plugin_answer", size=10_000_000),
        "does not read a plugin's progress": _request("plugin_talk", **gigabyte),
        "does not read a stdio server's progress": _request("stdio_talk", **gigabyte),
    }
    with (
        _gateway(bench, _PLUGIN + _STDIO) as gateway,
        _megabytes_above_idle(gateway.process) as readings,
        ExitStack() as connections,
    ):
        patient = connections.enter_context(_sent(gateway, _request("plugin_answer", seconds=MOST_SECONDS)))
        dropped = {
            f"a client that {name} is dropped": partial(
                _is_dropped, gateway, connections.enter_context(_sent(gateway, request))
            )
            for name, request in requests.items()
        }
        targets = _seconds_until(dropped)
        with patient.makefile("rb") as answer:
            was_answered = any(heavy.MARK.encode() in line for line in answer)
    return [
        *targets,
        Target("Memory: those clients", max(readings), MOST_MEGABYTES),
        Target("Long calls that were dropped with them", not was_answered, 0),
    ]


def _frozen_workers(bench: Bench) -> list[Target]:
    with _gateway(bench, "workers = 2\n" + _PLUGIN) as gateway:
        if _seconds_until({"": lambda: len(_workers(gateway)) == 2})[0].measured == math.inf:
            raise BenchError("The workers did not start.")
        with _sent(gateway, _request("plugin_freeze", seconds=600)) as call:
            time.sleep(5)
            frozen = _workers(gateway)
            [other] = [worker for worker in frozen if not _holds(worker, call)]
            other.suspend()

            def are_replaced() -> bool:
                return len(_workers(gateway) - frozen) == 2 and bool(gateway.check(_PLAIN))

            return _seconds_until({"a blocked and a stopped worker are replaced": are_replaced})


def _out_of_memory(bench: Bench) -> list[Target]:
    if sys.platform != "linux":  # Only there can one process limit another.
        return []
    with _gateway(bench, _PLUGIN) as gateway:
        gateway.process.rlimit(psutil.RLIMIT_AS, (gateway.process.memory_info().vms,) * 2)
        with suppress(BenchError, OSError, HTTPException):
            gateway.check(replace(_PLAIN, arguments={"text": "x" * 15_000_000}))
        gateway.process.terminate()
        ended = {
            "SIGTERM stops a gateway that is out of memory": lambda: gateway.process.status() == "zombie"
        }
        [target] = _seconds_until(ended)
        gateway.process.kill()
    return [replace(target, at_most=MOST_SECONDS_TO_STOP)]


def _seconds_until(conditions: Mapping[str, Callable[[], bool]]) -> list[Target]:
    began, seconds = time.monotonic(), dict.fromkeys(conditions, math.inf)
    while math.inf in seconds.values() and time.monotonic() - began < _GIVE_UP:
        time.sleep(0.2)
        for name, holds in conditions.items():
            if seconds[name] == math.inf and holds():
                seconds[name] = time.monotonic() - began
    return [Target(f"Seconds until {name}", taken, MOST_SECONDS) for name, taken in seconds.items()]


def _request(tool: str, **arguments: float) -> bytes:
    params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}
    body = request_body("tools/call", params, Era.MODERN)
    headers = request_headers("tools/call", tool, Era.MODERN, None)
    headers |= {"Host": LOOPBACK, "Content-Length": str(len(body))}
    lines = ["POST /mcp HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", body]
    return "\r\n".join(lines).encode()


def _sent(gateway: Server, request: bytes) -> socket.socket:
    connection = socket.create_connection((LOOPBACK, gateway.port), _GIVE_UP)
    connection.sendall(request)
    return connection


def _is_dropped(gateway: Server, connection: socket.socket) -> bool:
    """By the gateway's side, as a client that does not read cannot tell."""
    return not _holds(gateway.process, connection)


def _holds(process: psutil.Process, connection: socket.socket) -> bool:
    return connection.getsockname() in [tuple(each.raddr) for each in process.net_connections("tcp4")]


def _workers(gateway: Server) -> set[psutil.Process]:
    """Those that listen."""
    found = set()
    for child in gateway.process.children():
        with suppress(psutil.Error):
            if any(each.status == psutil.CONN_LISTEN for each in child.net_connections("tcp4")):
                found.add(child)
    return found
