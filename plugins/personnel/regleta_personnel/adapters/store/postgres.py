"""The store as one schema of a PostgreSQL database, which is all that its statements can see."""

import hashlib
import json
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from itertools import starmap
from typing import Any

import psycopg
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Table,
    Text,
    any_,
    cast,
    column,
    create_engine,
    exists,
    func,
    select,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, TSQUERY
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from regleta import RegletaError
from regleta.postgres import connection_options
from regleta_personnel.adapters.store.backend import BUSY, MIGRATION_WAIT, Plan, Row
from regleta_personnel.adapters.store.index import TermQuery
from regleta_personnel.adapters.store.schema import metadata, search_keys, search_terms
from regleta_personnel.domain.employee import PersonnelError

_DEFAULTS = {
    "application_name": "regleta",
    "connect_timeout": "5",
    # A server that vanishes closes no socket.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_SHOWN_OPTIONS = {"host": "host", "port": "port", "dbname": "database"}
_CONNECTIONS = 6
_READ_SECONDS = 20
_WRITE_SECONDS = 600
_MAX_NAME_LENGTH = 63
_WRITERS, _MIGRATIONS = 1, 2
# The classes of error that are about the connection, a privilege or a limit. Others may quote a row.
_QUOTABLE = ("08", "25", "28", "3D", "3F", "42", "53", "54", "57")
_COPIED_KEYS = {key.name: key.type for key in search_keys.c if key.name not in ("number", "department")}


class Postgres:
    keys_with_terms: FromClause | None = table(search_terms.name, *starmap(column, _COPIED_KEYS.items()))
    terms_text: ColumnElement[str] = func.array_to_string(func.tsvector_to_array(search_terms.c.terms), " ")

    def __init__(self, url: str, mount: str) -> None:
        try:
            options = _DEFAULTS | connection_options(url, setting="database_url")
        except RegletaError as error:
            raise PersonnelError(str(error)) from None
        self._schema = _schema_of(mount)
        shown = [f"{word} {options[key]}" for key, word in _SHOWN_OPTIONS.items() if key in options]
        self.location = ", ".join(["PostgreSQL", *shown, f"schema {self._schema}"])
        self.engine = create_engine(
            "postgresql+psycopg://",
            # A prepared statement would get one plan for rare words and common ones.
            connect_args=options | {"client_encoding": "UTF8", "prepare_threshold": None},
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_timeout=_READ_SECONDS,
            pool_pre_ping=True,
            hide_parameters=True,
            use_native_hstore=False,
        )

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeout:
            raise PersonnelError(
                "The staff store cannot be used: PostgreSQL is too slow to answer."
            ) from None
        except (DBAPIError, psycopg.Error) as error:
            raise PersonnelError(
                _error_message(error.orig if isinstance(error, DBAPIError) else error)
            ) from None

    def begin_reading(self, connection: Connection) -> None:
        self._begin(connection, "REPEATABLE READ READ ONLY", _READ_SECONDS, wait=_READ_SECONDS / 2)

    def begin_writing(self, connection: Connection, wait: float) -> None:
        # A snapshot would date from before the wait, and miss what the last writer did.
        self._begin(connection, "READ COMMITTED", _WRITE_SECONDS, wait)
        self._lock(connection, _WRITERS)

    @contextmanager
    def migration_lock(self, connection: Connection) -> Iterator[None]:
        self._begin(connection, "READ COMMITTED", _WRITE_SECONDS, MIGRATION_WAIT)
        self._lock(connection, _MIGRATIONS)
        yield

    def begin_migrating(self, connection: Connection) -> None:
        if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
            raise PersonnelError(f"The staff store needs a database in UTF8, and this one is in {encoding}.")
        self._lock(connection, _WRITERS)
        # IF NOT EXISTS would need the right to create schemas even where this one has been made for us.
        if connection.scalar(select(func.to_regnamespace(self._schema))) is None:
            connection.exec_driver_sql(f"CREATE SCHEMA {self._schema}")

    def tables(self, connection: Connection) -> set[str]:
        names = text("SELECT tablename FROM pg_tables WHERE schemaname = :schema")
        return set(connection.scalars(names, {"schema": self._schema}))

    def insert(self, connection: Connection, table: Table, rows: Sequence[Row]) -> None:
        driver: Any = connection.connection.driver_connection
        statement = f"COPY {table.name} ({', '.join(rows[0])}) FROM STDIN"
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(
                    [json.dumps(cell) if isinstance(cell, dict) else cell for cell in row.values()]
                )

    def insert_terms(self, connection: Connection, keys: Sequence[Row], terms: Sequence[str]) -> None:
        rows = [
            {"rowid": row["number"], "terms": held} | {name: row[name] for name in _COPIED_KEYS}
            for row, held in zip(keys, terms, strict=True)
        ]
        self.insert(connection, search_terms, rows)

    def optimise(self, connection: Connection) -> None:
        connection.exec_driver_sql("ANALYZE employees, search_keys, search_terms, known_words, changes")

    def vacuum(self, connection: Connection) -> None:
        """Until then no index answers a count alone. If this fails, autovacuum does it later."""
        tables = ", ".join(f"{self._schema}.{name}" for name in metadata.tables)
        with suppress(DBAPIError):
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {tables}")
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {self._schema}.change_keys")

    def avoid(self, connection: Connection, *plans: Plan) -> None:
        connection.exec_driver_sql("; ".join(f"SET LOCAL enable_{plan} = off" for plan in plans))

    def has_terms(self, wanted: TermQuery) -> ColumnElement[bool]:
        choices = (
            " | ".join(f"'{term.text}'{'' if term.whole else ':*'}" for term in group) for group in wanted
        )
        # A cast takes the terms as they are, where to_tsquery would parse them by the server's locale.
        return column("terms").bool_op("@@")(cast(" & ".join(f"({each})" for each in choices), TSQUERY))

    def in_month(self, day: ColumnElement[date], month: int) -> ColumnElement[bool]:
        return func.date_part("month", day) == month

    def is_one_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        return text == any_(cast(list(values), ARRAY(Text)))

    def is_none_of(self, text: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
        # NOT IN would read the whole list for each row once it outgrew work_mem.
        listed = func.unnest(cast(list(values), ARRAY(Text))).table_valued("value").render_derived()
        return ~exists().where(listed.c.value == text)

    def _begin(self, connection: Connection, isolation: str, seconds: int, wait: float) -> None:
        settings = {
            "search_path": self._schema,
            "lock_timeout": round(wait * 1000),
            "statement_timeout": seconds * 1000,
            "idle_in_transaction_session_timeout": _WRITE_SECONDS * 1000,
            "extra_float_digits": 3,
            # Compiling a query, or starting workers for it, takes as long as running it.
            "jit": "off",
            "max_parallel_workers_per_gather": 0,
            # The staff fits in memory, where an index beats reading the table, and a join needs no disk.
            "random_page_cost": 1.1,
            "work_mem": "'32MB'",
        }
        local = "".join(f"; SET LOCAL {name} = {value}" for name, value in settings.items())
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {isolation}{local}")

    def _lock(self, connection: Connection, purpose: int) -> None:
        """Held until the transaction ends."""
        key = purpose << 32 | zlib.crc32(self._schema.encode())
        connection.execute(select(func.pg_advisory_xact_lock(key)))


def _schema_of(mount: str) -> str:
    """A mount's name has only lower-case letters, digits and hyphens, so this one needs no quotes."""
    name = f"regleta_staff_{mount.replace('-', '_')}"
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    # PostgreSQL would cut the name, and give two mounts one schema.
    return name[: _MAX_NAME_LENGTH - 16] + hashlib.sha256(name.encode()).hexdigest()[:16]


def _error_message(error: BaseException | None) -> str:
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return BUSY
    state: str | None = getattr(error, "sqlstate", None)
    if isinstance(error, psycopg.OperationalError) if state is None else state.startswith(_QUOTABLE):
        cause = str(error).partition("\n")[0].rstrip(".")
    else:
        cause = f"{type(error).__name__} (SQLSTATE {state})"
    return f"The staff store in PostgreSQL cannot be used: {cause}."
