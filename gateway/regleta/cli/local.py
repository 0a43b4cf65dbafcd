"""The gateway of the local config, for a command to use."""

import signal
import sys
from collections.abc import Coroutine
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from regleta.app import gc_tuning

if TYPE_CHECKING:
    from regleta.masking import Secrets
    from regleta.runtime.gateway import Gateway
    from regleta.settings import Settings

T = TypeVar("T")


def start_logs(settings: "Settings", level: str, *, serving: bool = True) -> "Secrets":
    from regleta.app.stderr import unblock_stderr
    from regleta.logs import configure_logs
    from regleta.masking import Secrets

    secrets = Secrets(settings.secrets())
    if serving:
        unblock_stderr()
    configure_logs(level, as_json=settings.env == "production", secrets=secrets)
    return secrets


def new_gateway(settings: "Settings", log_level: str, *, serving: bool = False) -> "Gateway":
    from regleta.features.relocation.detection import Relocation
    from regleta.runtime.gateway import Gateway
    from regleta.system import raise_file_limit

    raise_file_limit()
    gc_tuning.overlook_the_libraries()
    secrets = start_logs(settings, log_level, serving=serving)
    Relocation(settings).check(serving=serving)
    with redirect_stdout(sys.stderr):
        return Gateway(settings, secrets, serving=serving)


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


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on the fastest event loop, with what plugins print kept out of the command's output."""
    import asyncio

    with redirect_stdout(sys.stderr):
        if sys.platform == "win32":
            return asyncio.run(main)
        import uvloop

        return uvloop.run(main)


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
