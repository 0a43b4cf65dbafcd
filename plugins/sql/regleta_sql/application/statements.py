"""Running an agent's SQL within the mount's limits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from regleta_sql.application.catalogue import Catalogue
from regleta_sql.application.deadline import deadline
from regleta_sql.application.port import Database, Params
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.results import Executed, Limits, QueryResult

MAX_SQL_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Statements:
    database: Database
    catalogue: Catalogue
    limits: Limits

    async def query(self, sql: str, params: Params) -> QueryResult:
        async with self._running(sql, "Make it read fewer rows, and check that every join has a condition."):
            return await self.database.query(sql, params, self.limits)

    async def explain(self, sql: str, params: Params) -> QueryResult:
        async with self._running(sql, "The database may be busy: try again."):
            return await self.database.explain(sql, params, self.limits)

    async def execute(self, sql: str, params: Params) -> Executed:
        advice = "It was rolled back unless it was already committing, so check before you repeat it."
        async with self._running(sql, advice):
            try:
                return await self.database.execute(sql, params, self.limits)
            finally:
                self.catalogue.forget()

    @asynccontextmanager
    async def _running(self, sql: str, timeout_advice: str) -> AsyncIterator[None]:
        if len(sql) > MAX_SQL_CHARACTERS:
            raise SqlError(f"sql is over {MAX_SQL_CHARACTERS:,} characters. Put long values in params.")
        try:
            with deadline(self.limits.timeout, timeout_advice):
                yield
        except UnknownName as error:
            raise SqlError(await self.catalogue.correct(error, sql)) from error
