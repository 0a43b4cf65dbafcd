"""`workers = N`: a parent that imports no gateway, and the processes that serve its port."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, Literal

from regleta.errors import RegletaError, sole
from regleta.settings import Settings
from regleta.settings.sources import watch_files

Subject = Literal[
    # To a worker.
    "print the banner",
    "reload and announce",
    "reload",
    "report metrics",
    "all metrics",
    "ping",
    "stop",
    # To the parent.
    "cannot start",
    "ready",
    "settings in force",
    "pass the reload on",
    "gather metrics",
    "own metrics",
    "pong",
    # Either way.
    "cancel",
]
Message = tuple[Subject, Any]
OnSignal = Callable[[str, Callable[[], None]], None]

STOP_WAIT = 9.8
FROZEN_AFTER = 48.0

_MOST_QUEUED = 1000
_PATIENCE = 5
_PINGS, _PINGS_WHILE_STARTING = 12, 60
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10
_STEADY_AFTER = 30

logger = logging.getLogger(__name__)


class Channel:
    """Threads do the waiting, as no event loop can watch a pipe on every system.

    Few messages are ever queued: each side has one request for metrics open at most, a worker that leaves
    a dozen pings unanswered is replaced, cancellations are dropped past a limit, and the rest are rare.
    """

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._outgoing: SimpleQueue[Message | None] = SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, subject: Subject, content: Any = None) -> None:
        self._outgoing.put((subject, content))

    def send_cancellation(self, request: str) -> None:
        if self._outgoing.qsize() < _MOST_QUEUED:
            self.send("cancel", request)

    async def messages(self) -> AsyncIterator[Message]:
        """Until the other side is gone."""
        loop = asyncio.get_running_loop()
        incoming = asyncio.Queue[Message | None]()

        def read() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                with suppress(EOFError, OSError):
                    while True:
                        loop.call_soon_threadsafe(incoming.put_nowait, self._pipe.recv())
                loop.call_soon_threadsafe(incoming.put_nowait, None)
            self._outgoing.put(None)

        threading.Thread(target=read, daemon=True).start()
        while message := await incoming.get():
            yield message

    def _write(self) -> None:
        with suppress(OSError):
            while message := self._outgoing.get():
                self._pipe.send(message)


@dataclass(frozen=True)
class InForce:
    """A replacement starts from these, because the file may by now be broken or half edited."""

    settings: Settings
    last_reload: int | None = None


Serve = Callable[[InForce, socket.socket, Connection], None]
"""Serves as a worker until the end. A new process imports it by name."""


def _work(serve: Serve, config: InForce, listener: socket.socket, pipe: Connection) -> None:
    # A terminal signals the whole group, and the parent answers for a worker that is still starting.
    for name in ("SIGINT", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        # Held by a stdio server, they would stay open after this process had died.
        for descriptor in (listener.fileno(), pipe.fileno()):
            os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    try:
        serve(config, listener, pipe)
    except* RegletaError as errors:
        pipe.send(("cannot start", str(sole(errors))))
        raise SystemExit(1) from None


def _end_with_the_parent() -> None:
    """A worker drains when its channel closes. This is for one that a plugin holds up."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(STOP_WAIT)
        os._exit(1)


class MetricsGatherer:
    def __init__(self, workers: Mapping[int, Channel]) -> None:
        self._workers = workers
        self._askers: list[Channel] = []
        self._owing: set[int] = set()
        self._metrics: dict[int, bytes] = {}
        self._deadline: asyncio.TimerHandle | None = None

    def gather_for(self, asker: Channel) -> None:
        self._askers.append(asker)
        if self._deadline is None:
            self._deadline = asyncio.get_running_loop().call_later(_PATIENCE, self._answer)
            for number in self._workers.keys() - self._owing:
                self._owing.add(number)
                self._workers[number].send("report metrics")

    def add(self, worker: int, metrics: bytes | None) -> None:
        """None says that the worker has ended."""
        self._owing.discard(worker)
        if self._deadline and metrics:
            self._metrics[worker] = metrics
        if not self._owing:
            self._answer()

    def _answer(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        for asker in self._askers:
            asker.send("all metrics", self._metrics)
        self._askers, self._metrics, self._deadline = [], {}, None


class SharedPort:
    """Workers that accept from one socket take turns badly: the first to wake takes a whole burst.

    So on Linux each gets a socket of its own, and the kernel deals the connections out. Elsewhere
    SO_REUSEPORT is missing or does not deal, and they share the one.
    """

    def __init__(self, listener: socket.socket) -> None:
        """`listener` was bound without SO_REUSEPORT, which proves that no other gateway has the port."""
        self._family, self._address = listener.family, listener.getsockname()
        self._held = listener
        if sys.platform == "linux":
            listener.close()
            self._held = self._bound()  # It never listens, and keeps the port while no worker does.

    def socket_for_a_worker(self, *, listening: bool) -> socket.socket:
        """One that is not yet `listening` is dealt nothing until its worker serves."""
        own = self._bound() if sys.platform == "linux" else self._held.dup()
        if listening:
            own.listen()
        return own

    def close(self) -> None:
        self._held.close()

    def _bound(self) -> socket.socket:
        bound = socket.socket(self._family)
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            bound.setsockopt(socket.SOL_SOCKET, option, True)
        if self._family == socket.AF_INET6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        bound.bind(self._address)
        return bound


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket, serve: Serve) -> None:
        self._serve = serve
        self._config = InForce(settings)
        self._count = settings.workers
        self._port = SharedPort(listener)
        self._processes: dict[int, multiprocessing.process.BaseProcess] = {}
        self._ready: dict[int, Channel] = {}
        self._unanswered_pings: dict[int, int] = {}
        self._missed_a_reload: set[int] = set()
        self._metrics = MetricsGatherer(self._ready)
        self._started, self._stopping, self._reload_wanted = (asyncio.Event() for _ in range(3))
        self._failure: str | None = None

    async def run(self, on_signal: OnSignal, reload_when_saved: bool) -> None:
        self._handle_signals(on_signal)
        supervising = [asyncio.create_task(self._supervise(number + 1)) for number in range(self._count)]
        others = [asyncio.create_task(self._pass_reloads_on())]
        if reload_when_saved:
            others.append(asyncio.create_task(watch_files(self._config.settings, self._reload_wanted)))
        await self._stopping.wait()
        self._port.close()
        for number, process in self._processes.items():
            if number in self._ready:
                self._ready[number].send("stop")
            else:
                process.terminate()
        await asyncio.wait(supervising, timeout=STOP_WAIT)
        self._kill_all()
        for task in (*supervising, *others):
            task.cancel()
        if self._failure:
            raise RegletaError(self._failure)

    async def _supervise(self, number: int) -> None:
        pause = _FIRST_PAUSE
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                why = await self._run_worker(number)
            except OSError as error:
                why = f"Cannot start worker {number}: {error.strerror}."
            if self._stopping.is_set():
                return
            if not self._started.is_set():
                self._failure = why
                self._stopping.set()
                return
            pause = _FIRST_PAUSE if time.monotonic() - began > _STEADY_AFTER else pause
            logger.error("Replacing worker %d in %.1f s. %s", number, pause, why)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _run_worker(self, number: int) -> str:
        """Returns why it ended."""
        spawning = multiprocessing.get_context("spawn")
        ours, theirs = spawning.Pipe()
        # Our copies close, so that the pipe and the socket end with the worker.
        with theirs, self._port.socket_for_a_worker(listening=not self._started.is_set()) as listener:
            process = spawning.Process(target=_work, args=(self._serve, self._config, listener, theirs))
            process.start()
        self._processes[number] = process
        complaint = await self._listen_until_frozen(number, Channel(ours))
        self._ready.pop(number, None)
        self._metrics.add(number, None)
        if complaint:
            process.kill()  # A plugin's thread could keep it alive.
        while process.is_alive():  # noqa: ASYNC110 - its pipe has closed, so this is brief
            await asyncio.sleep(0.01)
        del self._processes[number]
        self._missed_a_reload.discard(number)
        return complaint or f"Worker {number} ended with the exit code {process.exitcode}."

    async def _listen_until_frozen(self, number: int, channel: Channel) -> str | None:
        """It counts pings and not seconds, so that a pause of the whole machine condemns nobody."""
        self._unanswered_pings[number] = 0
        listening = asyncio.create_task(self._listen(number, channel))
        try:
            while self._unanswered_pings[number] < (
                _PINGS if number in self._ready else _PINGS_WHILE_STARTING
            ):
                # The first start may have to migrate a large store.
                if number in self._ready or self._started.is_set():
                    self._unanswered_pings[number] += 1
                    channel.send("ping")
                await asyncio.wait([listening], timeout=FROZEN_AFTER / _PINGS)
                if listening.done():
                    return listening.result()
        finally:
            listening.cancel()
        seconds = self._unanswered_pings[number] * FROZEN_AFTER / _PINGS
        return f"Worker {number} was frozen for {seconds:g} s. A plugin may have blocked its event loop."

    async def _listen(self, number: int, channel: Channel) -> str | None:
        async for subject, content in channel.messages():
            match subject:
                case "cannot start":
                    return str(content)
                case "pong":
                    self._unanswered_pings[number] = 0
                case "ready":
                    self._welcome(number, channel)
                case "settings in force" if content.last_reload >= (self._config.last_reload or 0):
                    self._config = content
                case "pass the reload on":
                    self._missed_a_reload |= self._processes.keys() - self._ready.keys()
                    for other in set(self._ready.values()) - {channel}:
                        other.send("reload")
                case "cancel":
                    for other in set(self._ready.values()) - {channel}:
                        other.send_cancellation(content)
                case "gather metrics":
                    self._metrics.gather_for(channel)
                case "own metrics":
                    self._metrics.add(number, content)
        return None

    def _welcome(self, number: int, channel: Channel) -> None:
        self._ready[number], self._unanswered_pings[number] = channel, 0
        if number in self._missed_a_reload:
            channel.send("reload")
        if len(self._ready) == self._count and not self._started.is_set():
            self._started.set()
            channel.send("print the banner")

    async def _pass_reloads_on(self) -> None:
        """To one worker, which the others follow, so that there is one row in the audit or one error."""
        await self._started.wait()
        while await self._reload_wanted.wait():
            if oldest := next(iter(self._ready.values()), None):
                self._reload_wanted.clear()
                oldest.send("reload and announce")
            await asyncio.sleep(_FIRST_PAUSE)

    def _handle_signals(self, on_signal: OnSignal) -> None:
        on_signal("SIGTERM", self._stopping.set)
        on_signal("SIGINT", lambda: self._kill_all() if self._stopping.is_set() else self._stopping.set())
        on_signal("SIGHUP", self._reload_wanted.set)

    def _kill_all(self) -> None:
        for process in self._processes.values():
            process.kill()
