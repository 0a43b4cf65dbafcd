"""`regleta serve`."""

import errno
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regleta.app import gc_tuning
from regleta.cli import options
from regleta.cli.local import new_gateway, run, start_logs
from regleta.errors import ConfigError, suggestion

if TYPE_CHECKING:
    from regleta.settings import Settings


def serve(
    stdio: Annotated[bool, typer.Option("--stdio/--http", help="The transport.")] = False,
    agent: Annotated[str | None, typer.Option(help="Who calls on stdio. Default: anonymous.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 3001. 0 takes a free one.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that share the port. Default: 1.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where to store data.")] = None,
    log_level: Annotated[str | None, typer.Option(help="debug, info, warn or error.")] = None,
    reload: Annotated[bool, typer.Option("--reload", help="Reload the config when it is saved.")] = False,
    url: Annotated[str | None, typer.Option(help="With --stdio: relay to the gateway at this URL.")] = None,
    key: options.Key = None,
    config: options.Config = None,
) -> None:
    """Run the gateway."""
    if url is not None:
        if not stdio or host or port is not None or workers or data_dir or reload:
            raise ConfigError(
                "--url relays to a gateway that runs elsewhere. It goes with --stdio, "
                "and not with --host, --port, --workers, --data-dir or --reload."
            )
        return _bridge(options.checked_url(url), _key_of(agent, config) if agent else key)
    gc_tuning.pause_until_serving()
    from regleta.features.cluster.scaling import check_scaling
    from regleta.settings import load_settings

    if agent and not stdio:
        raise ConfigError("--agent goes with --stdio. Over HTTP, each caller's key says who it is.")
    # Stdio is one process with one client, whatever the config says about serving HTTP.
    flags = {"workers": 1, "legacy_sessions": False} if stdio else {"workers": workers}
    settings = load_settings(
        config, host=host, port=port, data_dir=data_dir and data_dir.absolute(), log_level=log_level, **flags
    )
    check_scaling(settings)
    if settings.workers > 1:
        return _supervise(settings, reload)
    if stdio:
        from regleta.app.serving import serve_stdio
        from regleta.transports.stdio import claim_wire

        wire = claim_wire()
        gateway = new_gateway(settings, settings.log_level, serving=True)
        caller = gateway.directory.named(agent or "anonymous")
        serving = serve_stdio(gateway, caller.name, wire, reload)
    else:
        listener = _bind(settings.host, settings.port)
        from regleta.app.serving import serve_http

        gateway = new_gateway(settings, settings.log_level, serving=True)
        gateway.directory.check_usable()
        serving = serve_http(gateway, listener, sys.stdout, reload)
    gateway.directory.remember_keys()
    return run(serving)


def _supervise(settings: "Settings", reload: bool) -> None:
    from regleta.features.cluster.workers import Supervisor

    listener = _bind(settings.host, settings.port)
    start_logs(settings, settings.log_level)
    gc_tuning.resume()
    run(Supervisor(settings, listener).run(reload))


def _bridge(url: str, key: str | None) -> None:
    from regleta.features.clients.bridge.relaying import relay
    from regleta.transports.stdio import claim_wire

    run(relay(claim_wire(), url, key))


def _key_of(agent: str, config: Path | None) -> str:
    from regleta.settings import load_settings

    settings = load_settings(config)
    if key := settings.keys().get(agent):
        return key
    raise ConfigError(
        f"The config has no key for the agent {agent!r}.{suggestion(agent, settings.keys().keys())} "
        "For a key that was issued, leave --agent out and set REGLETA_KEY."
    )


def _bind(host: str, port: int) -> socket.socket:
    """Done before the slow imports, so that a taken port is reported at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {port} on {host} is already in use. Stop what uses it, or choose another with --port."
            ) from None
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
