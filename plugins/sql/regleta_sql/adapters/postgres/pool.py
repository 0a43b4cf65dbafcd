"""Pooled connections, each call's transaction, and the errors that end one."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import psycopg
from psycopg.conninfo import make_conninfo

from regleta_sql.adapters.postgres.address import parse_url
from regleta_sql.adapters.postgres.guard import READ_ONLY
from regleta_sql.adapters.postgres.session import ServerError, Session
from regleta_sql.adapters.postgres.statements import Statement, dotted_name
from regleta_sql.adapters.slots import Slots
from regleta_sql.domain.errors import SqlError, UnknownName, echoed

_DEFAULTS = {"connect_timeout": "5", "application_name": "regleta", "client_encoding": "UTF8"}

_UNDEFINED_TABLE, _UNDEFINED_COLUMN, _READ_ONLY_TRANSACTION = "42P01", "42703", "25006"
_CAST = "Give the placeholder a type, as in :name::text."
_ADVICE = {
    "42P18": _CAST,
    "42P08": _CAST,
    "57P01": "The server is restarting, or ended this session: try again.",
}

MAX_CONNECTIONS = 20
_MOST_IDLE = 10
_STALE_SECONDS = 3


class Pool:
    """Connects when a call needs to, so that the call learns at once why the server is unavailable.

    psycopg_pool connects in the background: a wrong password reaches its caller as a timeout with no cause.
    """

    def __init__(self, url: str, *, writable: bool = False) -> None:
        address = parse_url(url, writable=writable)
        self._options = make_conninfo("", **(_DEFAULTS | address.options))
        self._settings = address.settings
        self._idle: list[Session] = []
        self._slots = Slots(MAX_CONNECTIONS)
        self._closed = False

    @asynccontextmanager
    async def transaction(self, timeout: float, *, writing: bool = False) -> AsyncIterator[Session]:
        """A clean session in a transaction, which is rolled back unless the caller commits it."""
        async with self._slots.held(), self.internal_transaction(timeout, writing=writing) as session:
            yield session

    @asynccontextmanager
    async def internal_transaction(self, timeout: float, *, writing: bool = False) -> AsyncIterator[Session]:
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
        connection = await anyio.to_thread.run_sync(
            lambda: psycopg.connect(self._options, autocommit=True), abandon_on_cancel=True
        )
        return await _begin(Session(connection, self._settings), timeout, writing)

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


def explain(error: ServerError, statement: Statement | None = None) -> SqlError:
    """Worded for a model to act on. It goes by codes, because the server's wording follows its language."""
    if error.code == _READ_ONLY_TRANSACTION:
        return SqlError(f"{READ_ONLY} PostgreSQL says: {error}.")
    advice = _ADVICE.get(error.code, "")
    if statement and error.position:
        start = error.position - 1
        name = dotted_name(statement.tokens, start)
        if name and error.code == _UNDEFINED_COLUMN:
            return UnknownName("column", name)
        # The other routine reports an alias that FROM does not define, and its own words say that best.
        if name and error.code == _UNDEFINED_TABLE and error.routine != "errorMissingRTE":
            return UnknownName("table", name)
        if statement.sql.startswith(":", start) and not statement.sql.startswith("::", start):
            advice = "If this is a placeholder, give its value in params."
        elif not advice and (there := statement.sql[start : start + 60]):
            advice = f"See the SQL from: {there}"
    parts = (f"{str(error).strip().removesuffix('.')}.", error.detail, error.hint, advice)
    return SqlError(" ".join(echoed(part) for part in parts if part))
