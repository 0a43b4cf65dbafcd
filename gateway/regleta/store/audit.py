"""The audit's rows."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Dialect, TextClause, func, select

from regleta.calls import Outcome
from regleta.masking import keepable
from regleta.store import activity
from regleta.store.bulk import copy_rows, insert_rows
from regleta.store.paging import Paging
from regleta.store.tables import NOT_OK, audit, audit_writers, by_code_point, moment
from regleta.times import now

ROWS_PER_TRANSACTION = 10_000
INTERRUPTED = "The gateway stopped before this call ended. It may have had its effect."

_ROWS_PER_PRUNING = 5_000
_WRITERS_KEPT_FOR = timedelta(days=30)
_IF_IT_IS_LATER = (
    "ON CONFLICT (writer) DO UPDATE SET batch = excluded.batch, time = excluded.time "
    f"WHERE {audit_writers.name}.batch < excluded.batch"
)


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

    @classmethod
    def of_change(
        cls, agent: str, change: str, name: str, detail: str | None = None, outcome: Outcome = "ok"
    ) -> "Entry":
        return cls(time.time_ns() // 1000, agent, f"admin/{change}", name, None, outcome, detail=detail)


@dataclass
class Leftovers:
    """What a dead process's journal holds."""

    writer: str
    after: int | None = None
    """The number of the last row before the journal's oldest segment."""
    ended: dict[int, Entry] = field(default_factory=dict)
    """By the row's number, in order."""
    running: dict[int | None, Entry] = field(default_factory=dict)


@dataclass(frozen=True)
class AuditRow:
    id: int
    time: datetime
    agent: str
    method: str
    name: str
    mount: str | None
    outcome: Outcome
    duration_ms: float
    detail: str | None
    arguments: dict[str, Any] | None


@dataclass(frozen=True)
class Filter:
    agent: str | None = None
    name: str | None = None
    """A `*` stands for any text."""
    mount: str | None = None
    outcome: Outcome | None = None
    since: datetime | None = None

    def conditions(self, dialect: Dialect) -> Iterator[ColumnElement[bool] | TextClause]:
        for column in ("agent", "mount", "outcome"):
            if wanted := getattr(self, column):
                yield audit.c[column] == keepable(wanted)
        if self.outcome not in (None, "ok"):
            yield NOT_OK  # A partial index is used only for a query that repeats its condition.
        if self.name and "*" in self.name:
            literal = keepable(self.name).replace("!", "!!").replace("%", "!%").replace("_", "!_")
            name = by_code_point(audit.c.name, dialect)
            # SQLite's LIKE ignores case as it is.
            like = name.like if dialect.name == "sqlite" else name.ilike
            yield like(literal.replace("*", "%"), escape="!")
        elif self.name:
            yield audit.c.name == keepable(self.name)
        if self.since:
            yield audit.c.time >= self.since


def add(connection: Connection, entries: Sequence[Entry]) -> None:
    copy_rows(connection, audit, Entry._fields, entries)
    activity.add(connection, entries)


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
    rows = [it._replace(detail=f"{it.detail} {INTERRUPTED}" if it.detail else INTERRUPTED) for it in running]
    add_once(connection, f"{left.writer} interrupted", 1, rows)
    return False


def _has_row(connection: Connection, entry: Entry) -> bool:
    same = audit.c.time == moment(entry.time), audit.c.agent == entry.agent, audit.c.name == entry.name
    return connection.scalar(select(audit.c.id).where(*same).limit(1)) is not None


def forget_writers(connection: Connection) -> None:
    """Not while any of a writer's rows is kept, as its journal may yet turn up."""
    before = now() - _WRITERS_KEPT_FOR
    oldest = connection.scalar(select(func.min(audit.c.time))) or before
    connection.execute(audit_writers.delete().where(audit_writers.c.time < min(before, oldest)))


def page(connection: Connection, wanted: Filter, paging: Paging) -> tuple[list[AuditRow], str | None]:
    rows, cursor = paging.fetch(
        connection, select(audit).where(*wanted.conditions(connection.dialect)), audit.c.time
    )
    parsed = (dict(row, arguments=row["arguments"] and json.loads(row["arguments"])) for row in rows)
    return [AuditRow(**row) for row in parsed], cursor


def json_lines(connection: Connection, wanted: Filter, paging: Paging) -> tuple[bytes, str | None]:
    rows, cursor = page(connection, wanted, paging)
    return b"".join(to_json(row) + b"\n" for row in rows), cursor


def prune(connection: Connection, before: datetime) -> bool:
    """Delete some of the old rows, so that the lock is soon free again. Says whether more may be left."""
    oldest = select(audit.c.id).where(audit.c.time < before).limit(_ROWS_PER_PRUNING)
    return connection.execute(audit.delete().where(audit.c.id.in_(oldest))).rowcount == _ROWS_PER_PRUNING
