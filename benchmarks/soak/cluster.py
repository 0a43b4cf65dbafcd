"""Two replicas with an HTTP server behind them, and the harm that is done to them."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from http.client import HTTPException

import httpx2
import psutil

from benchmarks import programs, readiness
from benchmarks.bench import Bench, BenchError
from benchmarks.crowds import key_of
from benchmarks.outage import reapers, server_process
from benchmarks.servers import LOOPBACK, START_TIMEOUT, Program, free_port, serving
from benchmarks.signing_in import scripted_provider, sign_in
from benchmarks.soak.config import ECHO_SERVER, KEYED, PEOPLE, config_text
from benchmarks.soak.history import Disruption, History
from benchmarks.subjects.echo_plugin import TOKEN_OF
from benchmarks.tool_calls import ToolCall, authorization

LASTING, RESTARTED = BOTH = (0, 1)


class Process:
    """A server that can be started again on its port."""

    def __init__(
        self,
        bench: Bench,
        program: Program,
        first_call: ToolCall,
        running: ExitStack,
        port: int | None = None,
    ) -> None:
        self.program, self._bench, self._first_call = program, bench, first_call
        self._running = running.enter_context(ExitStack())
        self._start(port)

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
        self._provider = running.enter_context(scripted_provider())
        ports = free_port(), None
        self._public_url = f"http://{LOOPBACK}:{ports[LASTING]}"
        self._config = partial(
            config_text,
            database_url=database_url,
            redis_url=redis_url,
            http_server=self._http_server.server.url,
            public_url=self._public_url,
            oidc=self._provider.table,
        )
        self.replicas = [
            Process(bench, self._replica(bench, n), _probe("plugin"), running, ports[n]) for n in BOTH
        ]
        for replica in self.replicas:
            readiness.wait_for_mounts(replica.server)
        issuer = self.replicas[LASTING].program
        self.keys = {
            agent.name: programs.issue_key(issuer, agent.name) if agent.has_issued_key else key_of(agent.name)
            for agent in KEYED
        }
        self.sign_in()
        self._connect_accounts()

    def sign_in(self) -> None:
        """Again and again, as a token lasts ten minutes. It excuses nothing."""
        with self.history.during(Disruption("People sign in", ())):
            claims = [
                {"sub": each.name, "email": each.name, "email_verified": True, "groups": each.groups}
                for each in PEOPLE
            ]
            tokens = sign_in(self._public_url, self._provider, claims)
            self.keys.update(zip((each.name for each in PEOPLE), tokens, strict=True))

    def let_sleep(self) -> None:
        """The callers themselves race to wake it. It excuses nothing."""
        with self.history.during(Disruption("The on-demand server sleeps and wakes", ())):
            self.history.resting = "lazy"
            self._wait_until(lambda: not any(map(self.lazy_servers, BOTH)))
            time.sleep(1)  # For the watcher to see it.
            self.history.resting = None
            self._wait_until(lambda: all(map(self.lazy_servers, BOTH)))

    def lazy_servers(self, replica: int) -> int:
        while True:
            with suppress(psutil.NoSuchProcess):
                servers = [
                    it for reaper in reapers(self.replicas[replica].server) for it in reaper.children()
                ]
                return sum(server.cmdline()[-1:] == ["lazy"] for server in servers)
            if not self.replicas[replica].server.process.is_running():
                return 0
            time.sleep(0.05)  # One of them was ending.

    def kill_stdio_server(self, replica: int) -> None:
        with self.history.during(Disruption("A stdio server is killed", (replica,), "stdio")):
            server_process(self.replicas[replica].server, "stdio").kill()
            self._wait_for(_probe("stdio"), [replica])

    def kill_http_server(self) -> None:
        with self.history.during(Disruption("The HTTP server is killed", BOTH, "http")):
            self._http_server.server.process.kill()
            self._http_server.restart()
            self._wait_for(_probe("http"), BOTH)
            self._wait_for_accounts()

    def reload(self, replica: int) -> None:
        """One replica is asked, and both must follow. It excuses only refusing the agent that it changes."""
        with self.history.during(Disruption("The config is reloaded", ())):
            self.history.newest_edition = edition = self.history.newest_edition + 1
            for each in self.replicas:
                (each.program.folder / "regleta.toml").write_text(self._config(edition), "utf-8")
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
        program = programs.regleta(bench, self._config(0), f"Replica {number}")
        programs.install_plugin(program, "echo")
        return replace(program, admin_key=key_of("admin"))

    def _connect_accounts(self) -> None:
        for person in PEOPLE:
            answer = httpx2.put(
                f"{self._public_url}/account/api/mounts/own",
                json={"token": TOKEN_OF + person.name},
                headers=authorization(self.keys[person.name]),
                trust_env=False,
                timeout=START_TIMEOUT,
            )
            if answer.is_error:
                raise BenchError(f"{person.name} cannot connect an account: {answer.text}")
        self._wait_for_accounts()

    def _wait_for_accounts(self) -> None:
        for person in PEOPLE:
            self._wait_for(replace(_probe("own"), key=self.keys[person.name]), BOTH)

    def _wait_until(self, is_so: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while not is_so():
            if time.monotonic() > deadline:
                raise BenchError(f"{self.history.disruptions[-1].name}: not within {START_TIMEOUT} s.")
            time.sleep(0.2)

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
