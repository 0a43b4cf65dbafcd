"""Use cases, and the port through which they reach a database."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import anyio

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.outline import outline
from regleta_sql.domain.results import Limits, QueryResult
from regleta_sql.domain.schema import Dialect, Schema


class Database(Protocol):
    """One database. A call changes nothing, fails with `SqlError`, and stops its work when cancelled."""

    @property
    def dialect(self) -> Dialect: ...

    async def query(self, sql: str, params: Mapping[str, object], limits: Limits) -> QueryResult: ...

    async def schema(self) -> Schema: ...


@dataclass(frozen=True)
class Reader:
    """What an agent may ask of a database, each within the mount's limits."""

    database: Database
    limits: Limits

    async def query(self, sql: str, params: Mapping[str, object]) -> QueryResult:
        with self._deadline("Make it read fewer rows, and check that every join has a condition."):
            return await self.database.query(sql, params, self.limits)

    async def outline(self) -> str:
        with self._deadline("The database may be busy: try again."):
            return outline(await self.database.schema())

    @contextmanager
    def _deadline(self, advice: str) -> Iterator[None]:
        try:
            with anyio.fail_after(self.limits.timeout):
                yield
        except TimeoutError:
            raise SqlError(
                f"The query was stopped at the timeout of {self.limits.timeout:g} s. {advice}"
            ) from None
