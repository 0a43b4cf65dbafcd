"""A worker's side of the channel: it does what the parent asks, and does not outlive it."""

import asyncio
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection

import anyio

from regleta.admin.metrics import own_figures
from regleta.app.reloads import follow_reload
from regleta.features.cluster.announcements import RELOAD
from regleta.features.cluster.workers import Channel, InForce
from regleta.runtime.gateway import Gateway


class Worker:
    def __init__(self, gateway: Gateway, pipe: Connection, last_reload: int | None) -> None:
        self.last_reload = last_reload
        self._gateway = gateway
        self._channel = Channel(pipe)
        self._gathered: asyncio.Future[dict[int, bytes]] | None = None

    async def obey(self, print_banner: Callable[[], None], reload_wanted: asyncio.Event) -> None:
        async with anyio.create_task_group() as tasks:
            self._gateway.upkeep.announcements.after_reload = self._report_settings
            if self.last_reload is None:  # A replacement's settings may be older than the parent's by now.
                self._report_settings(untold=False)
            cancellations = self._gateway.admission.cancellations
            cancellations.forwarders.append(self._channel.send_cancellation)
            self._channel.send("ready")
            async for subject, content in self._channel.messages():
                match subject:
                    case "print the banner":
                        print_banner()
                    case "reload and announce":
                        reload_wanted.set()
                    case "reload":
                        tasks.start_soon(follow_reload, self._gateway)
                    case "report figures":
                        tasks.start_soon(self._report_figures)
                    case "all figures" if self._gathered:
                        self._gathered.set_result(content)
                        self._gathered = None
                    case "cancel":
                        cancellations.cancel_here(content)
                    case "ping":
                        self._channel.send("pong")
                    case "stop":
                        signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)

    async def figures_of_all(self) -> dict[int, bytes]:
        if self._gathered is None:
            self._gathered = asyncio.get_running_loop().create_future()
            self._channel.send("gather figures")
        return await asyncio.shield(self._gathered)

    async def _report_figures(self) -> None:
        self._channel.send("own figures", await own_figures(self._gateway))

    def _report_settings(self, untold: bool) -> None:
        last_reload = self._gateway.upkeep.announcements.seen.get(RELOAD, 0)
        self._channel.send("settings in force", InForce(self._gateway.settings, last_reload))
        if untold:
            self._channel.send("pass the reload on")
