"""The store's transactions, the threads that wait for them, and bulk inserts."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import chain
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from pydantic import SecretStr
from sqlalchemy import Connection, Table

from regleta.errors import ConfigError, RegletaError
from regleta.store import migrations
from regleta.store.backend import Access, Backend, Sqlite, StoreError

Given = ParamSpec("Given")
Answer = TypeVar("Answer")
Work = Callable[Concatenate[Connection, Given], Answer]

POSTGRESQL_JOURNALS = "journal-postgresql"

_TURN_WAIT = 15
_READERS = _SEARCHERS = 2
_VALUES_PER_STATEMENT = 10_000


class Store:
    def __init__(self, path: Path, url: SecretStr | None = None) -> None:
        """In PostgreSQL if there is a `url`, or else at `path`. Blocks while it migrates."""
        self.outlives_data_folder = url is not None
        self.journal_folder = path.with_name(POSTGRESQL_JOURNALS if url else "journal")
        """One for each kind, so that a command without `database_url` takes no rows to the wrong store."""
        self._backend = _postgres(url) if url else Sqlite(path)
        # Threads of its own, so that neither busy plugins nor a held lock delay a revocation.
        self._readers = ThreadPoolExecutor(_READERS, "store reader")
        self._searchers = ThreadPoolExecutor(_SEARCHERS, "store searcher")
        self._writer = ThreadPoolExecutor(1, "store writer")
        try:
            if not self.read_now(migrations.is_current):
                self.write_now(migrations.bring_up_to_date)
        except StoreError as error:
            self.close()
            raise RegletaError(f"Cannot open {self._backend.name}. {error}") from error

    def read_now(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """Blocks, so it is for the start, before there is an event loop to hold up."""
        return self._run("read", work, *args, **named)

    def write_now(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """Blocks, like `read_now`."""
        return self._run("write", work, *args, **named)

    def append_now(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """Blocks, like `read_now`."""
        return self._run("append", work, *args, **named)

    async def read(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        return await _in_thread(self._readers, lambda: self.read_now(work, *args, **named))

    async def search(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """Like `read`, for work that grows with the audit. Keys and revocations do not queue behind it."""
        return await _in_thread(self._searchers, lambda: self.read_now(work, *args, **named))

    async def write(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """One transaction, with no other `write` in any process. An exception in `work` undoes it.

        After a `StoreError` it may have been committed all the same, and only the answer lost.
        """
        return await _in_thread(self._writer, lambda: self.write_now(work, *args, **named))

    async def append(self, work: Work[Given, Answer], *args: Given.args, **named: Given.kwargs) -> Answer:
        """Like `write`, for work that is right whatever others write meanwhile, so need not wait for them."""
        return await _in_thread(self._writer, lambda: self.append_now(work, *args, **named))

    def close(self) -> None:
        for threads in (self._readers, self._searchers, self._writer):
            threads.shutdown(wait=False, cancel_futures=True)
        self._backend.close()

    def _run(
        self, access: Access, work: Work[Given, Answer], /, *args: Given.args, **named: Given.kwargs
    ) -> Answer:
        with self._backend.transaction(access) as connection:
            return work(connection, *args, **named)


def _postgres(url: SecretStr) -> Backend:
    try:
        from regleta.store.postgres import Postgres
    except ImportError as error:
        raise ConfigError(
            "database_url needs PostgreSQL's driver. Install regleta's `postgres` extra: regleta[postgres]."
        ) from error
    return Postgres(url.get_secret_value())


async def _in_thread(threads: ThreadPoolExecutor, work: Callable[[], Answer]) -> Answer:
    due = time.monotonic() + _TURN_WAIT

    def unless_overdue() -> Answer:
        # Checked before the work and not during it, so that this failure means that nothing was done.
        if time.monotonic() > due:
            raise StoreError(f"it has been busy for {_TURN_WAIT} s")
        return work()

    # In the request's context, so that a change's row in the audit says where it came from.
    return await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, unless_overdue)


def insert_rows(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    ending: str = "",
) -> int:
    """Gives the number of rows that were written.

    Many go in one statement: after each the thread waits for the GIL, which a busy gateway holds.
    """
    written = 0
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    row, size = f"({','.join([mark] * len(columns))})", _VALUES_PER_STATEMENT // len(columns)
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        written += connection.exec_driver_sql(
            f"INSERT INTO {table.name} ({','.join(columns)}) VALUES {','.join([row] * len(batch))} {ending}",
            tuple(chain.from_iterable(batch)),
        ).rowcount
    return written


def copy_rows(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """Rows that cannot conflict. PostgreSQL's driver takes several times as long over an INSERT of them."""
    if connection.dialect.name != "postgresql":
        insert_rows(connection, table, columns, rows)
        return
    with (
        closing(connection.connection.cursor()) as cursor,
        cursor.copy(f"COPY {table.name} ({','.join(columns)}) FROM STDIN") as copy,
    ):
        for row in rows:
            copy.write_row(row)
