"""What a call to a mounted server costs the gateway, and what one server's crash costs the others."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from statistics import median

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.load import Load, apply_load
from benchmarks.outage import kill_under_load, wardens
from benchmarks.report import Report, Table, Target, spread
from benchmarks.servers import Program, serving
from benchmarks.tool_calls import Era, greet
from benchmarks.usage import megabytes, private_megabytes

SHARE_OF_FASTMCP = {"stdio": 1 / 2, "HTTP": 1 / 8}
MOUNTS = [f"server{number}" for number in range(10)]
KILLS = 2

# The first calls pay for lazy imports and caches.
_WARM_UP_CALLS = 20
_OURS, _THEIRS, _DEFAULT = "Regleta", "FastMCP tuned", "FastMCP default"

Case = tuple[str, Era, str]


def run(bench: Bench) -> Report:
    loads = _call_through_gateways(bench)
    cpu = {case: [load.cpu_microseconds_per_call for load in taken] for case, taken in loads.items()}
    rows = [
        (*case, spread(cpu[case]), spread([load.calls_per_second for load in taken]))
        for case, taken in loads.items()
    ]
    targets = [
        Target(
            f"{transport}, {era}: CPU per call, Regleta / {gateway}",
            median(cpu[transport, era, _OURS]) / median(cpu[transport, era, gateway]),
            SHARE_OF_FASTMCP[transport],
        )
        for transport, era, gateway in cpu
        if gateway != _OURS
    ]
    outages, others_unharmed = _kill_servers(bench)
    columns = ("Server on", "Caller's protocol", "Gateway", "CPU per call, µs", "Calls per second")
    return Report("Mounted servers", columns, rows, [*targets, others_unharmed], [outages])


def _regleta(bench: Bench, mounts: str) -> Program:
    """With no plugins, as the template's own `greet` would answer in a server's place."""
    return programs.regleta(bench, f"plugins = []\n{mounts}")


def _call_through_gateways(bench: Bench) -> dict[Case, list[Load]]:
    with ExitStack() as running:
        url = running.enter_context(serving(bench, programs.bare_sdk(bench), greet())).url
        command = programs.bare_sdk_on_stdio("bare")
        gateways = {
            ("stdio", _OURS): _regleta(bench, programs.stdio_mount("bare") + "prefix = false\n"),
            ("stdio", _THEIRS): programs.fastmcp_proxy(bench, *command),
            ("HTTP", _OURS): _regleta(bench, f'[mounts.bare]\nurl = "{url}"\nprefix = false\n'),
            ("HTTP", _THEIRS): programs.fastmcp_proxy(bench, url),
            ("HTTP", _DEFAULT): programs.fastmcp_default_proxy(bench, url),
        }
        servers = {
            key: running.enter_context(serving(bench, program, greet(), patient=True))
            for key, program in gateways.items()
        }
        for transport in SHARE_OF_FASTMCP:
            programs.check_mounts(servers[transport, _OURS])
        for server, era, _ in product(servers.values(), Era, range(_WARM_UP_CALLS)):
            server.check(greet(era))

        def measure(case: Case) -> Load:
            transport, era, gateway = case
            return apply_load(servers[transport, gateway], greet(era), bench.seconds)

        cases = product(SHARE_OF_FASTMCP, Era, (_OURS, _THEIRS, _DEFAULT))
        return bench.interleave([case for case in cases if (case[0], case[2]) in servers], measure)


def _kill_servers(bench: Bench) -> tuple[Table, Target]:
    program = _regleta(bench, "".join(map(programs.stdio_mount, MOUNTS)))
    first_call = replace(greet(), tool=f"{MOUNTS[0]}_{greet().tool}")
    with serving(bench, program, first_call, patient=True) as gateway:
        programs.wait_for_mounts(gateway)
        outages = [kill_under_load(gateway, MOUNTS, victim) for victim in MOUNTS[:KILLS]]
        programs.check_mounts(gateway)
        figures: dict[str, list[float]] = {
            "Calls to the other nine": [outage.calls_to_others for outage in outages],
            "Failed calls to the killed one": [outage.failed_calls_to_victim for outage in outages],
            "Until it answers again, ms": [outage.seconds_to_return * 1000 for outage in outages],
            "A warden's resident memory, MB": [megabytes(warden) for warden in wardens(gateway)],
            "A warden's unshared memory, MB": [private_megabytes(warden) for warden in wardens(gateway)],
        }
    rows = [(name, spread(values)) for name, values in figures.items()]
    failed = sum(outage.failed_calls_to_others for outage in outages)
    return (
        Table(("One of ten stdio servers is killed", "Measured"), rows),
        Target(f"Failed calls to the other nine, in {KILLS} kills", failed, 0),
    )
