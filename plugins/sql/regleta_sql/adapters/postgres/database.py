"""The Database port on PostgreSQL."""

from dataclasses import dataclass

import anyio
from psycopg.pq.abc import PGresult

from regleta_sql.adapters import grants
from regleta_sql.adapters.postgres import hiding
from regleta_sql.adapters.postgres.catalogue import excess_privileges, read_tables
from regleta_sql.adapters.postgres.guard import CHANGES, QUERIES, READ_ONLY, Guard
from regleta_sql.adapters.postgres.hidden_columns import HiddenColumns, column_names
from regleta_sql.adapters.postgres.pool import Pool, explain
from regleta_sql.adapters.postgres.session import ServerError, Session
from regleta_sql.adapters.postgres.statements import Statement
from regleta_sql.adapters.postgres.values import Type, parameter_type
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Collector, Executed, Limits, Params, QueryResult, RowTooLarge, as_json
from regleta_sql.domain.schema import Dialect, Hidden, Schema

_CATALOGUE_SECONDS = 60
_MOST_ROWS_IN_A_FETCH = 2**31 - 1
# No value's text is this many times its size in an answer, so a longer row is not worth decoding.
_MOST_SHRINKAGE = 8
_SYNTAX_ERROR, _NOT_SUPPORTED = "42601", "0A000"
_SYSTEM_TABLES = """
    SELECT relname FROM pg_catalog.pg_class
    WHERE relnamespace = 'pg_catalog'::regnamespace AND (relkind = 'r' OR relname = 'pg_settings')
      AND relname IN (SELECT json_array_elements_text($1::json)::name)
"""


@dataclass(frozen=True)
class _Prepared:
    values: list[str | None]
    value_types: list[int]
    columns: list[str]
    column_types: list[Type]

    def add(self, raw: list[bytes | None], collector: Collector, limits: Limits) -> bool:
        if sum(len(value or b"") for value in raw) > _MOST_SHRINKAGE * limits.max_bytes:
            return collector.add(raw)
        return collector.add([kind.load(value) for kind, value in zip(self.column_types, raw, strict=True)])


class PostgresDatabase:
    def __init__(self, url: str, hidden: Hidden, *, writable: bool) -> None:
        grants.refuse_writing(hidden, writable=writable)
        self.dialect = Dialect("PostgreSQL")
        self._hidden = hidden
        self._columns = HiddenColumns(hidden)
        self._guard = Guard(hiding=bool(hidden), writable=writable)
        self._pool = Pool(url, writable=writable)

    async def close(self) -> None:
        self._pool.close()

    async def ping(self) -> None:
        async with self._pool.internal_transaction(_CATALOGUE_SECONDS) as session:
            self.dialect = Dialect(f"PostgreSQL {session.version}")
            grants.tell_admin(await self._columns.secure(session))

    async def query(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        return await self._read(await anyio.to_thread.run_sync(self._guard.reading, sql, params), limits)

    async def explain(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        statement = await anyio.to_thread.run_sync(self._guard.explaining, sql, params, limits.may_see_rows)
        return await self._read(statement, limits)

    async def execute(self, sql: str, params: Params, limits: Limits) -> Executed:
        statements = await anyio.to_thread.run_sync(self._guard.writing, sql, params)
        async with self._pool.transaction(limits.timeout, writing=True) as session:
            outcomes = [await self._write(session, statement, limits) for statement in statements]
            await session.command("COMMIT")
        counts = [outcome.rows_affected for outcome in outcomes if outcome.rows_affected is not None]
        return Executed(sum(counts) if counts else None, outcomes[-1].returned)

    async def schema(self) -> Schema:
        async with self._pool.internal_transaction(_CATALOGUE_SECONDS) as session:
            grants.refuse_agent(await self._columns.secure(session))
            return Schema(self.dialect, await read_tables(session, self._hidden))

    async def table_names(self) -> list[tuple[str, str]]:
        async with self._pool.internal_transaction(_CATALOGUE_SECONDS) as session:
            return await hiding.table_names(session)

    async def column_names(self) -> list[tuple[str, str, str]]:
        async with self._pool.internal_transaction(_CATALOGUE_SECONDS) as session:
            return await column_names(session)

    async def excess_privileges(self, *, writable: bool) -> list[str]:
        async with self._pool.internal_transaction(_CATALOGUE_SECONDS) as session:
            return await excess_privileges(session, self._hidden, writable=writable)

    async def _read(self, statement: Statement, limits: Limits) -> QueryResult:
        async with self._pool.transaction(limits.timeout) as session:
            grants.refuse_agent(await self._columns.secure(session))
            prepared = await self._prepare(session, statement, limits)
            collector = Collector(prepared.columns, limits)

            def take(raw: list[bytes | None]) -> bool:
                return prepared.add(raw, collector, limits)

            try:
                if statement.verb in QUERIES:
                    # With a cursor the server stops after the rows that are fetched.
                    await _declare_cursor(session, statement, prepared)
                    count = min(limits.max_rows + 1, _MOST_ROWS_IN_A_FETCH)
                    await session.run(f"FETCH {count} FROM answer", take=take)
                else:
                    await session.run(statement.sql, prepared.values, prepared.value_types, take)
            except RowTooLarge:
                collector.cut()
            return collector.result()

    async def _write(self, session: Session, statement: Statement, limits: Limits) -> Executed:
        await _refuse_system_tables(session, statement)
        prepared = await self._prepare(session, statement, limits)
        collector = Collector(prepared.columns, limits)
        has_room = True

        def take(raw: list[bytes | None]) -> bool:
            """Reads on past the limits, because stopping would undo the statement."""
            nonlocal has_room
            has_room = has_room and prepared.add(raw, collector, limits)
            return True

        count = await session.run(statement.sql, prepared.values, prepared.value_types, take)
        changes_rows = statement.verb in CHANGES | {"with", "create"}
        return Executed(count if changes_rows else None, collector.result() if prepared.columns else None)

    async def _prepare(self, session: Session, statement: Statement, limits: Limits) -> _Prepared:
        if self._hidden or not limits.may_see_schema:
            await hiding.refuse_catalogue(statement, session)
        shape = await self._describe(session, statement)
        if shape.nparams != len(statement.values):
            raise SqlError("Write each placeholder as :name rather than $1, and give its value in params.")
        value_types = [shape.param_type(number) for number in range(shape.nparams)]
        column_types = [shape.ftype(number) for number in range(shape.nfields)]
        types = await session.types(value_types + column_types)
        pairs = zip(statement.values, value_types, strict=True)
        return _Prepared(
            [None if value is None else types[oid].dump(value) for value, oid in pairs],
            value_types,
            [(shape.fname(number) or b"").decode(errors="replace") for number in range(shape.nfields)],
            [types[oid] for oid in column_types],
        )

    async def _describe(self, session: Session, statement: Statement) -> PGresult:
        named = await hiding.named_by(statement, session, self._hidden)
        try:
            shape = await session.describe(statement.sql, [parameter_type(v) for v in statement.values])
        except ServerError as error:
            hiding.refuse_if_apparent(statement, named)
            raise explain(error, statement) from error
        await hiding.refuse_if_read(statement, session, named)
        return shape


async def _refuse_system_tables(session: Session, statement: Statement) -> None:
    """A write to one, even through a new view, could change a setting or rename whatever is refused."""
    names = await anyio.to_thread.run_sync(
        lambda: [token.name for token in statement.tokens if token.name.startswith("pg_")]
    )
    if names and (found := await session.rows(_SYSTEM_TABLES, as_json(names))):
        raise SqlError(f"Refused: execute does not use the server's own {found[0][0]}. Read it with query.")


async def _declare_cursor(session: Session, statement: Statement, prepared: _Prepared) -> None:
    declaration = f"DECLARE answer NO SCROLL CURSOR FOR {statement.sql}"
    try:
        await session.run(declaration, prepared.values, prepared.value_types)
    except ServerError as error:
        # The statement was valid by itself, so what a cursor cannot take in it is a write.
        if error.code == _SYNTAX_ERROR or (error.code == _NOT_SUPPORTED and "Cursor" in error.routine):
            raise SqlError(READ_ONLY) from error
        raise
