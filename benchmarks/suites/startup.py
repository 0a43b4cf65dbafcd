"""The time from launch to the first answer, and the memory held then."""

from statistics import median

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.report import Report, Target, spread
from benchmarks.servers import Program, serving
from benchmarks.tool_calls import greet
from benchmarks.usage import megabytes


def run(bench: Bench) -> Report:
    regleta, fastmcp = programs.regleta(bench, name="Regleta, four plugins"), programs.fastmcp(bench)

    def measure(program: Program) -> tuple[float, float]:
        with serving(bench, program, greet()) as server:
            memory = megabytes(server.process)
            if program is regleta:
                programs.check_mounts(server)
            return server.seconds_to_answer * 1000, memory

    cases = (programs.bare_sdk(bench), regleta, fastmcp)
    for program in cases:
        measure(program)  # The first start compiles the bytecode.
    starts = bench.interleave(cases, measure)

    times = {program: [time for time, _ in starts[program]] for program in cases}
    sizes = {program: [size for _, size in starts[program]] for program in cases}
    rows = [(program.name, spread(times[program]), spread(sizes[program])) for program in cases]
    targets = [
        Target("First answer, Regleta / FastMCP", median(times[regleta]) / median(times[fastmcp]), 1.3),
        Target("Regleta's memory, MB", max(sizes[regleta]), 130),
    ]
    return Report("Start-up", ("Server", "First answer, ms", "Resident memory, MB"), rows, targets)
