"""`regleta serve`: start, say so, serve, stop."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TextIO

import anyio
import anyio.to_thread
import uvicorn

from regleta import __version__
from regleta.app import gc_tuning
from regleta.app.asgi import build_mcp, build_web_app
from regleta.app.connections import Connection, Connections
from regleta.app.gateway import Gateway
from regleta.app.process import on_signal, scaling_warnings
from regleta.calls import Caller
from regleta.errors import ConfigError
from regleta.logs import printable
from regleta.settings.sources import watch_files
from regleta.transports.messages import Wire
from regleta.transports.stdio import Stdio

if TYPE_CHECKING:
    from regleta.features.cluster.worker import Worker

CALLS_GRACE = 8.0
RESPONSES_GRACE = CALLS_GRACE + 0.2
_LAST_RESORT = 9.7

# Most clients list once, so the first listing should be whole; but a slow mount may not hold up the rest.
START_WAIT = 3
_THREADS = 1024

logger = logging.getLogger(__name__)


def stop_on_signals() -> anyio.Event:
    """An event that SIGTERM or Ctrl-C sets. A second Ctrl-C does not wait."""
    loop = asyncio.get_running_loop()
    stopping = anyio.Event()
    start_countdown = _last_resort()

    def handle(number: int, _: object) -> None:
        if stopping.is_set() and number == signal.SIGINT:
            os._exit(128 + number)
        start_countdown()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stopping.set)

    # Not loop.add_signal_handler, which Windows lacks.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stopping


async def close_when(
    stopping: anyio.Event, gateway: Gateway, close: Callable[[], None] | None = None
) -> None:
    await stopping.wait()
    signal.raise_signal(signal.SIGTERM)  # The end of stdin sets the event too, and needs the same countdown.
    logger.info("Stopping once the calls in flight have finished.")
    gateway.begin_closing(CALLS_GRACE, in_all=_LAST_RESORT - 0.5)
    if close:
        close()


def _last_resort() -> Callable[[], None]:
    """Returns what starts the countdown to the exit.

    A plugin may block the event loop, or leave a thread that Python would wait for. The countdown's own
    thread starts now, as a process that is out of memory can start none.
    """
    held = threading.Lock()
    held.acquire()

    def count_down() -> None:
        try:
            held.acquire()
            time.sleep(_LAST_RESORT)
        finally:
            os._exit(0)

    def start() -> None:
        if held.locked():
            held.release()

    threading.Thread(target=count_down, name="last resort", daemon=True).start()
    return start


def reload_on_hangup() -> asyncio.Event:
    """An event that SIGHUP sets."""
    wanted = asyncio.Event()
    on_signal("SIGHUP", wanted.set)
    return wanted


async def keep_reloading(gateway: Gateway, wanted: asyncio.Event, when_saved: bool) -> None:
    async with anyio.create_task_group() as tasks:
        if when_saved:
            tasks.start_soon(watch_files, gateway.settings, wanted)
        while await wanted.wait():
            wanted.clear()
            with suppress(ConfigError):  # It has been logged.
                await gateway.operations.reload(gateway.administration())


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # With uvicorn's handlers, sse-starlette would cut off the calls of sessions at the signal.
        yield


async def serve_http(
    gateway: Gateway,
    listener: socket.socket,
    banner: TextIO,
    when_saved: bool,
    worker: "Worker | None" = None,
) -> None:
    stopping, reload_wanted = stop_on_signals(), reload_on_hangup()
    mcp, connections = build_mcp(gateway), Connections(gc_tuning.Collector())
    config = uvicorn.Config(
        build_web_app(gateway, mcp, worker.metrics_of_all if worker else None),
        http=partial(Connection, connections),  # type: ignore[arg-type]
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than a load balancer's usual 60 s, so that it closes first.
        timeout_graceful_shutdown=RESPONSES_GRACE,  # type: ignore[arg-type]
    )
    server = _Uvicorn(config)

    def close() -> None:
        mcp.close_streams()
        server.should_exit = True

    async with gateway, mcp.running(), anyio.create_task_group() as tasks:
        reloads = await (
            gateway.join_the_others(worker.last_reload, worker.report)
            if worker
            else gateway.join_the_others()
        )
        await gateway.start(wait=0)
        plugins = [name for name, mount in gateway.mounts.items() if mount.config.plugin]
        await gateway.start(only=plugins, wait=START_WAIT)
        tasks.start_soon(close_when, stopping, gateway, close)
        tasks.start_soon(keep_reloading, gateway, reload_wanted, when_saved)
        tasks.start_soon(reloads.follow, gateway.features.relayed_reload)
        tasks.start_soon(connections.drop_stalled)
        url = _url(gateway.settings.host, listener)
        print_banner = partial(_announce, gateway, f"{url}/mcp", banner, console=f"{url}/admin")
        if worker:
            from regleta.app.web import metrics_of

            tasks.start_soon(
                worker.obey,
                reloads,
                gateway.cancellations,
                metrics_of(gateway).packed,
                print_banner,
                reload_wanted,
            )
        else:
            print_banner()
        gc_tuning.resume()
        _give_every_slot_a_thread()
        await server.serve([listener])
        tasks.cancel_scope.cancel()


async def serve_stdio(gateway: Gateway, caller: Caller, wire: Wire, when_saved: bool) -> None:
    stopping, reload_wanted = stop_on_signals(), reload_on_hangup()
    async with gateway, anyio.create_task_group() as tasks:
        # On SQLite it is a client's own process, which an admin's reload elsewhere should not disturb.
        if gateway.settings.database_url:
            reloads = await gateway.join_the_others(owns_keys=False)
            tasks.start_soon(reloads.follow, gateway.features.relayed_reload)
        await gateway.start(wait=START_WAIT)
        tasks.start_soon(close_when, stopping, gateway)
        tasks.start_soon(keep_reloading, gateway, reload_wanted, when_saved)
        _announce(gateway, f"stdio, as the agent {caller.agent}", sys.stderr)
        gc_tuning.resume()
        await Stdio(gateway.handlers(), caller, wire, stopping, gc_tuning.Collector().request_ended).serve()
        tasks.cancel_scope.cancel()


def _give_every_slot_a_thread() -> None:
    """Synchronous tools share anyio's 40 threads in order of arrival, so one agent could hold them all."""
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS


def _url(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _announce(gateway: Gateway, address: str, stream: TextIO, console: str | None = None) -> None:
    reports = gateway.reports()
    width = max((len(report.name) for report in reports), default=0)
    lines = [
        f"Regleta {__version__} on {address}",
        *([f"Console: {console}"] if console else []),
        *([f"Workers: {gateway.settings.workers}"] if gateway.settings.workers > 1 else []),
        f"Config: {gateway.settings.file or 'none; write regleta.toml to mount your own data'}",
        f"Data folder: {gateway.data_folder.path}",
        f"Access: {'open to anyone on this machine' if gateway.agents.is_open else 'by agent'}",
        "Mounts:" if reports else "Mounts: none",
        *(f"  {report.name:<{width}}  {report.state:<8}  {report.summary}".rstrip() for report in reports),
    ]
    if gateway.settings.env == "production":
        for line in lines:
            logger.info("%s", line.strip())
    else:
        print(*map(printable, lines), sep="\n", file=stream, flush=True)
    for warning in (*gateway.settings.warnings, *(scaling_warnings(gateway.settings) if console else ())):
        logger.warning("%s", warning)
