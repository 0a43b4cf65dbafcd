"""Sets up the process that a gateway runs in: its logs, SDK, event loop and signals. Quick to import."""

import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from regleta.masking import Secrets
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


def import_sdk() -> None:
    """Has each of the SDK's hundreds of models built at its first use, which most never see.

    The SDK has no such option, but its models inherit pydantic's default. So call this before any thread
    starts, and before anything else imports the SDK.
    """
    from pydantic import BaseModel, RootModel, TypeAdapter

    # Adapters have no default to inherit. If pydantic renames this, they are only built early again.
    usual = getattr(TypeAdapter, "_defer_build", False)
    TypeAdapter._defer_build = True  # type: ignore[assignment, method-assign]
    for base in (BaseModel, RootModel):
        base.model_config["defer_build"] = True
    try:
        import_module("mcp")
    finally:
        TypeAdapter._defer_build = usual  # type: ignore[assignment, method-assign]
        for base in (BaseModel, RootModel):
            del base.model_config["defer_build"]


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on the fastest event loop, with what plugins print kept out of the command's output."""
    import asyncio

    with redirect_stdout(sys.stderr):
        if sys.platform == "win32":
            return asyncio.run(main)
        import uvloop

        return uvloop.run(main)


def on_signal(name: str, handle: Callable[[], None]) -> None:
    """Handle it in the event loop. Windows lacks `loop.add_signal_handler`, and some signals."""
    import asyncio

    loop = asyncio.get_running_loop()
    if number := getattr(signal, name, None):
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(handle))


def check_settings(settings: "Settings") -> None:
    """Raises `ConfigError` for settings that cannot work when several processes serve."""
    if settings.workers > 1 or settings.redis_url:
        from regleta.features.cluster.scaling import check_scaling

        check_scaling(settings)


def scaling_warnings(settings: "Settings") -> list[str]:
    if settings.workers > 1 or settings.redis_url:
        from regleta.features.cluster import scaling

        return list(scaling.scaling_warnings(settings))
    return []
