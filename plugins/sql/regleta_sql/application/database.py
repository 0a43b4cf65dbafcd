"""A mount's database: the port that each engine implements, its start and stop, timeout and health."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Protocol, runtime_checkable

import anyio
from anyio.to_thread import run_sync

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.names import nearest_columns, nearest_tables
from regleta_sql.domain.results import Executed, Limits, Params, QueryResult
from regleta_sql.domain.schema import Dialect, Hidden, Schema

_START_STOP_SECONDS = 3
_HIDE_CHECK_SECONDS = 2
BUSY = "The database may be busy: try again."

logger = logging.getLogger(__name__)


class Database(Protocol):
    """One database. A call fails with `SqlError`, and stops its work in the database when cancelled."""

    @property
    def dialect(self) -> Dialect:
        """A guess from the URL until the database has answered."""

    async def close(self) -> None: ...

    async def ping(self) -> None:
        """Fails while the database is unavailable, and otherwise learns its version."""

    async def query(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        """Changes nothing."""

    async def explain(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        """Runs nothing."""

    async def execute(self, sql: str, params: Params, limits: Limits) -> Executed:
        """One transaction, rolled back on error."""

    async def schema(self) -> Schema:
        """Without the hidden tables, or the keys that point at them."""

    async def table_names(self) -> list[tuple[str, str]]:
        """The schema and name of all that `hide` could name, hidden or not."""

    async def excess_privileges(self, *, writable: bool) -> list[str]:
        """A sentence for each thing that the database role may do and has no need to."""


@runtime_checkable
class HidesColumns(Protocol):
    """A database that upholds `hide_columns`. Any other refuses the setting."""

    async def column_names(self) -> list[tuple[str, str, str]]:
        """The schema, table and name of all that `hide_columns` could name, hidden or not."""


@asynccontextmanager
async def opened(database: Database, mount: str, *, writable: bool) -> AsyncIterator[None]:
    try:
        # An unavailable database may come back, and until then the health check reports it.
        with suppress(SqlError):
            await database.ping()
        with anyio.move_on_after(_START_STOP_SECONDS), suppress(SqlError):
            for sentence in await database.excess_privileges(writable=writable):
                logger.warning("Mount %s: %s", mount, sentence)
        yield
    finally:
        with anyio.move_on_after(_START_STOP_SECONDS, shield=True):
            await database.close()


@contextmanager
def deadline(seconds: float, advice: str) -> Iterator[None]:
    """It cancels the call, and the adapter then stops the database's work."""
    try:
        with anyio.fail_after(seconds):
            yield
    except TimeoutError:
        raise SqlError(f"The query was stopped at the timeout of {seconds:g} s. {advice}") from None


class Health:
    """Whether a mount may serve: its database answers, and has every table and column that it hides by name.

    A misspelt or renamed one would be served, so nothing is until the names have been checked.
    """

    def __init__(self, database: Database, hidden: Hidden) -> None:
        if hidden.columns and not isinstance(database, HidesColumns):
            raise SqlError("hide_columns cannot be guaranteed on this kind of database. Use `hide`.")
        self._database = database
        self._hidden = hidden
        self._needs_check = bool(hidden.unmatched(()) or hidden.unmatched_columns(()))
        self._passed = not self._needs_check
        self._problem: str | None = None

    async def check(self) -> None:
        """For the admin, who may be told the names of hidden tables."""
        try:
            await self._database.ping()
        except SqlError:
            # What comes back may be another database.
            self._passed = not self._needs_check
            raise
        if self._needs_check:
            # A database that is only busy keeps its last verdict.
            with anyio.move_on_after(_HIDE_CHECK_SECONDS), suppress(SqlError):
                await self._check_hide()
        if self._problem:
            raise SqlError(self._problem)

    async def require(self) -> None:
        """Before anything is served to an agent."""
        if not self._passed:
            await self._check_hide()
        if not self._passed:
            setting = "`hide` or `hide_columns`" if self._hidden.columns else "`hide`"
            raise SqlError(
                f"Nothing is served, because the mount's {setting} setting does not match its database. "
                "An admin can see why with `regleta check`."
            )

    async def _check_hide(self) -> None:
        database, columns = self._database, []
        if self._hidden.columns and isinstance(database, HidesColumns):
            columns = await database.column_names()
        self._problem = await run_sync(self._mismatch, await database.table_names(), columns)
        self._passed = self._problem is None

    def _mismatch(self, tables: list[tuple[str, str]], columns: list[tuple[str, str, str]]) -> str | None:
        sentences = [
            f"hide names {entry!r}, but the database shows no such table. {nearest_tables(entry, tables)}"
            for entry in self._hidden.unmatched(tables)
        ]
        sentences += [
            f"hide_columns names {entry!r}, but the database shows no such column. "
            + nearest_columns(entry, columns)
            for entry in self._hidden.unmatched_columns(columns)
        ]
        advice = "Correct it, or end it with * if it may be absent."
        return " ".join([*sentences, advice]) if sentences else None
