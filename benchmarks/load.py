"""A bounded spell of load from wrk, with every answer checked."""

import json
import shutil
import subprocess
import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, BenchError, Case
from benchmarks.servers import LOOPBACK, Server
from benchmarks.tool_calls import ToolCall
from benchmarks.usage import cpu_seconds

CONNECTIONS = 16

_SCRIPT = Path(__file__).with_suffix(".lua")
_WARM_UP_CALLS = 20


@dataclass(frozen=True)
class Load:
    cpu_microseconds_per_call: float
    calls_per_second: float
    p50_microseconds: float
    p99_microseconds: float


def loads_in_turns(
    bench: Bench, cases: Mapping[Case, tuple[Server, Sequence[ToolCall]]], slow: Container[Case] = ()
) -> dict[Case, list[Load]]:
    """The `slow` cases get longer turns, as a second holds too few of their calls."""
    longer = replace(bench, seconds=max(bench.seconds, 3))
    for server, calls in cases.values():
        _warm_up(bench, server, calls)
    return bench.interleave(cases, lambda case: apply_load(longer if case in slow else bench, *cases[case]))


def _warm_up(bench: Bench, server: Server, calls: Sequence[ToolCall]) -> None:
    """The first calls pay for lazy imports, and each different call for its place in the caches."""
    enough = server.calls_sent + _WARM_UP_CALLS + len(calls)
    for _ in range(_WARM_UP_CALLS + 1):
        server.check(calls[0])
    while server.calls_sent < enough:
        apply_load(replace(bench, seconds=1), server, calls)


def apply_load(
    bench: Bench, server: Server, calls: Sequence[ToolCall], connections: int = CONNECTIONS
) -> Load:
    # Each turn goes on where the last one stopped, so that short turns also reach every call.
    start = server.calls_sent % len(calls)
    requests = bench.scratch / "requests"
    numbered = enumerate([*calls[start:], *calls[:start]], 1)
    requests.write_bytes(b"".join(_request(server, replace(call, id=number)) for number, call in numbered))

    cpu_before = cpu_seconds(server.process)
    counts = _wrk(server, requests, bench.seconds, connections)
    cpu = _cpu_seconds_at_rest(server) - cpu_before

    sent, answered = counts["sent"], counts["answered"]
    if counts["wrong"] or counts["lost"] or not answered:
        raise BenchError(
            f"{server.name} gave {answered} answers to {sent} calls; "
            f"{counts['wrong']} were wrong, and {counts['lost']} calls failed or timed out."
        )
    server.calls_sent += sent
    server.calls_answered += answered
    # wrk hangs up on the last calls. A slow server has worked on them too, so they count in its favour.
    return Load(cpu * 1e6 / sent, answered * 1e6 / counts["microseconds"], counts["p50"], counts["p99"])


def _request(server: Server, call: ToolCall) -> bytes:
    body = call.body
    headers = {"Host": f"{LOOPBACK}:{server.port}", "Content-Length": len(body), **call.headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}\0{call.expected}\0".encode()


def _wrk(server: Server, requests: Path, seconds: int, connections: int) -> Any:
    if not shutil.which("wrk"):
        raise BenchError("wrk is not on PATH. Install it, as with: apt install wrk")
    options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=10s"]
    command = ["wrk", *options, f"--script={_SCRIPT}", server.url, "--", str(requests)]
    wrk = subprocess.run(command, capture_output=True, text=True, timeout=seconds + 30)
    if wrk.returncode:
        raise BenchError(f"wrk failed on {server.name}: {wrk.stderr}")
    return json.loads(wrk.stdout.splitlines()[-1])


def _cpu_seconds_at_rest(server: Server) -> float:
    """What a server still has to do belongs to its own turn, and must not disturb the next."""
    used = cpu_seconds(server.process)
    for _ in range(100):
        time.sleep(0.04)
        earlier, used = used, cpu_seconds(server.process)
        if used == earlier:
            break
    return used
