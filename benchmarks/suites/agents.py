"""What a key, a policy, a rate and the audit add to the cost of a call."""

import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from statistics import median

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.load import loads_in_turns
from benchmarks.report import Report, Target, spread
from benchmarks.servers import Program, serving
from benchmarks.tool_calls import Era, greet

_GUARDED = """
[agents.bench]
allow = ["template_*", "sql", "docs"]
deny = ["*_health_check"]
approve = ["sql_*"]
rate = "100000000/hour"
"""


def run(bench: Bench) -> Report:
    bare = programs.regleta(bench, programs.SAMPLES + "audit = false\n", "Open, with no audit")
    guarded = programs.regleta(bench, programs.SAMPLES + _GUARDED, "Key, policy, rate and audit")
    keys = {bare: None, guarded: _command(guarded, "keys", "create", "bench").strip()}
    with ExitStack() as running:
        servers = {
            program: running.enter_context(serving(bench, program, replace(greet(), key=key)))
            for program, key in keys.items()
        }
        cases = {
            (era, program): (servers[program], replace(greet(era), key=keys[program]))
            for era, program in product(Era, servers)
        }
        loads = loads_in_turns(bench, cases)
    if "template_greet" not in _command(guarded, "audit", "--agent", "bench", "--limit", "1"):
        raise BenchError("The audit has no rows.")

    cpu = {case: [load.cpu_microseconds_per_call for load in loads[case]] for case in cases}
    rows = [(era, program.name, spread(cpu[era, program])) for era, program in cases]
    targets = [
        Target(
            f"{era}: CPU per call, guarded / open", median(cpu[era, guarded]) / median(cpu[era, bare]), 1.2
        )
        for era in Era
    ]
    return Report("Keys, policy, rates and audit", ("Protocol", "Gateway", "CPU per call, µs"), rows, targets)


def _command(gateway: Program, *arguments: str) -> str:
    command = [sys.executable, "-m", "regleta", *arguments]
    return subprocess.run(
        command, cwd=gateway.folder, env={}, capture_output=True, text=True, check=True
    ).stdout
