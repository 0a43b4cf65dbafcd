"""The ways to launch: a gateway on HTTP or stdio, a parent with its workers, or a bridge to another gateway.

Each imports what it needs as it runs, so a parent and a bridge load no gateway.
"""

import errno
import socket
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from regleta.app import gc_tuning
from regleta.app.process import import_sdk, on_signal, run, start_logs
from regleta.errors import ConfigError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from regleta.app.gateway import Gateway
    from regleta.features.cluster.worker import Worker
    from regleta.features.cluster.workers import InForce
    from regleta.settings import Settings


def new_gateway(settings: "Settings", log_level: str, *, serving: bool = False) -> "Gateway":
    import_sdk()
    from regleta.app.gateway import Gateway
    from regleta.features.relocation.detection import Relocation
    from regleta.system import raise_file_limit

    raise_file_limit()
    gc_tuning.overlook_the_libraries()
    secrets = start_logs(settings, log_level, serving=serving)
    Relocation(settings).check(serving=serving)
    with redirect_stdout(sys.stderr):
        return Gateway(settings, secrets, serving=serving)


def launch_http(settings: "Settings", *, reload: bool) -> None:
    listener = _bind(settings.host, settings.port)
    if settings.workers == 1:
        return _serve_http(settings, listener, reload=reload)
    from regleta.features.cluster.workers import Supervisor

    start_logs(settings, settings.log_level)
    gc_tuning.resume()
    return run(Supervisor(settings, listener, _serve_as_worker).run(on_signal, reload))


def launch_stdio(settings: "Settings", agent: str, mounts: str | None, *, reload: bool) -> None:
    import_sdk()
    from regleta.app.serving import serve_stdio
    from regleta.transports.messages import claim_wire
    from regleta.transports.paths import checked_mounts

    narrowing = None if mounts is None else checked_mounts(mounts)
    wire = claim_wire()
    gateway = new_gateway(settings, settings.log_level, serving=True)
    caller = gateway.agents.named(agent)._replace(mounts=narrowing)
    gateway.agents.remember_keys()
    run(serve_stdio(gateway, caller, wire, reload))


def launch_bridge(url: str, key: str | None) -> None:
    from regleta.features.clients.bridge.relaying import relay
    from regleta.transports.messages import claim_wire

    run(relay(claim_wire(), url, key))


def _serve_as_worker(config: "InForce", listener: socket.socket, pipe: "Connection") -> None:
    gc_tuning.pause_until_serving()
    import_sdk()
    from regleta.features.cluster.worker import Worker

    _serve_http(config.settings, listener, worker=Worker(pipe, config.last_reload))


def _serve_http(
    settings: "Settings", listener: socket.socket, *, reload: bool = False, worker: "Worker | None" = None
) -> None:
    import_sdk()
    from regleta.app.serving import serve_http

    gateway = new_gateway(settings, settings.log_level, serving=True)
    gateway.agents.check_usable()
    gateway.agents.remember_keys()
    run(serve_http(gateway, listener, sys.stdout, reload, worker))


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
