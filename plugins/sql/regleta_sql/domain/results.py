"""A query's answer: values that survive JSON, and no more of them than the limits allow."""

import json
import math
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from regleta_sql.domain.errors import SqlError

# Most JSON readers hold every number in a double, which has exact integers only this far.
_LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Limits:
    max_rows: int
    timeout: float
    max_bytes: int = 1_000_000


@dataclass(frozen=True)
class QueryResult:
    """Rows are arrays, not objects, so that two columns may share a name."""

    columns: list[str]
    rows: list[list[object]]
    truncated: bool


@dataclass(frozen=True)
class Executed:
    rows_affected: int | None
    """None for a statement that has no such count, such as CREATE TABLE."""
    returned: QueryResult | None = None
    """What a RETURNING clause gave."""


def collect(columns: list[str], source: Iterable[Sequence[object]], limits: Limits) -> QueryResult:
    """Take the rows that fit from `source`, and one more to learn whether it had others."""
    rows: list[list[object]] = []
    room = limits.max_bytes
    for raw in source:
        # The first measure is rough, but it spares encoding a huge value only to drop it.
        if len(rows) == limits.max_rows or _least_size(raw) > room:
            break
        row = [exact(value) for value in raw]
        room -= len(as_json(row).encode()) + len(",")
        if room < 0:
            break
        rows.append(row)
    else:
        return QueryResult(columns, rows, truncated=False)
    if not rows:
        raise SqlError(
            f"The first row alone is over the limit of {limits.max_bytes:,} bytes for an answer. "
            "Select fewer columns, or read a long value in parts with substr()."
        )
    return QueryResult(columns, rows, truncated=True)


def exact(value: object) -> object:
    """`value`, or a string where JSON would lose or reject it."""
    match value:
        case int() if abs(value) > _LARGEST_EXACT_INTEGER:
            return str(value)
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case bytes():
            return b64encode(value).decode()
        case _:
            return value


def as_json(value: object) -> str:
    """Compact and unescaped, because a model pays for every character."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _least_size(row: Sequence[object]) -> int:
    return sum(len(value) for value in row if isinstance(value, str | bytes))
