"""Whether a call or a listing costs more in a large gateway than in a small one."""

import json
import time
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import pairwise, product
from statistics import median

from benchmarks import readiness
from benchmarks.audit_rows import check_audit
from benchmarks.bench import Bench, BenchError
from benchmarks.crowds import Crowd, agent_table, key_of, mount_name
from benchmarks.load import loads_in_turns
from benchmarks.report import Report, Table, Target, spread
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import Era, request_body, request_headers

ONE = Crowd(mounts=1, tools_per_mount=1, agents=1)
FIFTY = Crowd(mounts=1, tools_per_mount=50, agents=1)
LARGE = Crowd(mounts=100, tools_per_mount=50, agents=1000)
# A gateway, and how many of its tools the agent sees.
LISTINGS = ((FIFTY, 50), (LARGE, 50), (LARGE, 500), (LARGE, 5000))
AT_MOST = 1.2
MOST_MS_TO_LIST_ALL = 11.5

# Short lists are asked for more often, as their times vary more.
_TOOLS_PER_TURN = 5000


def run(bench: Bench) -> Report:
    gateways = {crowd: crowd.program(bench, _listers(bench, crowd)) for crowd in (ONE, FIFTY, LARGE)}
    with ExitStack() as running:
        servers = {
            crowd: running.enter_context(serving(bench, program, crowd.calls(Era.MODERN)[0], patient=True))
            for crowd, program in gateways.items()
        }
        for server in servers.values():
            readiness.wait_for_mounts(server)
        cases = {(era, crowd): (servers[crowd], crowd.calls(era)) for era in Era for crowd in (ONE, LARGE)}
        loads = loads_in_turns(bench, cases)
        listings, listing_targets = _list_in_turns(bench, servers)
    for crowd, program in gateways.items():
        check_audit(program, servers[crowd])

    cpu = {case: [load.cpu_microseconds_per_call for load in taken] for case, taken in loads.items()}
    rows = [(era, gateways[crowd].name, spread(cpu[era, crowd])) for era, crowd in cases]
    targets = [
        Target(
            f"{era}: CPU per call, large / small", median(cpu[era, LARGE]) / median(cpu[era, ONE]), AT_MOST
        )
        for era in Era
    ]
    columns = ("Protocol", "Gateway", "CPU per call, µs")
    return Report("A large gateway", columns, rows, targets + listing_targets, [listings])


def _lister(era: Era, seen: int, turn: int) -> str:
    return f"lister-{era.name.lower()}-{seen}-{turn}"


def _listers(bench: Bench, crowd: Crowd) -> str:
    """A new agent for every turn, which has never listed before, and one more to warm up with."""
    return "".join(
        agent_table(_lister(era, seen, turn), list(map(mount_name, range(seen // crowd.tools_per_mount))))
        for (gateway, seen), era, turn in product(LISTINGS, Era, range(bench.rounds + 1))
        if gateway == crowd
    )


def _list_in_turns(bench: Bench, servers: Mapping[Crowd, Server]) -> tuple[Table, list[Target]]:
    cases = [(era, crowd, seen) for era in Era for crowd, seen in LISTINGS]
    turns = {case: iter(range(bench.rounds + 1)) for case in cases}

    def measure(case: tuple[Era, Crowd, int]) -> tuple[float, float]:
        era, crowd, seen = case
        key = key_of(_lister(era, seen, next(turns[case])))
        times = (_seconds_to_list(servers[crowd], era, key, seen) for _ in range(2 + _TOOLS_PER_TURN // seen))
        return next(times) * 1e6, median(times) * 1e6

    for case in cases:
        measure(case)
    taken = bench.interleave(cases, measure)
    first = {case: [each for each, _ in taken[case]] for case in cases}
    later = {case: [each for _, each in taken[case]] for case in cases}
    per_tool = {case: median(later[case]) / case[2] for case in cases}
    rows = [
        (
            era,
            f"{seen:,} of {crowd.tools:,}",
            spread(first[case]),
            spread(later[case]),
            f"{per_tool[case]:.1f}",
        )
        for case in cases
        for era, crowd, seen in [case]
    ]
    targets = [
        Target(
            f"{era}: time per listed tool, {seen:,} of {crowd.tools:,} / {fewer:,} of {other.tools:,}",
            per_tool[era, crowd, seen] / per_tool[era, other, fewer],
            AT_MOST,
        )
        for era in Era
        for (other, fewer), (crowd, seen) in pairwise(LISTINGS)
    ]
    targets += [
        Target(
            f"{era}: ms to list {LARGE.tools:,} tools again",
            median(later[era, LARGE, LARGE.tools]) / 1000,
            MOST_MS_TO_LIST_ALL,
        )
        for era in Era
    ]
    columns = ("Protocol", "Tools seen", "First listing, µs", "A later one, µs", "Per tool, µs")
    return Table(columns, rows), targets


def _seconds_to_list(gateway: Server, era: Era, key: str, seen: int) -> float:
    """All pages, without the time that the caller takes to parse them."""
    seconds, names, params = 0.0, [], dict[str, str]()
    while True:
        request = request_body("tools/list", params, era), request_headers("tools/list", None, era, key)
        started = time.perf_counter()
        answer = gateway.post(*request)
        seconds += time.perf_counter() - started
        page = json.loads(answer)["result"]
        names += [tool["name"] for tool in page["tools"]]
        if not page.get("nextCursor"):
            break
        params = {"cursor": page["nextCursor"]}
    if not len(names) == len(set(names)) == seen:
        raise BenchError(f"An agent with {seen} tools was listed {len(names)}, {len(set(names))} different.")
    return seconds
