"""What an agent may learn about the schema. Work that grows with it runs off the event loop."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio
from anyio.to_thread import run_sync

from regleta_sql.application.access import Access
from regleta_sql.application.deadline import deadline
from regleta_sql.application.health import Health
from regleta_sql.application.port import Database
from regleta_sql.application.samples import read_samples
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.joins import Reference, needed_tables, references_to
from regleta_sql.domain.names import correction, find_table
from regleta_sql.domain.outline import briefing, outline
from regleta_sql.domain.samples import Samples
from regleta_sql.domain.schema import Dialect, Schema, Table
from regleta_sql.domain.search import rank

_FRESH_SECONDS = 10
_CORRECTION_SECONDS = 3
_MOST_SAMPLED_TABLES = 100
_BUSY = "The database may be busy: try again."


@dataclass(frozen=True)
class Description:
    dialect: Dialect
    table: Table
    samples: Samples
    referenced_by: list[Reference]


class Catalogue:
    """It keeps the schema for all callers, and so keeps no sample values."""

    def __init__(self, database: Database, health: Health, access: Access, timeout: float) -> None:
        self._health = health
        self._access = access
        self._database = database
        self._timeout = timeout
        self._kept: Schema | None = None
        self._kept_since = -math.inf
        self._forgotten_at = -math.inf
        self._reading = anyio.Lock()

    def forget(self) -> None:
        self._forgotten_at = anyio.current_time()

    async def outline(self) -> str:
        self._access.require_whole_schema()
        schema = await self._schema(max_age=0)
        sampled = schema.tables if len(schema.tables) <= _MOST_SAMPLED_TABLES else ()
        return await run_sync(outline, schema, await self._samples(*sampled))

    async def tables(self, search: str) -> list[Table]:
        """All of them, or those that match `search`, the best first."""
        self._access.require_part_of_schema()
        tables = (await self._schema()).tables
        if not self._access.columns:
            tables = tuple(replace(table, columns=()) for table in tables)
        return await run_sync(rank, tables, search) if search.strip() else list(tables)

    async def describe(self, name: str) -> Description:
        self._access.require_part_of_schema()
        schema = await self._schema()
        table = await run_sync(find_table, schema.tables, name)
        if table is None:
            # Another program may have made it a moment ago.
            schema = await self._schema(max_age=0)
            table = await run_sync(find_table, schema.tables, name)
        if table is None:
            raise SqlError(await self.correct(UnknownName("table", name), ""))
        samples = await read_samples(self._database, [table]) if self._access.rows else {}
        references = await run_sync(references_to, table, schema.tables)
        return Description(schema.dialect, table, samples.get(table, {}), references)

    async def briefing(self, question: str) -> str:
        """The part of the schema that `question` seems to need."""
        self._access.require_whole_schema()
        schema = await self._schema()
        needed = await run_sync(needed_tables, schema.tables, question)
        return await run_sync(briefing, schema, needed, await self._samples(*needed))

    async def correct(self, error: UnknownName, sql: str) -> str:
        """The error's message, with the nearest right names if they can be had soon."""
        if not self._access.whole_schema:
            return str(error)
        with anyio.move_on_after(_CORRECTION_SECONDS), suppress(SqlError):
            tables = (await self._schema()).tables
            return f"{error} {await run_sync(correction, error, sql, tables, abandon_on_cancel=True)}"
        return str(error)

    async def _samples(self, *tables: Table) -> dict[Table, Samples]:
        if not self._access.rows:
            return {}
        # A view's first row may cost its whole query, so only `describe` samples one.
        return await read_samples(self._database, (table for table in tables if table.kind != "view"))

    async def _schema(self, max_age: float = _FRESH_SECONDS) -> Schema:
        oldest = max(anyio.current_time() - max_age, self._forgotten_at)
        with deadline(self._timeout, _BUSY):
            await self._health.require()
            if self._kept and self._kept_since > oldest:
                return self._kept
            # Callers that arrive together share one reading.
            async with self._reading:
                if self._kept is None or self._kept_since <= oldest:
                    started = anyio.current_time()
                    self._kept = await self._database.schema()
                    self._kept_since = started
                return self._kept
