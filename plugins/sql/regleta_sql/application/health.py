"""Whether a mount may serve: its database answers, and has every table that `hide` names."""

from contextlib import suppress

import anyio
from anyio.to_thread import run_sync

from regleta_sql.application.port import Database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.hiding import Hidden
from regleta_sql.domain.names import nearest_tables

_PATIENCE_SECONDS = 2


class Health:
    """A misspelt or renamed table would be served, so nothing is until `hide` has been checked."""

    def __init__(self, database: Database, hidden: Hidden) -> None:
        self._database = database
        self._hidden = hidden
        self._needs_check = bool(hidden.unmatched(()))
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
            with anyio.move_on_after(_PATIENCE_SECONDS), suppress(SqlError):
                await self._check_hide()
        if self._problem:
            raise SqlError(self._problem)

    async def require(self) -> None:
        """Before anything is served to an agent."""
        if not self._passed:
            await self._check_hide()
        if not self._passed:
            raise SqlError(
                "Nothing is served, because the mount's `hide` setting does not match its database. "
                "An admin can see why with `regleta check`."
            )

    async def _check_hide(self) -> None:
        self._problem = await run_sync(self._mismatch, await self._database.table_names())
        self._passed = self._problem is None

    def _mismatch(self, tables: list[tuple[str, str]]) -> str | None:
        sentences = [
            f"hide names {entry!r}, but the database shows no such table. {nearest_tables(entry, tables)}"
            for entry in self._hidden.unmatched(tables)
        ]
        advice = "Correct it, or end it with * if the table may be absent."
        return " ".join([*sentences, advice]) if sentences else None
