"""A worker's side of the channel: it does what the parent asks, and does not outlive it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection

import anyio

from regleta.features.cluster.reloads import SharedReloads
from regleta.features.cluster.workers import Channel, InForce
from regleta.settings import Settings
from regleta.transports.exchange import Cancellations


class Worker:
    def __init__(self, pipe: Connection, last_reload: int | None) -> None:
        self.last_reload = last_reload
        self._channel = Channel(pipe)
        self._gathered: asyncio.Future[dict[int, bytes]] | None = None

    async def obey(
        self,
        reloads: SharedReloads,
        cancellations: Cancellations,
        own_metrics: Callable[[], Awaitable[bytes]],
        print_banner: Callable[[], None],
        reload_wanted: asyncio.Event,
    ) -> None:
        async def report_metrics() -> None:
            self._channel.send("own metrics", await own_metrics())

        async with anyio.create_task_group() as tasks:
            if self.last_reload is None:  # A replacement's settings may be older than the parent's by now.
                reloads.report()
            cancellations.forward_through(self._channel.send_cancellation)
            self._channel.send("ready")
            async for subject, content in self._channel.messages():
                match subject:
                    case "print the banner":
                        print_banner()
                    case "reload and announce":
                        reload_wanted.set()
                    case "reload":
                        tasks.start_soon(reloads.follow_reload)
                    case "report metrics":
                        tasks.start_soon(report_metrics)
                    case "all metrics" if self._gathered:
                        self._gathered.set_result(content)
                        self._gathered = None
                    case "cancel":
                        cancellations.cancel_here(content)
                    case "ping":
                        self._channel.send("pong")
                    case "stop":
                        signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)

    async def metrics_of_all(self) -> dict[int, bytes]:
        if self._gathered is None:
            self._gathered = asyncio.get_running_loop().create_future()
            self._channel.send("gather metrics")
        return await asyncio.shield(self._gathered)

    def report(self, settings: Settings, last_reload: int, pass_on: bool) -> None:
        self._channel.send("settings in force", InForce(settings, last_reload))
        if pass_on:
            self._channel.send("pass the reload on")
