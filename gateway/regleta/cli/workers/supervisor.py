"""The parent: it starts the workers, replaces those that die or freeze, and passes signals and figures on."""

import asyncio
import logging
import multiprocessing
import socket
import time
from contextlib import suppress

from regleta.cli.workers.channel import Channel
from regleta.cli.workers.entry import STOP_WAIT, InForce, work
from regleta.cli.workers.figures import Gathering
from regleta.cli.workers.port import SharedPort
from regleta.errors import RegletaError
from regleta.settings import Settings
from regleta.settings.watching import watch_files
from regleta.signals import on_signal

FROZEN_AFTER = 48.0

_PINGS, _PINGS_WHILE_STARTING = 12, 60
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10
_STEADY_AFTER = 30

logger = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._config = InForce(settings)
        self._count = settings.workers
        self._port = SharedPort(listener)
        self._processes: dict[int, multiprocessing.process.BaseProcess] = {}
        self._ready: dict[int, Channel] = {}
        self._unanswered_pings: dict[int, int] = {}
        self._missed_a_reload: set[int] = set()
        self._figures = Gathering(self._ready)
        self._started, self._stopping, self._reload_wanted = (asyncio.Event() for _ in range(3))
        self._failure: str | None = None

    async def run(self, reload_when_saved: bool) -> None:
        self._handle_signals()
        keepers = [asyncio.create_task(self._keep(number + 1)) for number in range(self._count)]
        chores = [asyncio.create_task(self._pass_reloads_on())]
        if reload_when_saved:
            chores.append(asyncio.create_task(watch_files(self._config.settings, self._reload_wanted)))
        await self._stopping.wait()
        self._port.close()
        for number, process in self._processes.items():
            if number in self._ready:
                self._ready[number].send("stop")
            else:
                process.terminate()
        await asyncio.wait(keepers, timeout=STOP_WAIT)
        self._kill_all()
        for task in (*keepers, *chores):
            task.cancel()
        if self._failure:
            raise RegletaError(self._failure)

    async def _keep(self, number: int) -> None:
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
            process = spawning.Process(target=work, args=(self._config, listener, theirs))
            process.start()
        self._processes[number] = process
        complaint = await self._listen_until_frozen(number, Channel(ours))
        self._ready.pop(number, None)
        self._figures.add(number, None)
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
                case "gather figures":
                    self._figures.gather_for(channel)
                case "own figures":
                    self._figures.add(number, content)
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

    def _handle_signals(self) -> None:
        on_signal("SIGTERM", self._stopping.set)
        on_signal("SIGINT", lambda: self._kill_all() if self._stopping.is_set() else self._stopping.set())
        on_signal("SIGHUP", self._reload_wanted.set)

    def _kill_all(self) -> None:
        for process in self._processes.values():
            process.kill()
