"""What one trivial call costs a server."""

from contextlib import ExitStack
from itertools import product
from statistics import median

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.load import CONNECTIONS, loads_in_turns
from benchmarks.report import Report, Target, spread
from benchmarks.servers import serving
from benchmarks.tool_calls import Era, greet

MORE_TOOLS = 500


def run(bench: Bench) -> Report:
    regleta, crowded = programs.regleta(bench), programs.crowded_regleta(bench, MORE_TOOLS)
    fastmcp = programs.fastmcp(bench)
    with ExitStack() as running:
        servers = {
            program: running.enter_context(serving(bench, program, greet()))
            for program in (programs.bare_sdk(bench), regleta, crowded, fastmcp)
        }
        programs.wait_for_mounts(servers[regleta])
        programs.wait_for_mounts(servers[crowded])
        cases = {(era, program): (servers[program], greet(era)) for era, program in product(Era, servers)}
        loads = loads_in_turns(bench, cases)

    cpu = {case: [load.cpu_microseconds_per_call for load in loads[case]] for case in cases}
    rows = [
        (era, program.name, spread(cpu[era, program]), spread([load.calls_per_second for load in taken]))
        for (era, program), taken in loads.items()
    ]
    targets = [
        Target(f"{era}: CPU per call, {name}", median(cpu[era, ours]) / median(cpu[era, other]), at_most)
        for era in Era
        for name, ours, other, at_most in (
            ("Regleta / FastMCP", regleta, fastmcp, 1 / 3),
            (f"with / without {MORE_TOOLS} more tools", crowded, regleta, 1.2),
        )
    ]
    columns = ("Protocol", "Server", "CPU per call, µs", "Calls per second")
    return Report(f"`greet` on {CONNECTIONS} connections", columns, rows, targets)
