"""The `Database` port on MySQL and MariaDB."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

from regleta_sql.adapters import grants
from regleta_sql.adapters.mysql import column_grants, guard, hidden_columns
from regleta_sql.adapters.mysql.address import parse_url
from regleta_sql.adapters.mysql.catalogue import excess, read_schema, table_names
from regleta_sql.adapters.mysql.pool import Pool
from regleta_sql.adapters.mysql.session import Session
from regleta_sql.adapters.mysql.statements import Syntax, Token, bind, only_statement, readings
from regleta_sql.adapters.mysql.warnings import reviewed
from regleta_sql.domain.errors import ReplaceCascades, SqlError
from regleta_sql.domain.results import (
    Collector,
    Executed,
    Limits,
    Params,
    QueryResult,
    RowTooLarge,
    WarnedResult,
    collect,
)
from regleta_sql.domain.schema import Dialect, Hidden, Schema

_BEFORE_THE_TABLE = ("REPLACE", "LOW_PRIORITY", "DELAYED", "INTO")
_ACTING_KEYS = """
    SELECT part.TABLE_SCHEMA, part.TABLE_NAME, part.CONSTRAINT_NAME, part.COLUMN_NAME
    FROM information_schema.REFERENTIAL_CONSTRAINTS AS link
    JOIN information_schema.KEY_COLUMN_USAGE AS part USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME)
    WHERE link.DELETE_RULE IN ('CASCADE', 'SET NULL')
      AND part.REFERENCED_TABLE_SCHEMA = :schema AND part.REFERENCED_TABLE_NAME = :parent
      AND (part.TABLE_SCHEMA, part.TABLE_NAME) <> (:schema, :parent)
"""

_CATALOGUE_TIMEOUT = 120


class MysqlDatabase:
    def __init__(self, url: str, hidden: Hidden, *, writable: bool) -> None:
        grants.refuse_writing(hidden, writable=writable)
        address = parse_url(url)
        self._name = address.database or ""
        self._pool = Pool(address)
        self._hidden = hidden
        self._writable = writable

    @property
    def dialect(self) -> Dialect:
        return self._pool.dialect

    async def close(self) -> None:
        await self._pool.close()

    async def ping(self) -> None:
        await self._pool.ping()
        if self._hidden.columns:
            check = partial(hidden_columns.remedies, hidden=self._hidden)
            grants.tell_admin(await self._pool.run(check, timeout=_CATALOGUE_TIMEOUT, internal=True))

    async def query(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        return await self._read("", guard.READS, sql, params, limits)

    async def explain(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        if not limits.may_see_rows:
            raise SqlError(
                "Refused: this server reads rows while it plans, so explain is only for those who may query."
            )
        return await self._read("EXPLAIN ", guard.QUERIES, sql, params, limits)

    async def execute(self, sql: str, params: Params, limits: Limits) -> Executed:
        def write(session: Session) -> Executed:
            statement = self._checked(sql, params, session.syntax, limits, guard.check_write)
            tokens, returned = next(readings(statement, session.syntax)), None
            with _refusing_cascades(session, tokens, self._hidden, self._name):
                count = column_grants.run(session, statement, self._name)
                if session.has_unread_rows:
                    count, returned = _read_to_the_end(session, limits)
                warnings = reviewed(*session.warnings(), write=tokens)
            affected = count if guard.verb(tokens) in guard.WRITES else None
            return Executed(affected, returned, warnings=warnings)

        return await self._pool.run(write, timeout=limits.timeout, commit=self._writable)

    async def schema(self) -> Schema:
        def read(session: Session) -> Schema:
            schema = read_schema(session, self._hidden, self._name)
            if self._hidden.columns:
                return hidden_columns.without_hidden_columns(schema, self._hidden, self._name)
            return schema

        return await self._pool.run(read, timeout=_CATALOGUE_TIMEOUT, internal=True)

    async def table_names(self) -> list[tuple[str, str]]:
        return await self._pool.run(table_names, timeout=_CATALOGUE_TIMEOUT, internal=True)

    async def column_names(self) -> list[tuple[str, str, str]]:
        return await self._pool.run(hidden_columns.column_names, timeout=_CATALOGUE_TIMEOUT, internal=True)

    async def excess_privileges(self, *, writable: bool) -> list[str]:
        rows = await self._pool.run(
            lambda session: session.fetch("SHOW GRANTS"), timeout=_CATALOGUE_TIMEOUT, internal=True
        )
        # With REFERENCES the account sees a hidden column's name, so that the setting can be checked.
        lines = (line.replace("REFERENCES", "USAGE") if self._hidden.columns else line for [line] in rows)
        return list(excess(lines, writable=writable))

    async def _read(
        self, prefix: str, verbs: Collection[str], sql: str, params: Params, limits: Limits
    ) -> QueryResult:
        def read(session: Session) -> QueryResult:
            statement = self._checked(
                sql, params, session.syntax, limits, partial(guard.check_read, verbs=verbs)
            )
            if self._hidden.columns:
                self._require_hidden_columns(session, statement)
            column_grants.run(session, statement, self._name, prefix, hiding=bool(self._hidden.columns))
            if not session.has_unread_rows:
                return QueryResult([], [], truncated=False)
            result = _read_what_fits(session, limits)
            warnings = reviewed(*session.warnings())
            return WarnedResult(**vars(result), warnings=warnings) if warnings else result

        return await self._pool.run(read, timeout=limits.timeout, max_rows=limits.max_rows)

    def _require_hidden_columns(self, session: Session, statement: str) -> None:
        tables = set()
        for tokens in readings(statement, session.syntax):
            guard.refuse_descriptions(tokens)
            tables |= column_grants.tables_named(tokens, self._name)
        grants.refuse_agent(hidden_columns.remedies(session, self._hidden, tables))

    def _checked(
        self, sql: str, params: Params, syntax: Syntax, limits: Limits, check: Callable[[list[Token]], None]
    ) -> str:
        """Values are bound first, so that what is checked is what is sent."""
        statement = only_statement(bind(sql, params, syntax), syntax)
        for tokens in readings(statement, syntax):
            check(tokens)
            guard.check_double_quotes(tokens)
            if not limits.may_see_schema:
                guard.refuse_descriptions(tokens)
            if self._hidden or not limits.may_see_schema:
                guard.check_hidden(tokens, self._hidden, self._name)
        return statement


@contextmanager
def _refusing_cascades(
    session: Session, tokens: list[Token], hidden: Hidden, database: str
) -> Iterator[None]:
    """REPLACE deletes the old row, and foreign keys act on that. The caller rolls back on a refusal."""
    if guard.verb(tokens) != "REPLACE":
        yield
        return
    name = [token.identifier or token.keyword for token in tokens if token.keyword not in _BEFORE_THE_TABLE]
    schema, parent = name[0:3:2] if name[1:2] == ["."] and name[2:] else (database, "".join(name[:1]))
    filled, quote = defaultdict(list), session.dialect.quote
    keys = bind(_ACTING_KEYS, {"schema": schema, "parent": parent}, session.syntax)
    for child_schema, child, key, column in session.fetch(keys):
        filled[child_schema, child, key].append(f"{quote(column)} IS NOT NULL")

    def referring_rows() -> list[int]:
        return [
            session.fetch(
                f"SELECT COUNT(*) FROM {quote(key[0])}.{quote(key[1])} WHERE {' AND '.join(tests)}"
            )[0][0]
            for key, tests in filled.items()
        ]

    before = referring_rows()
    yield
    for (child_schema, child, _), was, now in zip(filled, before, referring_rows(), strict=True):
        if now < was:
            shown = "another table" if hidden.covers(child_schema, child) else child
            raise ReplaceCascades(parent, shown, "ON DUPLICATE KEY UPDATE")


def _read_what_fits(session: Session, limits: Limits) -> QueryResult:
    rows, collector = session.rows(), Collector(session.columns(), limits)
    try:
        all(map(collector.add, rows))
        # Unless the query has its own LIMIT, the server stops here too, and its end saves the connection.
        next(rows, None)
    except RowTooLarge:
        collector.cut()
    return collector.result()


def _read_to_the_end(session: Session, limits: Limits) -> tuple[int, QueryResult]:
    """A write must finish to be committed, so rows past the limits are counted and dropped."""
    rows = session.rows()
    kept = collect(session.columns(), rows, limits)
    return len(kept.rows) + int(kept.truncated) + sum(1 for _ in rows), kept
