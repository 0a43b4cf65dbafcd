"""One connection. It blocks, so it is used in worker threads, and only here is PyMySQL's inside touched."""

import re
import ssl
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pymysql import MySQLError
from pymysql.connections import Connection
from pymysql.constants import COMMAND, CR, ER, FIELD_TYPE
from pymysql.protocol import FieldDescriptorPacket

from regleta_sql.adapters.mysql.address import Address
from regleta_sql.adapters.mysql.statements import Syntax, Token
from regleta_sql.adapters.mysql.values import binary_row, computed_bits, text_decoder
from regleta_sql.adapters.mysql.warnings import Condition
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.results import MAX_ROW_BYTES, RowTooLarge
from regleta_sql.domain.schema import Dialect

_REPLY_SECONDS = 5
"""Seconds to wait for a server that owes a prompt answer."""
_COM_RESET_CONNECTION = 0x1F
_IDENTITY = "CONCAT(@@hostname, ':', @@port)"
_LONGEST_TIMEOUT = 2_000_000
_ALL_ROWS = 2**64 - 1
_MOST_WARNINGS = 65_535
_FULL_PACKET = 0xFFFFFF
_EOF, _ERROR = b"\xfe", b"\xff"
# Each is raised to at least this. Past max_sort_length the server takes values as equal, and does not warn.
_LEAST_SETTINGS = {"group_concat_max_len": 2**20, "max_sort_length": 2**14, "sort_buffer_size": 2**22}
_RAISED_SETTINGS = ", ".join(
    f"{name} = CAST(GREATEST(@@{name}, {least}) AS UNSIGNED)" for name, least in _LEAST_SETTINGS.items()
)

_MISSING_TABLE = re.compile(r"Table '(.*)' doesn't exist", re.DOTALL)
_MISSING_COLUMN = re.compile(r"Unknown column '(.*)' in '", re.DOTALL)
_READ_ONLY_TRANSACTION = 1792


class _Connection(Connection):
    def __init__(self, address: Address) -> None:
        self._tls = address.tls
        self._refused_bytes = 0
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
            self._refused_bytes = num_bytes
            raise RowTooLarge
        return super()._read_bytes(num_bytes)  # type: ignore[misc, no-any-return]

    def skip_rows(self) -> None:
        """Reads to the result's end. The driver's own way would hold each row whole, and never give up."""
        read = super()._read_bytes  # type: ignore[misc]
        deadline = time.monotonic() + _REPLY_SECONDS
        length = len(read(self._refused_bytes))
        self._refused_bytes = 0
        while time.monotonic() < deadline:
            continues_a_row = length == _FULL_PACKET
            length = int.from_bytes(read(4)[:3], "little")
            first = read(length)[:1]
            if not continues_a_row and (first == _ERROR or (first == _EOF and length < 9)):
                return
        raise SqlError("The statement could not be stopped to read its warnings. Give it a smaller LIMIT.")

    def _create_ssl_ctx(self, sslp: object) -> ssl.SSLContext:
        # For optional TLS the driver would load the system's authorities at each connection, to ignore them.
        return self._tls.context


class Session:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._connection: Any = _Connection(address)
        self._server = ""
        self._binary = False
        self._tokens: list[Token] = []
        self._earlier_warnings: list[Condition] = []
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
        rows = _ALL_ROWS if max_rows is None else max_rows + 1
        # MySQL lets only an administrator set this.
        warnings = f", max_error_count = {_MOST_WARNINGS}" if self.is_mariadb else ""
        self.run(
            f"SET NAMES utf8mb4, lc_messages = 'en_US', sql_select_limit = {rows}, {backstop}, "
            f"{_RAISED_SETTINGS}{warnings}"
        )
        [(modes, self._server)] = self.fetch(f"SELECT @@sql_mode, {_IDENTITY}")
        self.syntax = Syntax(frozenset(modes.split(",")))
        if not writable:
            # On the session, because a statement that commits implicitly would leave a read-only transaction.
            self.run("SET SESSION TRANSACTION READ ONLY")
        self.run("START TRANSACTION")
        self._connection._read_timeout = timeout + _REPLY_SECONDS

    def run(self, sql: str) -> int:
        """Sends a statement and gives the number of rows that it changed. Its own rows wait in `rows()`."""
        self._binary, self._tokens = False, []
        return int(self._connection.query(_encoded(sql), unbuffered=True))

    def run_exactly(self, sql: str, tokens: list[Token]) -> int:
        """`run` for a caller's statement, whose `warnings()` follow.

        As text a FLOAT has only six digits, so a statement that may give one runs as a prepared statement.
        """
        self._earlier_warnings = []
        words = {token.keyword for token in tokens}
        gives_rows = words & {"SELECT", "TABLE", "VALUES", "RETURNING"} and "?" not in words
        prepared = self._prepare(sql, always="RETURNING" in words) if gives_rows else None
        if prepared is None:
            count = self.run(sql)
        else:
            # No cursor, and one run. reset() frees the statement.
            self._connection._execute_command(COMMAND.COM_STMT_EXECUTE, struct.pack("<IBI", prepared, 0, 1))
            count = self._connection._read_query_result(unbuffered=True)
        self._binary, self._tokens = prepared is not None, tokens
        return count

    def _prepare(self, sql: str, *, always: bool) -> int | None:
        """The statement's number, if it has a FLOAT column. Those of RETURNING are not described yet."""
        connection = self._connection
        connection._execute_command(COMMAND.COM_STMT_PREPARE, _encoded(sql))
        try:
            number, columns, placeholders, warned = connection._read_packet().read_struct("<xIHHxH")
        except MySQLError as error:
            if error.args[0] == ER.UNSUPPORTED_PS:
                return None
            raise
        types = set()
        for count in filter(None, (placeholders, columns)):
            types = {connection._read_packet(FieldDescriptorPacket).type_code for _ in range(count)}
            connection._read_packet()
        if not always and FIELD_TYPE.FLOAT not in types:
            return None
        if warned:
            self._earlier_warnings = self._show_warnings()
        return int(number)

    def warnings(self) -> tuple[list[Condition], bool]:
        """The last statement's, and whether they are all there. A statement with unread rows is stopped."""
        if self.has_unread_rows:
            self.kill("QUERY")
            self._connection.skip_rows()
            self._connection._result.unbuffered_active = False
        elif not self._connection._result.warning_count:
            return self._earlier_warnings, True
        listed = self._show_warnings()
        [[count]] = self.fetch("SHOW COUNT(*) WARNINGS")
        return self._earlier_warnings + listed, count <= len(listed)

    def _show_warnings(self) -> list[Condition]:
        return [Condition(*row) for row in self.fetch(f"SHOW WARNINGS LIMIT {_MOST_WARNINGS}")]

    def columns(self) -> list[str]:
        return [field.name for field in self._connection._result.fields] if self.has_unread_rows else []

    def rows(self) -> Iterator[list[Any]]:
        result = self._connection._result
        bits = computed_bits(self._tokens, len(result.fields))
        if self._binary:
            while not result._check_packet_is_eof(packet := self._connection._read_packet()):
                yield binary_row(packet, result.fields, bits)
            result.unbuffered_active = False
            return
        decoders = list(map(text_decoder, result.fields, bits))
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

    def kill(self, scope: str = "CONNECTION") -> None:
        """Ends this session's work on the server, through a second connection. Any thread may call it."""
        if not self._connection.open:
            return  # After a restart, its number would be another session's.
        # If this fails, the time limit set in begin() stops the statement.
        with suppress(MySQLError):
            other = Session(self._address)
            try:
                # Behind a load balancer, the same number may be somebody else's on another server.
                if other.fetch(f"SELECT {_IDENTITY}") == [[self._server]]:
                    other.run(f"KILL {scope} {self._connection.thread_id()}")
            finally:
                other.close()

    def close(self) -> None:
        if self.has_unread_rows:
            # Otherwise the driver reads every remaining row when the result is collected.
            self._connection._result.unbuffered_active = False
        self._connection.close()


def _encoded(sql: str) -> bytes:
    try:
        return sql.encode()
    except UnicodeEncodeError:
        raise SqlError("The SQL or params hold half of a surrogate pair, which is not text.") from None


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
