"""The store in PostgreSQL, which replicas share. Every wait is bounded, on both ends of the connection."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import Connection, create_engine
from sqlalchemy.exc import DBAPIError

from regleta.errors import ConfigError, RegletaError
from regleta.masking import keepable
from regleta.postgres import connection_options
from regleta.store.backend import LOCK_WAIT, Access, StoreError

_STATEMENT_WAIT = 10
_ANSWER_WAIT = _STATEMENT_WAIT + 1
_DEFAULTS = {"connect_timeout": 3, "application_name": "regleta"}
_WRITE_LOCK = int.from_bytes(b"regleta")
# Set in each transaction, as a pooler may hand the session to another client. The last one frees the locks
# of a replica that has frozen.
_BOUNDS = (
    f"SET LOCAL statement_timeout = '{_STATEMENT_WAIT}s'; SET LOCAL lock_timeout = '{LOCK_WAIT}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{_STATEMENT_WAIT}s'"
)
# A writer must see what was committed while it waited for a lock, whatever the server's default level.
_BEGIN_CHANGE = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_BOUNDS}"
_BEGIN: dict[Access, str] = {
    "read": f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_BOUNDS}",
    "append": _BEGIN_CHANGE,
    "write": f"{_BEGIN_CHANGE}; SELECT pg_advisory_xact_lock({_WRITE_LOCK})",
}


class Postgres:
    name = "the PostgreSQL database that database_url names"

    def __init__(self, url: str) -> None:
        try:
            options = connection_options(url, setting="database_url")
        except RegletaError as error:
            raise ConfigError(str(error)) from None
        self._parameters: dict[str, Any] = {**_DEFAULTS, **options, "client_encoding": "UTF8"}
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",  # The driver's own BEGIN would be one more round trip.
            pool_pre_ping=True,
            use_native_hstore=False,
            hide_parameters=True,
        )

    @contextmanager
    def transaction(self, access: Access) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql(_BEGIN[access])
                yield connection
                connection.commit()
        except (DBAPIError, psycopg.Error) as error:
            # Further lines may quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreError(cause.rstrip(".")) from error

    def close(self) -> None:
        self._engine.dispose()

    def _connect(self) -> "_TimedConnection":
        connection = _TimedConnection.connect(**self._parameters, autocommit=True, prepare_threshold=None)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StoreError(f"the database's encoding is {encoding}, so create one with ENCODING 'UTF8'")
        connection.adapters.register_dumper(str, _KeepableText)
        return connection


class _TimedConnection(psycopg.Connection[Any]):
    """A frozen server enforces no timeout, and its system keeps the socket alive."""

    def wait(self, gen: Any, *args: Any, **named: Any) -> Any:
        try:
            return super().wait(gen, *args, **named | {"timeout": _ANSWER_WAIT})
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"PostgreSQL has not answered for {_ANSWER_WAIT} s") from None


class _KeepableText(StrDumperUnknown):
    """One NUL would have a whole batch refused, each time that it is tried."""

    def dump(self, obj: str) -> Buffer | None:
        return keepable(obj).encode()
