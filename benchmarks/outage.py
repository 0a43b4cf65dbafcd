"""Kills one of a gateway's stdio servers while all of them are being called, and counts the harm."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from http.client import HTTPException

import psutil

from benchmarks.bench import BenchError
from benchmarks.servers import START_TIMEOUT, Server
from benchmarks.tool_calls import Era, greet

# The load starts this long before the kill, and ends this long after the server's return.
_MARGIN = 0.5


@dataclass(frozen=True)
class Outage:
    calls_to_others: int
    failed_calls_to_others: int
    failed_calls_to_victim: int
    seconds_to_return: float


def kill_under_load(gateway: Server, mounts: Sequence[str], victim: str) -> Outage:
    """Each mount has a caller of each era. They are threads, as wrk cannot say when a call failed."""
    process = server_process(gateway, victim)
    killed, returned, stop = threading.Event(), threading.Event(), threading.Event()

    def keep_calling(mount: str, era: Era) -> list[bool]:
        call = replace(greet(era), tool=f"{mount}_{greet().tool}")
        outcomes = []
        while not stop.is_set():
            after_the_kill = killed.is_set()
            try:
                gateway.check(call)
            except (BenchError, OSError, HTTPException):
                outcomes.append(False)
            else:
                outcomes.append(True)
                if after_the_kill and mount == victim:
                    returned.set()
        return outcomes

    with ThreadPoolExecutor(len(mounts) * len(Era)) as pool:
        callers = [(mount, pool.submit(keep_calling, mount, era)) for mount in mounts for era in Era]
        try:
            time.sleep(_MARGIN)
            process.kill()
            killed_at = time.perf_counter()
            killed.set()
            if not returned.wait(START_TIMEOUT):
                raise BenchError(f"{victim} had not come back {START_TIMEOUT} s after it was killed.")
            seconds = time.perf_counter() - killed_at
            time.sleep(_MARGIN)
        finally:
            stop.set()

    to_others = [right for mount, caller in callers if mount != victim for right in caller.result()]
    to_victim = [right for mount, caller in callers if mount == victim for right in caller.result()]
    return Outage(len(to_others), to_others.count(False), to_victim.count(False), seconds)


def reapers(gateway: Server) -> list[psutil.Process]:
    return [child for child in gateway.process.children() if "reaper.py" in " ".join(child.cmdline())]


def server_process(gateway: Server, mount: str) -> psutil.Process:
    """A server's last argument is its mount's name."""
    for reaper in reapers(gateway):
        for server in reaper.children():
            if server.cmdline()[-1:] == [mount]:
                return server
    raise BenchError(f"{gateway.name} runs no server for {mount}.")
