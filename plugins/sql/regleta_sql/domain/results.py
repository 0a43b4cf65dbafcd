"""A statement's answer: values in forms that survive JSON, and no more rows than the limits allow."""

import json
import math
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from regleta_sql.domain.errors import SqlError

Params = Mapping[str, object] | None


# Most JSON readers hold every number in a double, which has exact integers only this far.
_LARGEST_EXACT_INTEGER = 2**53

MAX_ROW_BYTES = 16_000_000
"""A server's row is not received past about this size."""


def exact(value: object) -> object:
    """`value`, or a string where JSON would lose or reject it."""
    match value:
        case int():
            return str(value) if abs(value) > _LARGEST_EXACT_INTEGER else value
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case Decimal():
            return format(value, "f")
        case bytes() | bytearray() | memoryview():
            return b64encode(value).decode()
        case list() | tuple():
            return [exact(item) for item in value]
        case dict():
            return {str(key): exact(item) for key, item in value.items()}
        case _:
            return value


def as_json(value: object) -> str:
    """Compact and unescaped, because a model pays for every character."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(raw: bytes) -> str:
    """A database may store any bytes as text. Escapes keep those that are not UTF-8 apart."""
    return raw.decode(errors="backslashreplace")


class RowTooLarge(SqlError):
    def __str__(self) -> str:
        return f"A row is over {MAX_ROW_BYTES:,} bytes, so the statement was rolled back. Return less."


@dataclass(frozen=True)
class Limits:
    max_rows: int
    timeout: float
    max_bytes: int = 1_000_000
    may_see_rows: bool = True
    """If not, a plan shows nothing that the planner has learnt from values."""
    may_see_schema: bool = True
    """If not, the database's own catalogue is closed."""


@dataclass(frozen=True)
class QueryResult:
    """Rows are arrays, not objects, so that two columns may share a name."""

    columns: list[str]
    rows: list[list[object]]
    truncated: bool


@dataclass(frozen=True)
class WarnedResult(QueryResult):
    """An answer has `warnings` only if the database gave some."""

    warnings: list[str]


@dataclass(frozen=True)
class Executed:
    rows_affected: int | None
    """None for a statement that has no such count, such as CREATE TABLE."""
    returned: QueryResult | None = None
    """What a RETURNING clause gave."""
    withheld: bool = False
    """Whether it gave rows that the caller may not see."""
    warnings: Sequence[str] = ()


class Collector:
    """Takes the rows that fit, and one more to learn whether the query had others."""

    def __init__(self, columns: list[str], limits: Limits) -> None:
        self._columns = columns
        self._limits = limits
        self._rows: list[list[object]] = []
        self._room = limits.max_bytes
        self._truncated = False

    def add(self, raw: Sequence[object]) -> bool:
        """False once a row has been left out: stop reading."""
        self._truncated = self._truncated or not self._keep(raw)
        return not self._truncated

    def cut(self) -> None:
        """There was another row, too large to receive."""
        self._truncated = True

    def result(self) -> QueryResult:
        if self._truncated and not self._rows:
            raise SqlError(
                f"The first row alone is over the limit of {self._limits.max_bytes:,} bytes for an answer. "
                "Select fewer columns, or read a long value in parts with substr()."
            )
        return QueryResult(self._columns, self._rows, self._truncated)

    def _keep(self, raw: Sequence[object]) -> bool:
        # The first measure is rough, but it spares encoding a huge value only to drop it.
        if len(self._rows) == self._limits.max_rows or _least_size(raw) > self._room:
            return False
        row = [exact(value) for value in raw]
        self._room -= len(as_json(row).encode()) + len(",")
        if self._room < 0:
            return False
        self._rows.append(row)
        return True


def collect(columns: list[str], source: Iterable[Sequence[object]], limits: Limits) -> QueryResult:
    collector = Collector(columns, limits)
    for raw in source:
        if not collector.add(raw):
            break
    return collector.result()


def _least_size(row: Sequence[object]) -> int:
    return sum(len(value) for value in row if isinstance(value, str | bytes | memoryview))
