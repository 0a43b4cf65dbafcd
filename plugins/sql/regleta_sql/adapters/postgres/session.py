"""One connection, driven through libpq.

psycopg's cursors either read every row before giving one, or drop the columns of an empty result and the
count of changed rows. libpq's single-row mode has neither limit.
"""

import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import anyio
import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.sql import quote

from regleta_sql.adapters.postgres.values import Type
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import MAX_ROW_BYTES, RowTooLarge

_CLEANUP_SECONDS = 2
_PEEK_BYTES = 1_000_000
_FIRST_USER_OID = 16384
_TYPES = """
    WITH RECURSIVE chain(asked, oid, delimiter, depth) AS (
        SELECT oid, oid, NULL::text, 0 FROM pg_catalog.pg_type WHERE oid = ANY($1::oid[])
        UNION ALL
        SELECT asked, inside.oid,
               coalesce(delimiter, CASE WHEN t.typtype <> 'd' THEN inside.typdelim::text END), depth + 1
        FROM chain JOIN pg_catalog.pg_type t USING (oid)
        JOIN pg_catalog.pg_type inside ON inside.oid = t.typbasetype
            OR inside.oid = t.typelem AND inside.typarray = t.oid AND delimiter IS NULL
    )
    SELECT DISTINCT ON (asked) asked, oid, delimiter FROM chain ORDER BY asked, depth DESC
"""


class ServerError(Exception):
    """The server's refusal of a statement."""

    def __init__(self, result: PGresult) -> None:
        def field(name: DiagnosticField) -> str:
            return (result.error_field(name) or b"").decode(errors="replace")

        super().__init__(field(DiagnosticField.MESSAGE_PRIMARY) or result.get_error_message())
        self.code = field(DiagnosticField.SQLSTATE)
        self.detail = field(DiagnosticField.MESSAGE_DETAIL)
        self.hint = field(DiagnosticField.MESSAGE_HINT)
        self.routine = field(DiagnosticField.SOURCE_FUNCTION)
        self.position = int(field(DiagnosticField.STATEMENT_POSITION) or 0)


class Session:
    def __init__(self, connection: psycopg.Connection[Any], settings: Mapping[str, str]) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._url_settings = "".join(
            f"; SELECT pg_catalog.set_config({quote(name)}, {quote(value)}, true)"
            for name, value in settings.items()
        )
        self._built_in: dict[int, Type] = {}
        self.version = self._wire.server_version // 10_000

    async def begin(self, timeout: float, *, writing: bool) -> None:
        milliseconds = min(round(timeout * 1000) + 1000, 2**31 - 1)
        # SQL_ASCII holds any bytes, and the server would refuse to send those that are not UTF-8.
        unchecked = self._wire.parameter_status(b"server_encoding") == b"SQL_ASCII"
        settings = {
            "statement_timeout": milliseconds,
            "idle_in_transaction_session_timeout": milliseconds,
            "client_encoding": "SQL_ASCII" if unchecked else "UTF8",
            "standard_conforming_strings": "on",
            "DateStyle": "ISO",
            "IntervalStyle": "postgres",
            "bytea_output": "hex",
            "extra_float_digits": 3,
            # A cursor would otherwise get a plan of its own, and give rows in another order than psql does.
            "cursor_tuple_fraction": 1,
        }
        setup = "".join(f"; SET LOCAL {name} = {value}" for name, value in settings.items())
        await self.command(("BEGIN" if writing else "BEGIN READ ONLY") + setup + self._url_settings)

    async def command(self, script: str) -> None:
        """For our own SQL only: this protocol takes several statements."""
        self._wire.send_query(script.encode())
        await self._finish()

    async def describe(self, sql: str, types: Sequence[int]) -> PGresult:
        """Prepare one statement without running it, and give the types of its parameters and columns."""
        self._wire.send_prepare(b"", _encode(sql), types)
        await self._finish()
        self._wire.send_describe_prepared(b"")
        return await self._finish()

    async def run(
        self,
        sql: str,
        values: Sequence[str | None] = (),
        types: Sequence[int] | None = None,
        take: Callable[[list[bytes | None]], bool] = lambda _row: True,
    ) -> int | None:
        """Run one statement, handing each row to `take` while it returns True. Gives the count of rows."""
        encoded = [None if value is None else _encode(value) for value in values]
        self._wire.send_query_params(_encode(sql), encoded, types)
        self._wire.set_single_row_mode()
        result = await self._next_row()
        while result and result.status == ExecStatus.SINGLE_TUPLE:
            if not take(_values(result)):
                # Usually this was the last row anyway, and the connection can be kept.
                result = None if self._wire.is_busy() else self._wire.get_result()
                if not result or result.status != ExecStatus.TUPLES_OK:
                    return None
                break
            result = await self._next_row()
        return (await self._finish(result)).command_tuples

    async def rows(self, sql: str, *values: str) -> list[list[Any]]:
        """Every row of one of our own queries, which give no arrays."""
        self._wire.send_query_params(sql.encode(), [_encode(value) for value in values])
        result = await self._finish()
        types = [Type(result.ftype(column)) for column in range(result.nfields)]
        return await anyio.to_thread.run_sync(
            lambda: [
                [kind.load(result.get_value(row, column)) for column, kind in enumerate(types)]
                for row in range(result.ntuples)
            ]
        )

    async def types(self, oids: Iterable[int]) -> dict[int, Type]:
        """Each type, seen through its domains and arrays."""
        known = dict(self._built_in)
        if missing := set(oids) - known.keys():
            found = await self.rows(_TYPES, Type(0, ",").dump(list(missing)))
            known |= {asked: Type(oid, delimiter) for asked, oid, delimiter in found}
            self._built_in = {oid: kind for oid, kind in known.items() if oid < _FIRST_USER_OID}
        return known

    async def reset(self) -> bool:
        """Undo all that a call left behind, or else stop its statement and close. True if still usable."""
        with anyio.move_on_after(_CLEANUP_SECONDS, shield=True), suppress(psycopg.Error, ServerError):
            if self._wire.transaction_status == TransactionStatus.ACTIVE:
                await anyio.to_thread.run_sync(self._cancel)
            else:
                if self._wire.transaction_status != TransactionStatus.IDLE:
                    await self.command("ROLLBACK")
                await self.command("DISCARD ALL")
                return True
        self.close()
        return False

    def close(self) -> None:
        self._connection.close()

    def _cancel(self) -> None:
        self._connection.cancel_safe(timeout=_CLEANUP_SECONDS)

    async def _finish(self, first: PGresult | None = None) -> PGresult:
        results = [first] if first else []
        while result := await self._next():
            results.append(result)
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise ServerError(result)
        return results[-1]

    async def _next_row(self) -> PGresult | None:
        """libpq takes in a whole row and does not tell its size, so the bytes are counted on their way in."""
        await self._flush()
        received = 0
        while self._wire.is_busy():
            await anyio.wait_readable(self._wire.socket)
            received += self._waiting_bytes()
            if received > MAX_ROW_BYTES:
                raise RowTooLarge
            self._wire.consume_input()
        return self._wire.get_result()

    def _waiting_bytes(self) -> int:
        """At least these: libpq also reads what arrives while it is reading."""
        # With a family and a type given, nothing is asked of the descriptor.
        borrowed = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, self._wire.socket)
        try:
            return len(borrowed.recv(_PEEK_BYTES, socket.MSG_PEEK))
        except OSError:
            return 0  # libpq will report it.
        finally:
            borrowed.detach()

    async def _flush(self) -> None:
        while self._wire.flush():
            await anyio.wait_writable(self._wire.socket)

    async def _next(self) -> PGresult | None:
        await self._flush()
        while self._wire.is_busy():
            await anyio.wait_readable(self._wire.socket)
            self._wire.consume_input()
        return self._wire.get_result()


def _encode(text: str) -> bytes:
    # libpq would end the text at a NUL, and say nothing.
    if "\0" in text:
        raise SqlError("PostgreSQL's text cannot hold the NUL character. Remove it.")
    return text.encode(errors="surrogatepass")


def _values(row: PGresult) -> list[bytes | None]:
    """Counted again as they are copied, since a quick server can get a whole row past the first count."""
    values, size = [], 0
    for column in range(row.nfields):
        values.append(value := row.get_value(0, column))
        if (size := size + len(value or b"")) > MAX_ROW_BYTES:
            raise RowTooLarge
    return values
