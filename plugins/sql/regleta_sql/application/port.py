"""What each engine's adapter provides."""

from collections.abc import Mapping
from typing import Protocol

from regleta_sql.domain.results import Executed, Limits, QueryResult
from regleta_sql.domain.schema import Dialect, Schema

Params = Mapping[str, object] | None


class Database(Protocol):
    """One database. A call fails with `SqlError`, and stops its work in the database when cancelled."""

    @property
    def dialect(self) -> Dialect:
        """A guess from the URL until the database has answered."""

    async def open(self) -> None:
        """Succeeds even while the database is away, so that the mount can recover."""

    async def close(self) -> None: ...

    async def ping(self) -> None:
        """Fails while the database is away."""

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
