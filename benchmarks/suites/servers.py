"""What one server's crash costs the calls to the others."""

from dataclasses import replace

from benchmarks import peers, programs, readiness
from benchmarks.bench import Bench
from benchmarks.outage import kill_under_load, reapers
from benchmarks.report import Report, Target, spread
from benchmarks.servers import serving
from benchmarks.tool_calls import greet
from benchmarks.usage import megabytes, private_megabytes

MOUNTS = [f"server{number}" for number in range(10)]
KILLS = 2


def run(bench: Bench) -> Report:
    program = programs.regleta(bench, "plugins = []\n" + "".join(map(peers.stdio_mount, MOUNTS)))
    first_call = replace(greet(), tool=f"{MOUNTS[0]}_{greet().tool}")
    with serving(bench, program, first_call, patient=True) as gateway:
        readiness.wait_for_mounts(gateway)
        outages = [kill_under_load(gateway, MOUNTS, victim) for victim in MOUNTS[:KILLS]]
        readiness.check_mounts(gateway)
        figures: dict[str, list[float]] = {
            "Calls to the other nine": [outage.calls_to_others for outage in outages],
            "Failed calls to the killed one": [outage.failed_calls_to_victim for outage in outages],
            "Until it answers again, ms": [outage.seconds_to_return * 1000 for outage in outages],
            "A reaper's resident memory, MB": [megabytes(reaper) for reaper in reapers(gateway)],
            "A reaper's unshared memory, MB": [private_megabytes(reaper) for reaper in reapers(gateway)],
        }
    rows = [(name, spread(values)) for name, values in figures.items()]
    failed = sum(outage.failed_calls_to_others for outage in outages)
    unharmed = Target(f"Failed calls to the other nine, in {KILLS} kills", failed, 0)
    return Report("A killed server", ("One of ten stdio servers is killed", "Measured"), rows, [unharmed])
