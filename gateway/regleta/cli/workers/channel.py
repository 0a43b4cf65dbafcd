"""The pipe between the parent and one worker, which also tells each when the other is gone."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, Literal

Subject = Literal[
    # To a worker.
    "print the banner",
    "reload and announce",
    "reload",
    "report figures",
    "all figures",
    "ping",
    "stop",
    # To the parent.
    "cannot start",
    "ready",
    "settings in force",
    "pass the reload on",
    "gather figures",
    "own figures",
    "pong",
    # Either way.
    "cancel",
]
Message = tuple[Subject, Any]

_MOST_QUEUED = 1000


class Channel:
    """Threads do the waiting, as no event loop can watch a pipe on every system.

    Few messages are ever queued: each side has one request for figures open at most, a worker that leaves
    a dozen pings unanswered is replaced, cancellations are dropped past a limit, and the rest are rare.
    """

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._outgoing: SimpleQueue[Message | None] = SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()

    def send(self, subject: Subject, content: Any = None) -> None:
        self._outgoing.put((subject, content))

    def send_cancellation(self, request: str) -> None:
        if self._outgoing.qsize() < _MOST_QUEUED:
            self.send("cancel", request)

    async def messages(self) -> AsyncIterator[Message]:
        """Until the other side is gone."""
        loop = asyncio.get_running_loop()
        incoming = asyncio.Queue[Message | None]()

        def read() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                with suppress(EOFError, OSError):
                    while True:
                        loop.call_soon_threadsafe(incoming.put_nowait, self._pipe.recv())
                loop.call_soon_threadsafe(incoming.put_nowait, None)
            self._outgoing.put(None)

        threading.Thread(target=read, daemon=True).start()
        while message := await incoming.get():
            yield message

    def _write(self) -> None:
        with suppress(OSError):
            while message := self._outgoing.get():
                self._pipe.send(message)
