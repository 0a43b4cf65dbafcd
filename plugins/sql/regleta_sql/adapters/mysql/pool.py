"""Runs each call in a worker thread on a clean session, and stops it on the server when it is cancelled."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

import anyio
from pymysql import MySQLError

from regleta_sql.adapters.mysql.address import Address
from regleta_sql.adapters.mysql.session import Session, explained
from regleta_sql.adapters.slots import Slots
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Dialect

T = TypeVar("T")

_MAX_SESSIONS = 20
_MOST_IDLE = 10


class _Lease:
    """A call's hold on a session, which either the call's end or its cancellation takes away, never both."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._cancelled = False

    def hold(self, session: Session) -> None:
        with self._lock:
            self._session = session
        self.check()

    def check(self) -> None:
        if self._cancelled:
            raise SqlError("The call was cancelled.")

    def release(self) -> bool:
        """Whether the session is safe from a later cancellation's KILL."""
        with self._lock:
            self._session = None
            return not self._cancelled

    def cancel(self) -> Session | None:
        with self._lock:
            self._cancelled = True
            return self._session


class Pool:
    def __init__(self, address: Address) -> None:
        self.dialect = Dialect("MySQL", "`")
        self._address = address
        self._idle: SimpleQueue[Session] = SimpleQueue()
        self._leases: set[_Lease] = set()
        self._slots = Slots(_MAX_SESSIONS)
        self._workers = ThreadPoolExecutor(_MAX_SESSIONS, "regleta-mysql")
        # Apart, so that a KILL, a health check or the schema never waits behind slow queries.
        self._control = ThreadPoolExecutor(_MAX_SESSIONS, "regleta-mysql-control")

    async def run(
        self,
        work: Callable[[Session], T],
        *,
        timeout: float,
        max_rows: int | None = None,
        commit: bool = False,
        internal: bool = False,
    ) -> T:
        """`work` runs in one transaction, which is read-only unless it is to be committed.

        The mount's `internal` work serves all callers, and takes no slot.
        """
        lease = _Lease()

        def transact() -> T:
            session = self._take(
                lambda fresh: fresh.begin(writable=commit, timeout=timeout, max_rows=max_rows)
            )
            try:
                lease.hold(session)
                result = work(session)
                if commit:
                    lease.check()
                    session.run("COMMIT")
                return result
            finally:
                self._release(session, reusable=lease.release())

        async def in_thread() -> T:
            return await asyncio.wrap_future((self._control if internal else self._workers).submit(transact))

        self._leases.add(lease)
        try:
            with explained(self._address.database):
                return await (in_thread() if internal else self._slots.run_shielded(in_thread))
        finally:
            self._stop(lease)

    async def ping(self) -> None:
        with explained(self._address.database):
            await asyncio.wrap_future(self._control.submit(lambda: self._connect().close()))

    async def close(self) -> None:
        for lease in list(self._leases):
            self._stop(lease)
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._shut_down)

    def _stop(self, lease: _Lease) -> None:
        self._leases.discard(lease)
        if session := lease.cancel():
            self._control.submit(session.kill)

    def _connect(self) -> Session:
        session = Session(self._address)
        self.dialect = session.dialect
        return session

    def _take(self, begin: Callable[[Session], None]) -> Session:
        """An idle session that fails to begin is one that the server has dropped, as in a restart."""
        while True:
            try:
                session, was_idle = self._idle.get_nowait(), True
            except Empty:
                session, was_idle = self._connect(), False
            try:
                begin(session)
            except MySQLError:
                session.close()
                if not was_idle:
                    raise
            else:
                return session

    def _release(self, session: Session, *, reusable: bool) -> None:
        if session.has_unread_rows:
            # The protocol has no way to decline the remaining rows.
            session.kill()
        elif reusable and self._idle.qsize() < _MOST_IDLE:
            with suppress(MySQLError):
                session.reset()
                self._idle.put(session)
                return
        session.close()

    def _shut_down(self) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._control.shutdown()
        while not self._idle.empty():
            self._idle.get().close()
