"""The two ways in which a throwaway server goes away for a while."""

import signal
from contextlib import contextmanager, suppress

import psutil

from tests.support.processes import eventually


class Interruptible:
    """For a server with `start()`, `stop()` and a `_process`."""

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open and nothing is answered, as when the network is cut."""
        server = psutil.Process(self._process.pid)
        family = [server]
        try:
            # A signal takes a moment, in which the server may start one more process.
            while awake := [it for it in (server, *server.children(recursive=True)) if _is_awake(it)]:
                family += awake
                _signal_each(awake, signal.SIGSTOP)
                eventually(lambda: not any(map(_is_awake, awake)))
            yield
        finally:
            _signal_each(family, signal.SIGCONT)


def _is_awake(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    return False


def _signal_each(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
