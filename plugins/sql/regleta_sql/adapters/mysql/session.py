"""One connection. It blocks, so it is used in worker threads, and only here is PyMySQL's inside touched."""

import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

from pymysql import MySQLError
from pymysql.connections import Connection
from pymysql.constants import CR, ER, FIELD_TYPE, FLAG

from regleta_sql.adapters.mysql.address import Address
from regleta_sql.adapters.mysql.statements import Syntax
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.results import MAX_ROW_BYTES, RowTooLarge, as_text
from regleta_sql.domain.schema import Dialect

_BINARY_CHARSET = 63

_REPLY_SECONDS = 5
"""Seconds to wait for a server that owes a prompt answer."""
_COM_RESET_CONNECTION = 0x1F
_IDENTITY = "CONCAT(@@hostname, ':', @@port)"
_LONGEST_TIMEOUT = 2_000_000

_MISSING_TABLE = re.compile(r"Table '(.*)' doesn't exist", re.DOTALL)
_MISSING_COLUMN = re.compile(r"Unknown column '(.*)' in '", re.DOTALL)
_READ_ONLY_TRANSACTION = 1792


class _Connection(Connection):
    def __init__(self, address: Address) -> None:
        self._tls = address.tls
        super().__init__(
            host=address.host,
            port=address.port,
            unix_socket=address.socket,
            user=address.user,
            password=address.password.encode(),
            database=address.database,
            ssl_disabled=address.tls.mode == "disabled",
            ssl=None if address.tls.mode in ("disabled", "preferred") else address.tls.context,
            charset="utf8mb4",
            use_unicode=False,
            conv={},
            autocommit=None,
            # The driver's default flags also leave several statements in one request off.
            local_infile=False,
            connect_timeout=_REPLY_SECONDS,
            read_timeout=_REPLY_SECONDS,
            write_timeout=_REPLY_SECONDS,
            program_name="regleta",
        )

    def _read_bytes(self, num_bytes: int) -> bytes:
        # A row comes in packets of up to 16 MiB, so the first one's length shows that it is too large.
        if num_bytes > MAX_ROW_BYTES:
            raise RowTooLarge
        return super()._read_bytes(num_bytes)  # type: ignore[misc, no-any-return]

    def _create_ssl_ctx(self, sslp: object) -> ssl.SSLContext:
        # For optional TLS the driver would load the system's authorities at each connection, to ignore them.
        return self._tls.context


class Session:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._connection: Any = _Connection(address)
        self._server = ""
        self.syntax = Syntax(frozenset())
        # Old MariaDB servers put a false version first, for the sake of older replicas.
        version: str = self._connection.get_server_info().removeprefix("5.5.5-")
        self.is_mariadb = "MariaDB" in version
        product = "MariaDB" if self.is_mariadb else "MySQL"
        self.dialect = Dialect(f"{product} {'.'.join(version.split('.')[:2])}", "`")

    def begin(self, *, writable: bool, timeout: float, max_rows: int | None) -> None:
        timeout = min(timeout, _LONGEST_TIMEOUT)
        # A second late, so that the caller's own timeout, which has the better message, comes first.
        backstop = (
            f"max_statement_time = {timeout + 1:f}"
            if self.is_mariadb
            else f"max_execution_time = {round((timeout + 1) * 1000)}"
        )
        rows = "DEFAULT" if max_rows is None else max_rows + 1
        self.run(f"SET NAMES utf8mb4, lc_messages = 'en_US', sql_select_limit = {rows}, {backstop}")
        [(modes, self._server)] = self.fetch(f"SELECT @@sql_mode, {_IDENTITY}")
        self.syntax = Syntax(frozenset(modes.split(",")))
        if not writable:
            # On the session, because a statement that commits implicitly would leave a read-only transaction.
            self.run("SET SESSION TRANSACTION READ ONLY")
        self.run("START TRANSACTION")
        self._connection._read_timeout = timeout + _REPLY_SECONDS

    def run(self, sql: str) -> int:
        """Sends a statement and gives the number of rows that it changed. Its own rows wait in `rows()`."""
        return int(self._connection.query(sql.encode(errors="replace"), unbuffered=True))

    def columns(self) -> list[str]:
        return [field.name for field in self._connection._result.fields] if self.has_unread_rows else []

    def rows(self) -> Iterator[list[Any]]:
        result = self._connection._result
        decoders = [_decoder(field.type_code, field.charsetnr, field.flags) for field in result.fields]
        for row in iter(result._read_rowdata_packet_unbuffered, None):
            yield [None if raw is None else decode(raw) for decode, raw in zip(decoders, row, strict=True)]

    def fetch(self, sql: str) -> list[list[Any]]:
        self.run(sql)
        return list(self.rows())

    @property
    def has_unread_rows(self) -> bool:
        result = self._connection._result
        return bool(result and result.unbuffered_active)

    def reset(self) -> None:
        """Rolls back, and drops the variables, settings and locks that a stored function may have left."""
        self._connection._read_timeout = _REPLY_SECONDS
        self._connection._execute_command(_COM_RESET_CONNECTION, b"")
        self._connection._read_ok_packet()

    def kill(self) -> None:
        """Ends this session's work on the server, through a second connection. Any thread may call it."""
        if not self._connection.open:
            return  # After a restart, its number would be another session's.
        # If this fails, the time limit set in begin() stops the statement.
        with suppress(MySQLError):
            other = Session(self._address)
            try:
                # Behind a load balancer, the same number may be somebody else's on another server.
                if other.fetch(f"SELECT {_IDENTITY}") == [[self._server]]:
                    other.run(f"KILL {self._connection.thread_id()}")
            finally:
                other.close()

    def close(self) -> None:
        if self.has_unread_rows:
            # Otherwise the driver reads every remaining row when the result is collected.
            self._connection._result.unbuffered_active = False
        self._connection.close()


def _decoder(type_code: int, charset: int, flags: int) -> Callable[[bytes], object]:
    """Dates stay text, since Python has no `0000-00-00`."""
    match type_code:
        case FIELD_TYPE.TINY | FIELD_TYPE.SHORT | FIELD_TYPE.INT24 | FIELD_TYPE.LONG | FIELD_TYPE.LONGLONG:
            return int
        case FIELD_TYPE.YEAR:
            return int
        case FIELD_TYPE.FLOAT | FIELD_TYPE.DOUBLE:
            return float
        case FIELD_TYPE.DECIMAL | FIELD_TYPE.NEWDECIMAL:
            return lambda raw: Decimal(raw.decode())
        case FIELD_TYPE.BIT if flags & FLAG.BINARY:
            # MariaDB sends a computed BIT, such as MAX(b), in digits, unless a window function computed it.
            return lambda raw: int(raw) if raw.isdigit() else int.from_bytes(raw)
        case FIELD_TYPE.BIT:
            return int.from_bytes
        case FIELD_TYPE.DATETIME | FIELD_TYPE.TIMESTAMP:
            return lambda raw: raw.decode().replace(" ", "T")
        case FIELD_TYPE.DATE | FIELD_TYPE.NEWDATE | FIELD_TYPE.TIME | FIELD_TYPE.JSON:
            return as_text
        case _:
            return bytes if charset == _BINARY_CHARSET else as_text


@contextmanager
def explained(database: str | None) -> Iterator[None]:
    """Words the driver's failures so that a model, or whoever set the url, can act on them."""
    try:
        yield
    except MySQLError as error:
        code, message = error.args if len(error.args) == 2 else (0, str(error))
        raise _failure(code, message, database or "") from None


def _failure(code: int, message: str, database: str) -> SqlError:
    if code == ER.NO_SUCH_TABLE and (missing := _MISSING_TABLE.match(message)):
        return UnknownName("table", missing[1].removeprefix(f"{database}."))
    if code == ER.BAD_FIELD_ERROR and (missing := _MISSING_COLUMN.match(message)):
        return UnknownName("column", missing[1])
    if code == _READ_ONLY_TRANSACTION:
        return SqlError("Refused: this tool is read-only, and the statement would change something.")
    if code in (0, CR.CR_SERVER_LOST, CR.CR_SERVER_GONE_ERROR):
        return SqlError("The connection to the database was lost. The next call will open a new one.")
    return SqlError(f"{message} (error {code})")
