"""Where a worker's process begins. The parent imports this too, so the gateway is imported late."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

from regleta import garbage
from regleta.cli.local import new_gateway, run
from regleta.errors import RegletaError, sole
from regleta.settings import Settings

STOP_WAIT = 9.8


@dataclass(frozen=True)
class InForce:
    """A replacement starts from these, because the file may by now be broken or half edited."""

    settings: Settings
    last_reload: int | None = None


def work(config: InForce, listener: socket.socket, pipe: Connection) -> None:
    garbage.pause_until_serving()
    # A terminal signals the whole group, and the parent answers for a worker that is still starting.
    for name in ("SIGINT", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        # Held by a stdio server, they would stay open after this process had died.
        for descriptor in (listener.fileno(), pipe.fileno()):
            os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    from regleta.app.serving import serve_http
    from regleta.cli.workers.worker import Worker

    try:
        gateway = new_gateway(config.settings, config.settings.log_level, serving=True)
        gateway.directory.check_usable()
        gateway.directory.remember_keys()
        run(serve_http(gateway, listener, sys.stdout, False, Worker(gateway, pipe, config.last_reload)))
    except* RegletaError as errors:
        pipe.send(("cannot start", str(sole(errors))))
        raise SystemExit(1) from None


def _end_with_the_parent() -> None:
    """A worker drains when its channel closes. This is for one that a plugin holds up."""
    if parent := multiprocessing.parent_process():
        parent.join()
        time.sleep(STOP_WAIT)
        os._exit(1)
