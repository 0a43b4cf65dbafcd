"""The connections to one origin. The mount's `max_concurrency` bounds those that calls are using."""

import asyncio
import socket
import ssl
import time
from asyncio.staggered import staggered_race
from contextlib import ExitStack
from functools import partial
from typing import Any

import httpx2

from regleta.upstream.transport import NotRun
from regleta.upstream.web.client import CONNECT_TIMEOUT, KEEP_ALIVE, unreachable
from regleta.upstream.web.connection import Connection

_NEXT_ADDRESS_AFTER = 0.25


class Pool:
    def __init__(self, url: httpx2.URL, tls: ssl.SSLContext | None, most_idle: int) -> None:
        self._url = url
        self._tls = tls
        self._most_idle = most_idle
        self._open: set[Connection] = set()
        self._idle_until: dict[Connection, float] = {}
        self._sweep: asyncio.TimerHandle | None = None
        self._closed = False

    def idle_connection(self) -> Connection | None:
        """The last one used, so that those which a burst left over expire."""
        while self._idle_until:
            connection, until = self._idle_until.popitem()
            if time.monotonic() < until and connection.is_usable():
                return connection
            connection.close()
        return None

    async def new_connection(self) -> Connection:
        host = self._url.raw_host.decode()
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                _, connection = await asyncio.get_running_loop().create_connection(
                    partial(Connection, self._keep, self._forget),
                    sock=await _dial(host, self._url.port or (443 if self._tls else 80)),
                    ssl=self._tls,
                    server_hostname=host if self._tls else None,
                )
        except (OSError, UnicodeError) as error:
            raise unreachable(self._url, error) from None
        if self._closed or connection.is_closed():
            connection.close()
            raise NotRun("The connection was closed as soon as it was made.")
        self._open.add(connection)
        return connection

    def close(self) -> None:
        self._closed = True
        if self._sweep:
            self._sweep.cancel()
        for connection in list(self._open):
            connection.close()

    def _keep(self, connection: Connection) -> None:
        if len(self._idle_until) >= self._most_idle:
            connection.close()
            return
        self._idle_until[connection] = time.monotonic() + KEEP_ALIVE
        if self._sweep is None:
            self._close_expired()

    def _forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._idle_until.pop(connection, None)

    def _close_expired(self) -> None:
        now = time.monotonic()
        for connection in [it for it, until in self._idle_until.items() if until <= now]:
            connection.close()
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(KEEP_ALIVE, self._close_expired) if self._idle_until else None


async def _dial(host: str, port: int) -> socket.socket:
    """Races the host's addresses, as uvloop does not: one that never answers must not hide the others."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    with ExitStack() as connected:  # A race that is cancelled just after it is won drops its winner.
        attempts = [partial(_reach, family, address, connected) for family, *_, address in found]
        reached, _, errors = await staggered_race(attempts, _NEXT_ADDRESS_AFTER)
        if not isinstance(reached, socket.socket):
            raise errors[-1] or OSError()
        connected.pop_all()
    return reached


async def _reach(family: int, address: Any, connected: ExitStack) -> socket.socket:
    # asyncio turns Nagle's delay off only for a socket that names its protocol.
    reaching = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        reaching.setblocking(False)
        await asyncio.get_running_loop().sock_connect(reaching, address)
    except BaseException:
        reaching.close()
        raise
    return connected.enter_context(reaching)
