"""How long one agent's call waits beside another agent's flood."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from statistics import median
from typing import NamedTuple

from benchmarks import peers, programs, readiness
from benchmarks.bench import Bench, BenchError
from benchmarks.load import Load, apply_load
from benchmarks.report import Report, Target, spread
from benchmarks.servers import LOOPBACK, Server, serving
from benchmarks.tool_calls import ToolCall, greet

FLOOD = 256
PLUGIN, STDIO, CAPPED = "template_greet", "bare_template_greet", "capped_template_greet"

_SECONDS = 3
_RAMP = 1
_PAUSE = 0.01


class Case(NamedTuple):
    name: str
    flooded: str
    called: str
    reconnects: bool = False


CASES = (
    Case("A plugin", PLUGIN, PLUGIN),
    Case("A plugin, on a new connection each time", PLUGIN, PLUGIN, reconnects=True),
    Case("A stdio server", PLUGIN, STDIO),
    Case("A stdio server, on a new connection each time", PLUGIN, STDIO, reconnects=True),
    Case("A plugin, while the flood calls a stdio server", STDIO, PLUGIN),
    # What the gateway has passed on waits in that server's own queue.
    Case("The stdio server that the flood calls", STDIO, STDIO),
    Case("The same, with max_concurrency = 16", CAPPED, CAPPED),
)


def run(bench: Bench) -> Report:
    keys = {agent: secrets.token_hex() for agent in ("loud", "quiet")}
    agents = (
        f'[agents.{agent}]\nkey = "{key}"\nallow = ["template", "bare", "capped"]\nrate = "100000000/hour"\n'
        for agent, key in keys.items()
    )
    mounts = peers.stdio_mount("bare") + peers.stdio_mount("capped") + "max_concurrency = 16\n"
    config = 'plugins = ["template"]\n' + mounts + "".join(agents)
    loud, quiet = greet(key=keys["loud"]), greet(key=keys["quiet"])
    bench = replace(bench, seconds=max(bench.seconds, _SECONDS))

    def measure(case: Case) -> tuple[float, Load]:
        with ThreadPoolExecutor(1) as thread:
            flood = thread.submit(apply_load, bench, gateway, [replace(loud, tool=case.flooded)], FLOOD)
            time.sleep(_RAMP)
            call = replace(quiet, tool=case.called)
            waits = _waits(gateway, call, bench.seconds - _RAMP - 0.2, reconnects=case.reconnects)
        return median(waits), flood.result()

    with serving(bench, programs.guarded_regleta(bench, config), quiet, patient=True) as gateway:
        readiness.wait_for_mounts(gateway)
        for tool in (STDIO, CAPPED):  # A server's first call pays for its imports.
            gateway.check(replace(quiet, tool=tool))
        samples = bench.interleave(CASES, measure)

    rows, targets = [], []
    for case, taken in samples.items():
        own, floods = [wait * 1000 for wait, _ in taken], [load.p50_microseconds / 1000 for _, load in taken]
        served = [load.calls_per_second for _, load in taken]
        rows.append((case.name, spread(own, decimals=1), spread(floods, decimals=1), spread(served)))
        targets.append(Target(f"{case.name}: its wait / the flood's", median(own) / median(floods), 1 / 3))
    columns = ("The quiet agent calls", "Its p50, ms", "The flood's p50, ms", "The flood's calls per second")
    return Report(f"One agent beside another's {FLOOD} connections", columns, rows, targets)


def _waits(gateway: Server, call: ToolCall, seconds: float, *, reconnects: bool) -> list[float]:
    waits, until = [], time.perf_counter() + seconds
    with closing(HTTPConnection(LOOPBACK, gateway.port, timeout=30)) as connection:
        while (started := time.perf_counter()) < until:
            connection.request("POST", "/mcp", call.body, call.headers)
            answer = connection.getresponse().read().decode()
            waits.append(time.perf_counter() - started)
            if call.expected not in answer:
                raise BenchError(f"{gateway.name} answered {call.tool} wrongly: {answer[:500]}")
            if reconnects:
                connection.close()
            time.sleep(_PAUSE)
    return waits
