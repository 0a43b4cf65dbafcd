"""An HTTP server in a thread, whose answers a test can hold back."""

import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer


class HeldServer(ThreadingHTTPServer):
    """Its handler waits for `answering`."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.answering = threading.Event()
        self.answering.set()

    @contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                self.answering.set()
                self.shutdown()
