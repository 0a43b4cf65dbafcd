"""Writes the audit's rows, and the running totals that spare a chart from reading them."""

import math
import operator
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, func, select, text

from regleta.calls import Outcome, request_origin
from regleta.store import kv
from regleta.store.database import copy_rows, insert_rows
from regleta.store.tables import (
    LATENCY_BINS,
    activity,
    audit,
    audit_writers,
    moment,
)

ROWS_PER_TRANSACTION = 10_000
INTERRUPTED = "The gateway stopped before this call ended. It may have had its effect."

_IF_IT_IS_LATER = (
    "ON CONFLICT (writer) DO UPDATE SET batch = excluded.batch, time = excluded.time "
    f"WHERE {audit_writers.name}.batch < excluded.batch"
)

_HIGHEST_ID = "highest-audit-id"
# A transaction takes this lock before it is given an id, and keeps it until its rows can be seen.
_WRITERS = text(
    "SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' AND granted "
    f"AND relation = '{audit.name}'::regclass "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)

MINUTE, HOUR, DAY = 60, 3600, 86_400
# Each bin ends at twice the one before, from a quarter of a millisecond. The last has no end.
BIN_ENDS = (*(2.0**power for power in range(-2, len(LATENCY_BINS) - 3)), math.inf)
COUNTS = ("calls", "errors", "refused", *LATENCY_BINS)

# In seconds: the time that a row of totals covers, and the longest chart that reads such rows.
KEPT_FOR = {MINUTE: 6 * HOUR, 15 * MINUTE: DAY, 2 * HOUR: 30 * DAY}
_KEY = ("grain", "dimension", "start", "name")
_OR_ADD_TO_IT = (
    f"ON CONFLICT ({','.join(_KEY)}) DO UPDATE SET "
    + "".join(f"{name} = {activity.name}.{name} + excluded.{name}, " for name in ("total_ms", *COUNTS))
    + f"slowest_ms = CASE WHEN excluded.slowest_ms > {activity.name}.slowest_ms "
    + f"THEN excluded.slowest_ms ELSE {activity.name}.slowest_ms END"
)

_Calls = list[tuple[str, float]]
"""Each call's outcome and duration."""
_Totals = tuple[float, ...]
"""The slowest and the total duration, and then `COUNTS`."""


class Entry(NamedTuple):
    """A row on its way to the store."""

    time: int
    """Microseconds since 1970."""
    agent: str
    method: str
    name: str
    mount: str | None
    outcome: Outcome
    duration_ms: float = 0
    detail: str | None = None
    arguments: str | None = None
    # A journal holds rows by position, so a new field goes last and has a default.
    credential: str | None = None
    address: str | None = None
    client: str | None = None
    reason: str | None = None

    @classmethod
    def of_change(
        cls, agent: str, change: str, name: str, detail: str | None = None, outcome: Outcome = "ok"
    ) -> "Entry":
        """The row of what is no call, from the request that is being served."""
        began, reason = time.time_ns() // 1000, None if outcome == "ok" else detail
        method = f"admin/{change}"
        return cls(began, agent, method, name, None, outcome, 0, detail, None, *request_origin.get(), reason)


@dataclass
class Leftovers:
    """What a dead process's journal holds."""

    writer: str
    after: int | None = None
    """The number of the last row before the journal's oldest segment."""
    ended: dict[int, Entry] = field(default_factory=dict)
    """By the row's number, in order."""
    running: dict[int | None, Entry] = field(default_factory=dict)


def add(connection: Connection, entries: Sequence[Entry]) -> None:
    _add_rows(connection, entries)
    _add_activity(connection, entries)


def _add_rows(connection: Connection, entries: Sequence[Entry]) -> None:
    if entries and connection.dialect.name == "sqlite":
        # SQLite counts on from the highest id that is left, and a collector would miss an id given twice.
        given = kv.read(connection, _HIGHEST_ID)
        if given and given > last_id(connection):
            insert_rows(connection, audit, ("id", *Entry._fields), [(given + 1, *entries[0])])
            entries = entries[1:]
    copy_rows(connection, audit, Entry._fields, entries)


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(audit.c.id))) or 0


def delete(connection: Connection, ids: Select[Any]) -> int:
    """Gives the number of rows that were deleted. Their ids are never given again."""
    highest = last_id(connection)
    deleted = connection.execute(audit.delete().where(audit.c.id.in_(ids))).rowcount
    if last_id(connection) < highest > (kv.read(connection, _HIGHEST_ID) or 0):
        kv.write(connection, _HIGHEST_ID, highest)
    return deleted


def open_writers(connection: Connection) -> set[str]:
    """The transactions that may yet commit an id below `last_id`. SQLite commits its ids in order."""
    return set(connection.scalars(_WRITERS)) if connection.dialect.name == "postgresql" else set()


def add_once(connection: Connection, writer: str, batch: int, entries: Sequence[Entry]) -> None:
    """`batch` is the writer's number for the last of these rows. It repeats a batch that may have failed."""
    claim = writer, batch, time.time_ns() // 1000
    if insert_rows(connection, audit_writers, ("writer", "batch", "time"), [claim], _IF_IT_IS_LATER):
        add(connection, entries)


def last_stored(connection: Connection, writer: str) -> int:
    """The number of the writer's last row. Nobody else adds any of its rows until this transaction ends."""
    add_once(connection, writer, 0, [])
    query = select(audit_writers.c.batch).where(audit_writers.c.writer == writer).with_for_update()
    number: int = connection.execute(query).scalar_one()
    return number


def add_leftovers(connection: Connection, left: Leftovers) -> bool:
    """Add some of the rows that are missing, and say whether to go on. It is safe to repeat."""
    stored = last_stored(connection, left.writer)
    if due := list(islice((row for row in left.ended if row > stored), ROWS_PER_TRANSACTION)):
        add_once(connection, left.writer, due[-1], [left.ended[row] for row in due])
        return True
    running = list(left.running.values())
    # A full disk or a power cut can keep a call's end out of the journal, though it reached the store.
    if stored - (left.after or 0) > len(left.ended):
        running = [entry for entry in running if not _has_row(connection, entry)]
    rows = [
        it._replace(detail=f"{it.detail or ''} {INTERRUPTED}".lstrip(), reason=INTERRUPTED) for it in running
    ]
    add_once(connection, f"{left.writer} interrupted", 1, rows)
    return False


def _has_row(connection: Connection, entry: Entry) -> bool:
    same = audit.c.time == moment(entry.time), audit.c.agent == entry.agent, audit.c.name == entry.name
    return connection.scalar(select(audit.c.id).where(*same).limit(1)) is not None


def _add_activity(connection: Connection, entries: Iterable[Entry]) -> None:
    # In order of key, so that two writers cannot each hold a row that the other waits for.
    rows = [key + sums for key, sums in sorted(_totals(entries).items())]
    insert_rows(connection, activity, (*_KEY, "slowest_ms", "total_ms", *COUNTS), rows, _OR_ADD_TO_IT)


def _totals(entries: Iterable[Entry]) -> dict[tuple[int, str, int, str], _Totals]:
    # This loop is all that is done for each call. The rest is for each agent and mount in the batch.
    by_minute: defaultdict[tuple[int, str, str], _Calls] = defaultdict(list)
    for began, agent, method, _, mount, outcome, duration_ms, _, _, _, _, _, _ in entries:
        if not method.startswith("admin/"):
            minute, call = began // 60_000_000, (outcome, duration_ms)
            by_minute[minute, "agent", agent].append(call)
            by_minute[minute, "mount", mount or ""].append(call)
    totals: dict[tuple[int, str, int, str], _Totals] = {}
    current = time.time()
    for (minute, dimension, name), calls in by_minute.items():
        sums = _sum_up(calls)
        for grain, kept_for in KEPT_FOR.items():
            if (start := minute * MINUTE // grain * grain) > current - kept_for:
                key = grain, dimension, start, name
                totals[key] = _combined(totals[key], sums) if key in totals else sums
    return totals


def _sum_up(calls: _Calls) -> _Totals:
    timed, bins, errors, refused = [], [0] * len(BIN_ENDS), 0, 0
    for outcome, duration_ms in calls:
        if outcome in ("ok", "error"):
            timed.append(duration_ms)
            bins[bisect_left(BIN_ENDS, duration_ms)] += 1
            errors += outcome == "error"
        else:
            refused += outcome in ("denied", "limited")
    return (max(timed, default=0), sum(timed), len(calls), errors, refused, *bins)


def _combined(one: _Totals, other: _Totals) -> _Totals:
    return (max(one[0], other[0]), *map(operator.add, one[1:], other[1:]))
