"""A server as a process of its own, on a free loopback port."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from benchmarks.bench import Bench, BenchError
from benchmarks.tool_calls import ToolCall, authorization

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 60

# The rest of the developer's environment, with its REGLETA_ and PYTHON variables, stays out.
_INHERITED = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Program:
    name: str
    # The port is added as the last argument.
    command: tuple[str | Path, ...]
    # Where it runs. The folder is also on its import path.
    folder: Path
    admin_key: str | None = None

    @property
    def log(self) -> Path:
        return self.folder / "server.log"


@dataclass
class Server:
    name: str
    port: int
    process: psutil.Process
    admin_key: str | None = None
    seconds_to_answer: float = 0
    calls_sent: int = 0
    calls_answered: int = 0

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/mcp"

    def check(self, call: ToolCall) -> str:
        answer = self.post(call.body, call.headers)
        self.calls_sent += 1
        if call.expected not in answer:
            raise BenchError(f"{self.name} answered {call.tool} wrongly: {answer[:500]}")
        self.calls_answered += 1
        return answer

    def structured(self, call: ToolCall) -> Any:
        return json.loads(self.check(call))["result"]["structuredContent"]

    def seconds_for(self, call: ToolCall) -> float:
        """From opening a connection to having checked the answer."""
        started = time.perf_counter()
        self.check(call)
        return time.perf_counter() - started

    def tools(self) -> Any:
        """The first page of tools/list, for a caller with no key."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        return json.loads(self.post(body, headers))["result"]["tools"]

    def post(self, body: str, headers: dict[str, str]) -> str:
        return self._request("POST", "/mcp", body, headers)

    def get(self, path: str) -> Any:
        return json.loads(self._request("GET", path, None, authorization(self.admin_key)))

    def command(self, path: str) -> None:
        """A change through the admin API."""
        self._request("POST", path, None, authorization(self.admin_key))

    def _request(self, method: str, path: str, body: str | None, headers: dict[str, str]) -> str:
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=START_TIMEOUT)) as connection:
            connection.request(method, path, body, headers)
            return connection.getresponse().read().decode()


@contextmanager
def serving(
    bench: Bench, program: Program, first_call: ToolCall, *, patient: bool = False, port: int | None = None
) -> Iterator[Server]:
    """Starts `program`, and gives it once it has answered `first_call` rightly.

    A wrong answer ends the run, unless `patient`: the gateway answers before a slow mount has its tools.
    """
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "PYTHONPATH": str(program.folder),
        # After one start, every program has all its bytecode, however it was installed.
        "PYTHONPYCACHEPREFIX": str(bench.scratch / "bytecode"),
    }
    port = port or free_port()
    with program.log.open("ab") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*program.command, str(port)], cwd=program.folder, env=environment, stdout=output, stderr=output
        )
    try:
        server = Server(program.name, port, psutil.Process(process.pid), program.admin_key)
        while not _answers(server, first_call, patient=patient):
            if process.poll() is not None or time.perf_counter() - started > START_TIMEOUT:
                raise BenchError(f"{program.name} did not start:\n{program.log.read_text()[-2000:]}")
            time.sleep(0.005)
        server.seconds_to_answer = time.perf_counter() - started
        yield server
    finally:
        process.terminate()
        try:
            process.wait(15)
        finally:
            process.kill()


def _answers(server: Server, call: ToolCall, *, patient: bool) -> bool:
    try:
        server.check(call)
    except (ConnectionError, TimeoutError):
        return False
    except BenchError:
        if patient:
            return False
        raise
    return True


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
