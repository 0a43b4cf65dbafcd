"""Two replicas with an HTTP server behind them, and the harm that is done to them."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPException

from benchmarks import programs, readiness
from benchmarks.bench import Bench, BenchError
from benchmarks.crowds import key_of
from benchmarks.outage import server_process
from benchmarks.servers import START_TIMEOUT, Program, serving
from benchmarks.soak.config import AGENTS, ECHO_SERVER, config_text
from benchmarks.soak.history import Disruption, History
from benchmarks.tool_calls import ToolCall

LASTING, RESTARTED = BOTH = (0, 1)


class Process:
    """A server that can be started again on its port."""

    def __init__(self, bench: Bench, program: Program, first_call: ToolCall, running: ExitStack) -> None:
        self.program, self._bench, self._first_call = program, bench, first_call
        self._running = running.enter_context(ExitStack())
        self._start(port=None)

    def restart(self) -> None:
        self._running.close()
        self._start(self.server.port)

    def _start(self, port: int | None) -> None:
        started = serving(self._bench, self.program, self._first_call, patient=True, port=port)
        self.server = self._running.enter_context(started)


class Cluster:
    def __init__(self, bench: Bench, database_url: str, redis_url: str, running: ExitStack) -> None:
        self.history = History()
        http_server = Program("The HTTP server", (*ECHO_SERVER, "0"), bench.new_folder())
        self._http_server = Process(bench, http_server, ToolCall("echo", {"mark": "up"}, ": up"), running)
        self._urls = database_url, redis_url, self._http_server.server.url
        self.replicas = [Process(bench, self._replica(bench, n), _probe("plugin"), running) for n in BOTH]
        for replica in self.replicas:
            readiness.wait_for_mounts(replica.server)
        issuer = self.replicas[LASTING].program
        self.keys = {
            agent.name: programs.issue_key(issuer, agent.name) if agent.has_issued_key else key_of(agent.name)
            for agent in AGENTS
        }

    def kill_stdio_server(self, replica: int) -> None:
        with self.history.during(Disruption("A stdio server is killed", (replica,), "stdio")):
            server_process(self.replicas[replica].server, "stdio").kill()
            self._wait_for(_probe("stdio"), [replica])

    def kill_http_server(self) -> None:
        with self.history.during(Disruption("The HTTP server is killed", BOTH, "http")):
            self._http_server.server.process.kill()
            self._http_server.restart()
            self._wait_for(_probe("http"), BOTH)

    def reload(self, replica: int) -> None:
        """One replica is asked, and both must follow. It excuses only refusing the agent that it changes."""
        with self.history.during(Disruption("The config is reloaded", ())):
            self.history.newest_edition = edition = self.history.newest_edition + 1
            for each in self.replicas:
                (each.program.folder / "regleta.toml").write_text(config_text(edition, *self._urls), "utf-8")
            self.replicas[replica].server.command("/admin/api/reload")
            for mount in ("plugin", "stdio"):
                self._wait_for(replace(_probe(mount), expected=f"{mount} {edition} to"), BOTH)
            self.history.settled_edition = edition

    def restart_replica(self) -> None:
        with self.history.during(Disruption("A replica is restarted", (RESTARTED,))):
            self.replicas[RESTARTED].restart()
            readiness.wait_for_mounts(self.replicas[RESTARTED].server)

    def kill_replica(self) -> None:
        """It starts again in the same folder, where its journal has the rows that it had not yet stored."""
        with self.history.during(Disruption("A replica is killed", (RESTARTED,), is_crash=True)):
            self.replicas[RESTARTED].server.process.kill()
            self.replicas[RESTARTED].restart()
            readiness.wait_for_mounts(self.replicas[RESTARTED].server)

    def _replica(self, bench: Bench, number: int) -> Program:
        program = programs.regleta(bench, config_text(0, *self._urls), f"Replica {number}")
        programs.install_plugin(program, "echo")
        return replace(program, admin_key=key_of("admin"))

    def _wait_for(self, call: ToolCall, replicas: Sequence[int]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        for replica in replicas:
            while True:
                time.sleep(0.1)
                try:
                    self.replicas[replica].server.check(call)
                    break
                except (BenchError, OSError, HTTPException) as error:
                    if time.monotonic() > deadline:
                        last = self.history.disruptions[-1].name
                        raise BenchError(f"{last}, and {START_TIMEOUT} s later: {error}") from None


def _probe(mount: str) -> ToolCall:
    return ToolCall(f"{mount}_echo", {"mark": "up"}, ": up", key=key_of("admin"))
