"""Connections, opened when a call needs one, so that a call learns at once why the server is away."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import psycopg

from regleta_sql.adapters.postgres.address import connection_string
from regleta_sql.adapters.postgres.messages import explain
from regleta_sql.adapters.postgres.session import ServerError, Session
from regleta_sql.adapters.slots import Slots
from regleta_sql.domain.errors import SqlError

MAX_CONNECTIONS = 20
_MOST_IDLE = 10
_STALE_SECONDS = 3


class Pool:
    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[Session] = []
        self._slots = Slots(MAX_CONNECTIONS)
        self._closed = False

    @asynccontextmanager
    async def transaction(self, timeout: float, *, writing: bool = False) -> AsyncIterator[Session]:
        """A clean session in a transaction, which is rolled back unless the caller commits it."""
        async with self._slots.held(), self.own_transaction(timeout, writing=writing) as session:
            yield session

    @asynccontextmanager
    async def own_transaction(self, timeout: float, *, writing: bool = False) -> AsyncIterator[Session]:
        """Takes no slot: the health check and the schema serve all callers, and wait for none of them."""
        try:
            session = await self._reuse(timeout, writing) or await self._connect(timeout, writing)
            try:
                yield session
            finally:
                if await session.reset():
                    self._idle.append(session)
                if self._closed:
                    self.close()
                elif len(self._idle) > _MOST_IDLE:
                    self._idle.pop(0).close()
        except ServerError as error:
            raise explain(error) from error
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise SqlError(f"PostgreSQL cannot be reached: {cause}") from None

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    async def _reuse(self, timeout: float, writing: bool) -> Session | None:
        if not self._idle:
            return None
        session = self._idle.pop()
        try:
            with anyio.fail_after(_STALE_SECONDS):
                return await _begin(session, timeout, writing)
        except (psycopg.Error, ServerError, TimeoutError):
            # A restart or a firewall that ended this connection has ended the older ones too.
            self._drop_idle()
            return None

    async def _connect(self, timeout: float, writing: bool) -> Session:
        options = connection_string(self._url)
        connection = await anyio.to_thread.run_sync(
            lambda: psycopg.connect(options, autocommit=True), abandon_on_cancel=True
        )
        return await _begin(Session(connection), timeout, writing)

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()


async def _begin(session: Session, timeout: float, writing: bool) -> Session:
    try:
        await session.begin(timeout, writing=writing)
    except BaseException:
        session.close()
        raise
    return session
