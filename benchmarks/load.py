"""A bounded spell of load from wrk, with every answer checked."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bench import Bench, BenchError, Case
from benchmarks.servers import Server
from benchmarks.tool_calls import ToolCall
from benchmarks.usage import cpu_seconds

CONNECTIONS = 16

_SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Load:
    cpu_microseconds_per_call: float
    calls_per_second: float


def loads_in_turns(bench: Bench, cases: Mapping[Case, tuple[Server, ToolCall]]) -> dict[Case, list[Load]]:
    for server, call in cases.values():
        apply_load(server, call, seconds=1)  # The first calls pay for lazy imports and caches.
    return bench.interleave(cases, lambda case: apply_load(*cases[case], bench.seconds))


def apply_load(server: Server, call: ToolCall, seconds: int, connections: int = CONNECTIONS) -> Load:
    if not shutil.which("wrk"):
        raise BenchError("wrk is not on PATH. Install it, as with: apt install wrk")
    headers = [f"--header={name}: {value}" for name, value in call.headers.items()]
    options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}s", f"--script={_SCRIPT}"]

    cpu_before = cpu_seconds(server.process)
    wrk = subprocess.run(
        ["wrk", *options, *headers, server.url, "--", call.body, call.expected],
        capture_output=True,
        text=True,
        timeout=seconds + 30,
    )
    cpu = cpu_seconds(server.process) - cpu_before
    if wrk.returncode:
        raise BenchError(f"wrk failed on {server.name}: {wrk.stderr}")

    counts = json.loads(wrk.stdout.splitlines()[-1])
    if counts["wrong"] or counts["lost"] or not counts["calls"]:
        raise BenchError(
            f"{server.name} gave {counts['calls']} answers to {call.tool}; "
            f"{counts['wrong']} were wrong, and {counts['lost']} calls failed or timed out."
        )
    return Load(cpu * 1e6 / counts["calls"], counts["calls"] * 1e6 / counts["microseconds"])
