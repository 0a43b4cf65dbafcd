"""Running an agent's SQL within the mount's limits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from regleta_sql.application.catalogue import Access, Catalogue
from regleta_sql.application.database import BUSY, Database, Health, deadline
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.results import Executed, Limits, Params, QueryResult

MAX_SQL_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Statements:
    database: Database
    catalogue: Catalogue
    health: Health
    access: Access
    limits: Limits

    async def query(self, sql: str, params: Params) -> QueryResult:
        advice = "Make it read fewer rows, and check that every join has a condition."
        async with self._running(sql, advice) as limits:
            return await self.database.query(sql, params, limits)

    async def explain(self, sql: str, params: Params) -> QueryResult:
        async with self._running(sql, BUSY) as limits:
            return await self.database.explain(sql, params, limits)

    async def execute(self, sql: str, params: Params) -> Executed:
        advice = "It was rolled back unless it was already committing, so check before you repeat it."
        async with self._running(sql, advice) as limits:
            try:
                done = await self.database.execute(sql, params, limits)
            finally:
                self.catalogue.invalidate()
        if done.returned and not limits.may_see_rows:
            return replace(done, returned=QueryResult([], [], truncated=True), withheld=True)
        return done

    @asynccontextmanager
    async def _running(self, sql: str, timeout_advice: str) -> AsyncIterator[Limits]:
        if len(sql) > MAX_SQL_CHARACTERS:
            raise SqlError(f"sql is over {MAX_SQL_CHARACTERS:,} characters. Put long values in params.")
        try:
            with deadline(self.limits.timeout, timeout_advice):
                await self.health.require()
                yield replace(
                    self.limits, may_see_rows=self.access.rows, may_see_schema=self.access.whole_schema
                )
        except UnknownName as error:
            raise SqlError(await self.catalogue.correct(error, sql)) from error
