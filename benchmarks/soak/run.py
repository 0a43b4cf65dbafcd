"""Starts the cluster, the callers and the disruptions, and gathers what they leave."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from benchmarks.bench import Bench
from benchmarks.report import Report
from benchmarks.soak.callers import Caller, Exchange
from benchmarks.soak.cluster import BOTH, LASTING, RESTARTED, Cluster
from benchmarks.soak.verdict import AUDIT_QUERY, Usage, verdict
from benchmarks.usage import megabytes
from tests.support.postgres import throwaway_postgres
from tests.support.redis_server import throwaway_redis

CONNECTIONS = 200

_CALM = 4
_KINDS_OF_DISRUPTION = 7


def run(bench: Bench) -> Report:
    with throwaway_postgres() as postgres, throwaway_redis() as redis:
        database_url = postgres.create()
        with ExitStack() as running:
            cluster = Cluster(bench, database_url, redis.url(), running)
            running.callback(_show_logs, cluster)
            started = time.monotonic()
            exchanges, usage = _soak(cluster, bench.seconds)
            seconds = time.monotonic() - started
        # The replicas have stopped, so no row is still on its way.
        audit = postgres.run(database_url, AUDIT_QUERY)
    return verdict(seconds, exchanges, audit, cluster.history.disruptions, usage)


def _soak(cluster: Cluster, seconds: int) -> tuple[list[Exchange], list[Usage]]:
    stop = threading.Event()
    ports = [replica.server.port for replica in cluster.replicas]
    callers = [
        Caller(number, replica, ports, cluster.keys, cluster.history)
        for number, replica in zip(range(CONNECTIONS), itertools.cycle(BOTH))
    ]
    with ThreadPoolExecutor(CONNECTIONS + 1) as pool:
        try:
            usage = pool.submit(_watch, cluster, stop)
            calling = [pool.submit(caller.keep_calling, stop) for caller in callers]
            _disrupt(cluster, time.monotonic() + seconds)
        finally:
            stop.set()
    return [exchange for each in calling for exchange in each.result()], usage.result()


def _disrupt(cluster: Cluster, until: float) -> None:
    """One at a time, with calm between them, so that each excuses little. No kind is left out."""
    for number, disrupt in enumerate(itertools.cycle(_disruptions(cluster))):
        time.sleep(_CALM)
        if time.monotonic() >= until and number >= _KINDS_OF_DISRUPTION:
            return
        disrupt()


def _disruptions(cluster: Cluster) -> Iterator[Callable[[], None]]:
    for one, other in ((LASTING, RESTARTED), (RESTARTED, LASTING)):
        yield partial(cluster.kill_stdio_server, one)
        yield partial(cluster.reload, other)
        yield cluster.let_sleep
        yield cluster.kill_http_server
        yield cluster.sign_in
        yield cluster.restart_replica
        yield cluster.kill_replica


def _watch(cluster: Cluster, stop: threading.Event) -> list[Usage]:
    process = cluster.replicas[LASTING].server.process
    usage: list[Usage] = []
    while not stop.wait(0.5):
        # Its connections to a server that is away are closed, and their return would look like a leak.
        if cluster.history.was_away(LASTING, "http", time.monotonic()):
            continue
        usage.append(Usage(megabytes(process), process.num_fds(), cluster.lazy_servers(LASTING)))
    return usage


def _show_logs(cluster: Cluster) -> None:
    """The logs go with the scratch folder, and would be wanted to trace a fault."""
    for replica in cluster.replicas:
        lines = replica.program.log.read_text(errors="replace").splitlines()
        # Mounts come and go all the time, so each message is shown once, with the time when it first came.
        first: dict[str, str] = {}
        for line in lines:
            first.setdefault(line.partition(" ")[2], line)
        shown = list(first.values())
        print(f"\nFrom the log of {replica.program.name}:", *shown[-60:], sep="\n", file=sys.stderr)
