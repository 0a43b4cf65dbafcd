"""Regleta beside its peers: what one trivial call costs, and how quick and how large each is at the start."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks import peers, readiness
from benchmarks.audit_rows import check_audit
from benchmarks.bench import Bench
from benchmarks.chart import Bar, bar_chart
from benchmarks.contenders import ABSENT, FASTMCP, FASTMCP_DEFAULT, OPEN, REGLETA, Contender, Place, line_up
from benchmarks.load import CONNECTIONS, Load, loads_in_turns
from benchmarks.report import Report, Table, Target, spread
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import Era, greet
from benchmarks.usage import megabytes

# Regleta's CPU per call, as a share of another's, in the current protocol. The older one is only shown.
SHARES = (
    (Place.PLUGIN, FASTMCP, 0.18),
    (Place.PLUGIN, OPEN, 1.2),
    (Place.STDIO, FASTMCP, 0.25),
    (Place.HTTP, FASTMCP, 0.11),
    (Place.HTTP, FASTMCP_DEFAULT, 1 / 12),
)

Case = tuple[Place, Era, str]
_ABSENT = {(place, era, name): why for place, name, eras, why in ABSENT for era in eras}


def run(bench: Bench) -> Report:
    with serving(bench, peers.bare_sdk(bench), greet()) as http_server:
        contenders = line_up(bench, http_server.url)
        loads = _call_in_turns(bench, contenders)
        starts, start_targets = _start_in_turns(bench, [each for each in contenders if each.name != OPEN])

    cpu = {case: [load.cpu_microseconds_per_call for load in taken] for case, taken in loads.items()}

    def share(place: Place, era: Era, other: str) -> float:
        return median(cpu[place, era, REGLETA]) / median(cpu[place, era, other])

    targets = [
        Target(
            f"{place}, {Era.MODERN}: CPU per call, Regleta / {other}",
            share(place, Era.MODERN, other),
            at_most,
        )
        for place, other, at_most in SHARES
    ]
    older = Table(
        ("Tool in", "Beside", f"Regleta's share of CPU per call, {Era.LEGACY}"),
        [(place, other, f"{share(place, Era.LEGACY, other):.3g}") for place, other, _ in SHARES],
    )
    cases = [
        case for place in Place for era in Era for case in (*loads, *_ABSENT) if case[:2] == (place, era)
    ]
    if bench.chart:
        bench.chart.write_text(_chart(cases, cpu), encoding="utf-8")
    rows = [
        (*case, *(_cells(loads[case]) if case in loads else (_ABSENT[case], "", "", ""))) for case in cases
    ]
    columns = ("Tool in", "Protocol", "Server", "CPU per call, µs", "Calls per second", "p50, ms", "p99, ms")
    return Report(
        f"`greet` on {CONNECTIONS} connections", columns, rows, targets + start_targets, [older, starts]
    )


@contextmanager
def _started(bench: Bench, contender: Contender) -> Iterator[Server]:
    with serving(bench, contender.program, greet(contender.eras[0], contender.key), patient=True) as server:
        yield server
        if contender.name in (REGLETA, OPEN):
            readiness.check_mounts(server)


def _call_in_turns(bench: Bench, contenders: Sequence[Contender]) -> dict[Case, list[Load]]:
    with ExitStack() as running:
        servers = {each: running.enter_context(_started(bench, each)) for each in contenders}
        cases = {
            (each.place, era, each.name): (server, [greet(era, each.key)])
            for era in Era
            for each, server in servers.items()
            if era in each.eras
        }
        loads = loads_in_turns(bench, cases, slow=[case for case in cases if FASTMCP_DEFAULT in case])
    for each, server in servers.items():
        if each.name == REGLETA:
            check_audit(each.program, server)
    return loads


def _start_in_turns(bench: Bench, contenders: Sequence[Contender]) -> tuple[Table, list[Target]]:
    """Each has run before, so its bytecode is compiled."""

    def measure(contender: Contender) -> tuple[float, float]:
        with _started(bench, contender) as server:
            return server.seconds_to_answer * 1000, megabytes(server.process)

    starts = bench.interleave(contenders, measure)
    times = {(each.place, each.name): [time for time, _ in taken] for each, taken in starts.items()}
    sizes = {(each.place, each.name): [size for _, size in taken] for each, taken in starts.items()}
    ours, theirs = (Place.PLUGIN, REGLETA), (Place.PLUGIN, FASTMCP)
    targets = [
        Target("A plugin: first answer, Regleta / FastMCP", median(times[ours]) / median(times[theirs]), 1.0),
        Target("A plugin: Regleta's memory, MB", max(sizes[ours]), 130),
    ]
    rows = [(*case, spread(times[case]), spread(sizes[case])) for case in times]
    return Table(("Tool in", "Server", "First answer, ms", "Resident memory, MB"), rows), targets


def _cells(loads: Sequence[Load]) -> tuple[str, ...]:
    return (
        spread([load.cpu_microseconds_per_call for load in loads]),
        spread([load.calls_per_second for load in loads]),
        spread([load.p50_microseconds / 1000 for load in loads], decimals=1),
        spread([load.p99_microseconds / 1000 for load in loads], decimals=1),
    )


def _chart(cases: Sequence[Case], cpu: Mapping[Case, Sequence[float]]) -> str:
    bars = [
        Bar(
            place,
            era,
            name,
            cpu.get(case, ()),
            _ABSENT.get(case, ""),
            name == REGLETA,
            name == FASTMCP_DEFAULT,
        )
        for case in cases
        for place, era, name in [case]
        if name != OPEN
    ]
    caption = (
        "Shorter is better. Medians and ranges. Regleta alone checks a key, policy and rate, and audits."
    )
    return bar_chart("Server CPU per call, in microseconds", caption, bars)
