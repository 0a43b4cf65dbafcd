"""What an agent may learn about the schema. Work that grows with it runs off the event loop."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import anyio
from anyio.to_thread import run_sync

from regleta.ranking import Embeddings, Ranking
from regleta_sql.application.database import BUSY, Database, Health, deadline
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.names import correction, find_table, full_name, sql_name
from regleta_sql.domain.outline import Samples, briefing, outline, pick_values, worth_sampling
from regleta_sql.domain.results import Limits
from regleta_sql.domain.schema import Dialect, Schema, Table
from regleta_sql.domain.search import DEPTH, Reference, needed_tables, passage, rank, references_to

SCHEMA_URI = "schema://main"

_ALL_TABLES_SECONDS = 2
_ONE_TABLE = Limits(max_rows=30, timeout=1, max_bytes=200_000)
_MOST_COLUMNS = 100

_FRESH_SECONDS = 10
_CORRECTION_SECONDS = 3
_MOST_SAMPLED_TABLES = 100
_FIRST_VECTORS_SECONDS = 2


class Policy(Protocol):
    def may_call(self, name: str) -> bool: ...

    def forbids(self, name: str) -> bool:
        """Unlike `not may_call`, false of a tool that `allow` merely leaves out."""

    def may_read(self, uri: str) -> bool: ...


@dataclass(frozen=True)
class Access:
    """What the caller may learn. A rule on one tool or URI holds for all that would give the same."""

    policy: Policy

    @property
    def rows(self) -> bool:
        return self.policy.may_call("query")

    @property
    def columns(self) -> bool:
        return self.policy.may_read(SCHEMA_URI) and not self.policy.forbids("describe_table")

    @property
    def whole_schema(self) -> bool:
        return self.columns and not self.policy.forbids("list_tables")

    def require_part_of_schema(self) -> None:
        if not self.policy.may_read(SCHEMA_URI):
            raise SqlError(
                "Refused: this shows the schema, and its resource is denied to you or needs approval."
            )

    def require_whole_schema(self) -> None:
        self.require_part_of_schema()
        if not self.whole_schema:
            raise SqlError(
                "Refused: this shows what list_tables and describe_table do, and one of them is denied to "
                "you or needs approval."
            )


@dataclass(frozen=True)
class Description:
    dialect: Dialect
    table: Table
    samples: Samples
    referenced_by: list[Reference]


class _Vectors:
    """The tables' vectors, which follow the schema from the first search on."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._index = embeddings.index()
        self._tables: Sequence[Table] | None = None

    def rank(self, tables: Sequence[Table], search: str) -> Ranking[str]:
        if tables != self._tables:
            self._index.update({full_name(table): passage(table) for table in tables})
            is_first, self._tables = self._tables is None, tables
            if is_first:  # Cached vectors load in a moment.
                self._index.wait(_FIRST_VECTORS_SECONDS)
        return self._index.rank(search, DEPTH)


class Catalogue:
    """It caches the schema for all callers, and so caches no sample values."""

    def __init__(
        self,
        database: Database,
        health: Health,
        access: Access,
        timeout: float,
        embeddings: Embeddings | None = None,
    ) -> None:
        self._health = health
        self._access = access
        self._database = database
        self._timeout = timeout
        self._cached: Schema | None = None
        self._cached_since = -math.inf
        self._invalidated_at = -math.inf
        self._reading = anyio.Lock()
        # By whether the caller may learn of columns: if not, they must not move a table's rank.
        self._vectors = {columns: _Vectors(embeddings) for columns in (True, False)} if embeddings else {}

    def invalidate(self) -> None:
        self._invalidated_at = anyio.current_time()

    async def outline(self) -> str:
        self._access.require_whole_schema()
        schema = await self._schema(max_age=0)
        sampled = schema.tables if len(schema.tables) <= _MOST_SAMPLED_TABLES else ()
        return await run_sync(outline, schema, await self._samples(*sampled))

    async def tables(self, search: str) -> tuple[list[Table], str | None]:
        """All of them, or those that match `search`, the best first; and why meaning was left out, if so."""
        self._access.require_part_of_schema()
        tables = (await self._schema()).tables
        if not self._access.columns:
            tables = tuple(replace(table, columns=()) for table in tables)
        if not search.strip():
            return list(tables), None
        meaning = await self._meaning(tables, search)
        return await run_sync(rank, tables, search, meaning), meaning.notice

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
        samples = await _read_samples(self._database, [table]) if self._access.rows else {}
        references = await run_sync(references_to, table, schema.tables)
        return Description(schema.dialect, table, samples.get(table, {}), references)

    async def briefing(self, question: str) -> str:
        """The part of the schema that `question` seems to need."""
        self._access.require_whole_schema()
        schema = await self._schema()
        meaning = await self._meaning(schema.tables, question)
        needed = await run_sync(needed_tables, schema.tables, question, meaning)
        text = await run_sync(briefing, schema, needed, await self._samples(*needed))
        return f"-- {meaning.notice}\n{text}" if meaning.notice else text

    async def correct(self, error: UnknownName, sql: str) -> str:
        """The error's message, with the nearest right names if they can be had soon."""
        if not self._access.whole_schema:
            return str(error)
        with anyio.move_on_after(_CORRECTION_SECONDS), suppress(SqlError):
            tables = (await self._schema()).tables
            return f"{error} {await run_sync(correction, error, sql, tables, abandon_on_cancel=True)}"
        return str(error)

    async def _meaning(self, tables: Sequence[Table], search: str) -> Ranking[str]:
        if vectors := self._vectors.get(self._access.columns):
            return await run_sync(vectors.rank, tables, search, abandon_on_cancel=True)
        return Ranking()

    async def _samples(self, *tables: Table) -> dict[Table, Samples]:
        if not self._access.rows:
            return {}
        # A view's first row may cost its whole query, so only `describe` samples one.
        return await _read_samples(self._database, (table for table in tables if table.kind != "view"))

    async def _schema(self, max_age: float = _FRESH_SECONDS) -> Schema:
        oldest = max(anyio.current_time() - max_age, self._invalidated_at)
        with deadline(self._timeout, BUSY):
            await self._health.require()
            if self._cached and self._cached_since > oldest:
                return self._cached
            # Callers that arrive together share one reading.
            async with self._reading:
                if self._cached is None or self._cached_since <= oldest:
                    started = anyio.current_time()
                    self._cached = await self._database.schema()
                    self._cached_since = started
                return self._cached


async def _read_samples(database: Database, tables: Iterable[Table]) -> dict[Table, Samples]:
    """They show a model how dates, codes and names are written. A slow or refused table goes without."""
    found = {}
    with anyio.move_on_after(_ALL_TABLES_SECONDS):
        for table in tables:
            with anyio.move_on_after(_ONE_TABLE.timeout), suppress(SqlError):
                found[table] = await _table_samples(database, table)
    return found


async def _table_samples(database: Database, table: Table) -> Samples:
    names = [column.name for column in table.columns if worth_sampling(column)][:_MOST_COLUMNS]
    if not names:
        return {}
    columns, source = ", ".join(map(database.dialect.quote, names)), sql_name(table, database.dialect)
    sql = f"SELECT {columns} FROM {source} LIMIT {_ONE_TABLE.max_rows}"
    rows = (await database.query(sql, None, _ONE_TABLE)).rows
    return {name: pick_values(row[position] for row in rows) for position, name in enumerate(names)}
