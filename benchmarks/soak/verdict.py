"""The figures of a soak, and its targets."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product
from typing import NamedTuple

from benchmarks.report import Floor, Report, Table, Target, spread
from benchmarks.soak.answers import Ending
from benchmarks.soak.callers import Exchange
from benchmarks.soak.config import AGENTS, MOUNTS
from benchmarks.soak.history import Disruption
from benchmarks.soak.requests import MARK, Kind

MOST_MEGABYTES_GAINED = 10
MOST_DESCRIPTORS_GAINED = 10

# All but the rows of signing in, of connecting accounts and of the probes.
AUDIT_QUERY = """
    SELECT agent, outcome, name || coalesce(arguments, '') FROM regleta_audit
    WHERE agent <> 'admin' AND method NOT IN ('admin/sign-in', 'account/connect')
    AND strpos(coalesce(arguments, ''), '"up"') = 0
"""

_WRONG, _UNEXPLAINED = "Wrong answers, or for another agent", "Errors that no disruption explains"
_NO_ROW, _TWICE = "Answered calls with no audit row", "Calls with more than one row"
_WRONG_ROW, _DROPPED = "Rows with a wrong agent or outcome", "Calls that a stopping replica took and dropped"
_OUTCOMES = {
    Ending.OK: "ok",
    Ending.DENIED: "denied",
    Ending.RULED_OUT: "denied",
    Ending.LIMITED: "limited",
    Ending.MOUNT_AWAY: "error",
}


class Usage(NamedTuple):
    """One reading of the replica that lasts."""

    megabytes: float
    descriptors: float
    lazy_servers: int


def verdict(
    seconds: float,
    exchanges: Sequence[Exchange],
    audit: Iterable[tuple[str, str, str]],
    disruptions: Sequence[Disruption],
    usage: Sequence[Usage],
) -> Report:
    faults: dict[str, list[str]] = {
        each: [] for each in (_WRONG, _UNEXPLAINED, _NO_ROW, _TWICE, _WRONG_ROW, _DROPPED)
    }
    for fault, example in _faults(exchanges, audit):
        faults[fault].append(" ".join(example.split()))
    durations = defaultdict(list)
    for disruption in disruptions:
        durations[disruption.name].append(disruption.ended - disruption.began)
    growth, growth_targets = _growth(usage)
    tables = [
        Table(
            ("Disruption", "Times", "Until all is well, s"),
            [(name, str(len(taken)), spread(taken, decimals=1)) for name, taken in durations.items()],
        ),
        growth,
    ]
    if examples := [(fault, example) for fault, found in faults.items() for example in found[:5]]:
        tables.append(Table(("Fault", "Example"), examples))
    narrowed = sum(each.ending is Ending.OK for each in exchanges if each.request.narrowed)
    targets: list[Target | Floor] = [
        *(Target(fault, len(found), 0) for fault, found in faults.items()),
        *growth_targets,
        *_rates(seconds, exchanges),
        Floor("Fewest right answers for a kind of request and a mount", _fewest_right(exchanges), 1),
        Floor("Right answers on narrowed endpoints", narrowed, 1),
        *_on_demand(usage),
    ]
    counts = Counter((each.request.kind, each.ending) for each in exchanges)
    rows = [(kind, *(f"{counts[kind, ending]:,}" for ending in Ending)) for kind in Kind]
    title = f"Soak: {len(exchanges):,} requests in {seconds:.0f} s"
    return Report(title, ("Request", *(ending.capitalize() for ending in Ending)), rows, targets, tables)


def _faults(
    exchanges: Sequence[Exchange], audit: Iterable[tuple[str, str, str]]
) -> Iterator[tuple[str, str]]:
    rows = defaultdict(list)
    for agent, outcome, text in audit:
        if match := re.search(MARK, text):
            rows[match[0]].append((agent, outcome))
        else:
            yield _WRONG_ROW, f"{agent} {outcome} {text}"
    for exchange, mark, due in ((each, *row) for each in exchanges for row in _rows_due(each).items()):
        request, ending, found = exchange.request, exchange.ending, rows.get(mark, [])
        checks = {
            _WRONG: ending is Ending.WRONG and mark == request.mark,
            _UNEXPLAINED: ending is Ending.UNEXPLAINED and mark == request.mark,
            _NO_ROW: due and not found,
            _TWICE: len(found) > 1,
            _WRONG_ROW: any(row != (request.agent.name, due or row[1]) for row in found),
            _DROPPED: ending is Ending.REPLICA_AWAY and found,
        }
        for fault in filter(checks.get, checks):
            asked = f"{request.kind} by {request.agent.name} on {request.mount}, {request.era}, {mark}"
            asked += f", narrowed to {request.narrowed}" if request.narrowed else ""
            yield fault, f"{asked}: {exchange.evidence or ending}; rows: {found}"


def _rows_due(exchange: Exchange) -> dict[str, str | None]:
    """The outcome for each mark. With none, there may be one row of any outcome."""
    request = exchange.request
    due = None if request.kind is Kind.LIST else _OUTCOMES.get(exchange.ending)
    if request.kind is not Kind.SCRIPT:
        return {request.mark: due}
    return {
        request.mark: due and ("ok" if due == "ok" else "error"),
        f"{request.mark}/secret": due and "denied",
        f"{request.mark}/echo": due,
    }


def _on_demand(usage: Sequence[Usage]) -> Iterator[Target | Floor]:
    spells_awake = sum(is_awake for is_awake, _ in groupby(each.lazy_servers > 0 for each in usage))
    yield Floor("Times that the on-demand server stopped and woke again", max(spells_awake - 1, 0), 1)
    yield Target("Its processes at once, in one replica", max(each.lazy_servers for each in usage), 1)


def _growth(usage: Sequence[Usage]) -> tuple[Table, list[Target]]:
    """The first third is the warm-up, and the sixth that follows is compared with the last.

    A leak lifts the least reading, which a burst of calls to a server that is away does not.
    """
    sixth = max(len(usage) // 6, 1)
    early, late = (list(zip(*part, strict=True)) for part in (usage[2 * sixth : 3 * sixth], usage[-sixth:]))
    limits = {"Resident memory, MB": MOST_MEGABYTES_GAINED, "File descriptors": MOST_DESCRIPTORS_GAINED}
    figures = list(zip(limits, early, late, strict=False))
    rows = [(name, spread(before), spread(after)) for name, before, after in figures]
    targets = [
        Target(f"{name}: gained after the warm-up", min(after) - min(before), limits[name])
        for name, before, after in figures
    ]
    return Table(("The replica that lasts", "After the warm-up", "At the end"), rows), targets


def _rates(seconds: float, exchanges: Sequence[Exchange]) -> Iterator[Target]:
    served = Counter(
        each.request.agent
        for each in exchanges
        if each.ending is Ending.OK and each.request.kind is not Kind.LIST
    )
    for agent in AGENTS:
        if agent.calls_per_second and agent.is_held_back:
            name = f"Calls per second by {agent.name}, on both replicas"
            yield Target(name, served[agent] / (seconds + 1), agent.calls_per_second)


def _fewest_right(exchanges: Sequence[Exchange]) -> int:
    """A run in which nothing was answered would have no faults."""
    right = Counter(
        (each.request.kind, each.request.mount)
        for each in exchanges
        if each.ending in (Ending.OK, Ending.RULED_OUT)
    )
    # Nobody with an account may know the secret.
    due = [
        pair for pair in product(Kind, MOUNTS) if pair[0] is not Kind.HANG_UP and pair != (Kind.SECRET, "own")
    ]
    return min(right[pair] for pair in due)
