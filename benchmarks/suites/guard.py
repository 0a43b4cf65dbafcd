"""What each step of the guard costs, beside an agent that has none and a gateway that has none."""

import json
from contextlib import AbstractContextManager
from statistics import median
from typing import get_args

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.load import loads_in_turns
from benchmarks.report import Floor, Report, Table, Target, spread
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import ToolCall
from benchmarks.usage import cpu_seconds
from regleta.settings.tables import Sensitive

ROWS = 20_000

_RULES = {
    "argued": 'arguments = { "ledger_*" = { path = ["/srv/eng/**"] } }',
    "reader": "read_only = true",
    "redacted": f"redact = {json.dumps(get_args(Sensitive))}",
    "limited": 'max_result = "50KB"',
}
_UNGUARDED = """plugins = []
mounts.ledger = { plugin = "ledger" }
agents.plain = { key = "plain-key-of-the-bench", allow = ["*"] }
"""
_GUARDED = (
    _UNGUARDED
    + 'mounts.fixed = { plugin = "ledger", tools.read.fixed = { edition = "final" } }\n'
    + "".join(
        f'agents.{name} = {{ key = "{name}-key-of-the-bench", allow = ["*"], {rule} }}\n'
        for name, rule in _RULES.items()
    )
)
_NO_GUARD, _NO_STEP = "A gateway with no guard", "An agent with none of the steps"


def run(bench: Bench) -> Report:
    with _serving(bench, _UNGUARDED) as unguarded, _serving(bench, _GUARDED) as guarded:
        cases = {
            _NO_GUARD: (unguarded, [_read("plain")]),
            _NO_STEP: (guarded, [_read("plain")]),
            "An argument rule": (guarded, [_read("argued")]),
            "`read_only`": (guarded, [_read("reader")]),
            "A fixed argument": (guarded, [_read("plain", "fixed", "The final")]),
            "`redact`, all six kinds": (guarded, [_read("redacted")]),
            "`max_result`, not reached": (guarded, [_read("limited")]),
        }
        guarded.check(_read("redacted"))  # It waits for the rules, whose compiling is no part of any call.
        loads = loads_in_turns(bench, cases)
        large, speeds = _large_results(bench, guarded)

    cpu = {name: [load.cpu_microseconds_per_call for load in taken] for name, taken in loads.items()}
    base = median(cpu[_NO_GUARD])
    rows = [(name, spread(taken), f"{median(taken) - base:+.0f}") for name, taken in cpu.items()]
    unaffected = Target(f"{_NO_STEP}: CPU, as a multiple", median(cpu[_NO_STEP]) / base, 1.1)
    return Report(
        "The guard", ("Case", "CPU for a call, µs", "Added, µs"), rows, [unaffected, *speeds], [large]
    )


def _large_results(bench: Bench, server: Server) -> tuple[Table, list[Floor]]:
    cases = {
        "No step": _orders("plain", "buyer7@"),
        "`redact`, nothing to find": _orders("redacted", "Order 7 ", with_emails=False),
        "`redact`, an email in every row": _orders("redacted", "[redacted: emails]"),
        "`max_result`, cut and kept": _orders("limited", "regleta/result"),
    }
    megabytes = {
        name: len(server.check(_orders("plain", "Order 7 ", with_emails=call.arguments["with_emails"]))) / 1e6
        for name, call in cases.items()
    }

    def speed(name: str) -> float:
        before = cpu_seconds(server.process)
        for _ in range(3):
            server.check(cases[name])
        return 3 * megabytes[name] / (cpu_seconds(server.process) - before)

    speeds = bench.interleave(cases, speed)
    rows = [(name, f"{megabytes[name]:.1f}", spread(taken, 1)) for name, taken in speeds.items()]
    floors = [Floor(f"{name}, MB/s", median(speeds[name]), 10) for name in cases if "`redact`" in name]
    return Table((f"{ROWS:,} rows", "MB", "MB for a second of the gateway's CPU"), rows), floors


def _serving(bench: Bench, config: str) -> AbstractContextManager[Server]:
    program = programs.guarded_regleta(bench, config)
    programs.install_plugin(program, "ledger")
    return serving(bench, program, _read("plain"), patient=True)


def _read(agent: str, mount: str = "ledger", expected: str = "The draft") -> ToolCall:
    return ToolCall(f"{mount}_read", {"path": "/srv/eng/a.txt"}, expected, key=f"{agent}-key-of-the-bench")


def _orders(agent: str, expected: str, *, with_emails: bool = True) -> ToolCall:
    arguments = {"count": ROWS, "with_emails": with_emails}
    return ToolCall("ledger_orders", arguments, expected, key=f"{agent}-key-of-the-bench")
