"""The two ways in which a throwaway server goes away for a while."""

import signal
from contextlib import contextmanager, suppress

import psutil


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
        server.suspend()
        family = [server, *server.children()]
        try:
            _signal_each(family, signal.SIGSTOP)
            yield
        finally:
            _signal_each(family, signal.SIGCONT)


def _signal_each(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
