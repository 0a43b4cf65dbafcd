"""The gateway of the local config, for a command to use."""

import logging
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from regleta.app.launch import new_gateway
from regleta.app.process import run, start_logs

if TYPE_CHECKING:
    from regleta.admin.administration import Administration
    from regleta.admin.reports import MountReport
    from regleta.app.gateway import Gateway
    from regleta.settings import MountConfig, Settings

T = TypeVar("T")

EVERY_ROW = 2**31
START_WAIT = 10


def local_gateway(config: Path | None) -> "Gateway":
    """For a command with an answer to print: it logs less than `serve`, unless a level is set."""
    from regleta.settings import load_settings

    settings = load_settings(config)
    return new_gateway(settings, "debug" if settings.log_level == "debug" else "warn")


def say_which_data_folder(gateway: "Gateway") -> None:
    """A command that is run in the wrong folder would otherwise change the wrong store in silence."""
    if not (gateway.settings.file or gateway.settings.data_dir or gateway.settings.database_url):
        where = gateway.data_folder.path
        print(f"Using {where}. A gateway with a regleta.toml has a data folder of its own.", file=sys.stderr)


def command_settings(config: Path | None, data_dir: Path | None) -> "Settings":
    """For a command that needs no gateway. It starts the logs."""
    from regleta.settings import load_settings

    settings = load_settings(config, data_dir=data_dir and data_dir.absolute())
    start_logs(settings, "warn", serving=False)
    return settings


def as_admin(
    config: Path | None,
    agent: str | None,
    work: Callable[["Gateway", "Administration"], Awaitable[T]],
    *,
    or_approver: bool = False,
) -> T:
    """Do an admin's work on the store that the running gateways share."""
    gateway = local_gateway(config)
    say_which_data_folder(gateway)

    async def with_the_gateway() -> T:
        async with gateway:
            admin = gateway.administration(gateway.agents.named(agent or "admin"))
            require = admin.require_approver if or_approver else admin.require_admin
            require("request", "the command line")
            return await work(gateway, admin)

    return run(with_the_gateway())


def administer(
    config: Path | None,
    agent: str | None,
    work: Callable[["Administration"], Awaitable[T]],
    start: Callable[["MountConfig"], bool] | None = None,
) -> T:
    """`as_admin` for a feature, which sees no gateway. `start` picks the mounts to start first."""

    async def start_and_work(gateway: "Gateway", admin: "Administration") -> T:
        if start:
            await gateway.probe([name for name, it in gateway.mounts.items() if start(it.config)], START_WAIT)
        return await work(admin)

    return as_admin(config, agent, start_and_work)


def try_mount(name: str, config: "MountConfig", secrets: Iterable[str]) -> tuple["MountReport", list[str]]:
    """Starts it once, in a gateway that leaves nothing behind. Gives its report and its tools' names."""
    from regleta.app.gateway import Gateway
    from regleta.masking import Secrets
    from regleta.settings import Settings

    async def start(gateway: Gateway) -> tuple["MountReport", list[str]]:
        async with gateway:
            await gateway.start()
            tools = gateway.mounts[name].listing.tools
            return gateway.reports()[0], list(map(gateway.secrets.mask, tools))

    logging.disable()  # The report says what the log would.
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(plugins=[], mounts={name: config}, data_dir=Path(folder))
        return run_call(start(Gateway(settings, Secrets([*settings.secrets(), *secrets]))))


def run_call(main: Coroutine[Any, Any, T]) -> T:
    """Like `run`, but SIGTERM cancels as Ctrl-C does, so that a call that is cut off still leaves its row."""
    import asyncio

    async def until_terminated() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(main)
        before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            return await task
        finally:
            signal.signal(signal.SIGTERM, before)

    try:
        return run(until_terminated())
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None
