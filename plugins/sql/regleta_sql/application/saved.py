"""Checks and runs saved queries. Their SQL is the admin's, so no rule on another tool or URI binds it."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import anyio

from regleta_sql.application.database import BUSY, deadline
from regleta_sql.application.statements import Statements
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Params, QueryResult
from regleta_sql.domain.saved import ParameterType, SavedQuery, typed_sql, validate

_START_SECONDS = 15
_CHECK_SECONDS = 2
# A planner computes with these. No one string suits a UUID, an enum and a pattern, but NULL does.
_EXAMPLES: dict[ParameterType, object] = {
    "string": None,
    "integer": 7,
    "number": 7.5,
    "boolean": True,
    "date": "2000-01-15",
}

logger = logging.getLogger(__name__)


class SavedQueries:
    def __init__(self, queries: Sequence[SavedQuery], statements: Statements, mount: str) -> None:
        dialect = statements.database.dialect
        validate(queries, dialect)
        self.queries = queries
        self._statements = statements
        self._mount = mount
        self._sql = {query.name: typed_sql(query, dialect) for query in queries}
        # None for a query that the database has accepted.
        self._problems: dict[str, str | None] = {}

    async def start(self) -> None:
        """Files may take longer to load than a health check has. The first one reports what this finds."""
        if self.queries:
            with anyio.move_on_after(_START_SECONDS), suppress(SqlError):
                await self._statements.health.check()
                await self._plan()

    async def check(self) -> None:
        """The mount's health, for the admin."""
        try:
            await self._statements.health.check()
        except SqlError:
            # What comes back may be another database.
            self._problems.clear()
            raise
        # A database that is only busy keeps its last verdicts, and the next check goes on from here.
        with anyio.move_on_after(_CHECK_SECONDS):
            await self._plan()
        if problems := " ".join(filter(None, self._problems.values())):
            raise SqlError(problems)

    async def run(self, query: SavedQuery, arguments: Params) -> QueryResult:
        statements = self._statements
        # The database's own words may quote any name or value.
        may_be_told = statements.access.rows and statements.access.whole_schema
        with deadline(statements.limits.timeout, BUSY):
            try:
                await statements.health.require()
                return await statements.database.query(self._sql[query.name], arguments, statements.limits)
            except SqlError as error:
                if may_be_told:
                    raise
                logger.warning("Mount %s: saved query %s failed: %r", self._mount, query.name, str(error))
                raise SqlError(
                    "The query failed. Check the arguments, or ask an admin: the gateway's log has the cause."
                ) from None

    async def _plan(self) -> None:
        """Each query that the database has not yet accepted."""
        for query in self.queries:
            if self._problems.get(query.name, "unchecked"):
                self._problems[query.name] = await self._refusal(query)

    async def _refusal(self, query: SavedQuery) -> str | None:
        examples = {name: _EXAMPLES[kind] for name, kind in query.parameters.items()}
        try:
            await self._statements.database.explain(self._sql[query.name], examples, self._statements.limits)
        except SqlError as error:
            return query.problem(error)
        return None
