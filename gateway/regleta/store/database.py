"""The store's file, which any number of processes share, and the threads that wait for it."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from regleta.errors import RegletaError
from regleta.store import migrations

Given = ParamSpec("Given")
Answer = TypeVar("Answer")
Work = Callable[Concatenate[Connection, Given], Answer]

_LOCK_WAIT = 5
_TURN_WAIT = 15
_READERS = 4


class StoreError(RegletaError):
    def __init__(self, cause: object) -> None:
        super().__init__(f"The gateway's store cannot be used: {cause}.")


class Store:
    def __init__(self, path: Path) -> None:
        """Blocks while it creates or migrates the file."""
        self._path = path
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            # The driver would begin transactions late, and leave schema changes out of them.
            connect_args={"isolation_level": None, "timeout": _LOCK_WAIT},
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _prepare)
        # Threads of its own, so that neither busy plugins nor a held lock delay a revocation.
        self._readers = ThreadPoolExecutor(_READERS, "store reader")
        self._writer = ThreadPoolExecutor(1, "store writer")
        try:
            path.touch(0o600)
            self._inode = path.stat().st_ino
            if not self.read_now(migrations.is_current):
                self._write_now(migrations.bring_up_to_date)
        except (OSError, StoreError) as error:
            self.close()
            raise RegletaError(f"Cannot open {path}. {error}") from error

    def read_now(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """Blocks, so it is for the start, before there is an event loop to hold up."""
        with self._transaction("BEGIN") as connection:
            return work(connection, *args, **named)

    async def read(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        return await _in_thread(self._readers, lambda: self.read_now(work, *args, **named))

    async def write(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """One transaction, with no other writer in any process. An exception undoes it."""
        return await _in_thread(self._writer, lambda: self._write_now(work, *args, **named))

    def close(self) -> None:
        for threads in (self._readers, self._writer):
            threads.shutdown(wait=False, cancel_futures=True)
        self._engine.dispose()

    def _write_now(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            return work(connection, *args, **named)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            # An open connection would go on writing to a deleted file, which nobody can read.
            if self._path.stat().st_ino != self._inode:
                raise StoreError(f"{self._path.name} has been replaced, so restart the gateway")
            with self._engine.connect() as connection:
                connection.exec_driver_sql(begin)
                yield connection
                connection.commit()
        except DBAPIError as error:
            raise StoreError(error.orig) from error
        except OSError as error:
            raise StoreError(error.strerror) from error


async def _in_thread(threads: ThreadPoolExecutor, work: Callable[[], Answer]) -> Answer:
    due = time.monotonic() + _TURN_WAIT

    def unless_overdue() -> Answer:
        # Checked before the work and not during it, so that a failure always means that nothing was done.
        if time.monotonic() > due:
            raise StoreError(f"it has been busy for {_TURN_WAIT} s")
        return work()

    return await asyncio.get_running_loop().run_in_executor(threads, unless_overdue)


def _prepare(connection: sqlite3.Connection, _: Any) -> None:
    # The arguments of a finished approval should not linger in free pages.
    connection.execute("PRAGMA secure_delete = FAST")
    deadline = time.monotonic() + _LOCK_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this lock, which processes that start together compete for.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
