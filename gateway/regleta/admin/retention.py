"""Deletes old rows, and wipes the arguments of requests for approval that expire undecided.

It covers the tables of features that are off too, as an earlier config may have filled them.
"""

import asyncio
import time
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection, case, func, select

from regleta.extensions import Extension
from regleta.store import Store, credentials, kv, results
from regleta.store.audit import KEPT_FOR, delete
from regleta.store.tables import activity, approvals, audit, audit_writers, microseconds, now, usage
from regleta.tasks import PeriodicTask

OPEN_APPROVALS = ("pending", "approved")

_EVERY = 60
_ROWS_PER_PRUNING = 5_000
_WRITERS_KEPT_FOR = timedelta(days=30)
_IF_DECIDED = case((approvals.c.decided_at.is_not(None), approvals.c.arguments))
_EXPIRED = {"state": "expired", "fingerprint": None, "arguments": _IF_DECIDED}


class Retention(Extension):
    def __init__(self, store: Store, audit_days: Callable[[], float]) -> None:
        self._store = store
        self._audit_days = audit_days
        self._task = PeriodicTask("delete old rows", [self._delete_old_rows], _EVERY)

    def start(self) -> None:
        self._task.start()

    async def stop(self, by: float) -> None:
        self._task.abandon()

    async def _delete_old_rows(self) -> None:
        store, days = self._store, self._audit_days()
        await store.write(prune_usage)
        await store.write(expire_approvals)
        await store.write(results.delete_expired)
        await store.write(credentials.delete_expired_flows)
        await store.write(forget_writers)
        before = now() - timedelta(days=days) if days else None
        await store.write(prune_activity, before)
        if before:
            await store.write(prune_approvals, before)
            while await store.write(prune_audit, before):  # noqa: ASYNC110 - a pause, not a poll
                await asyncio.sleep(0.05)  # Other processes wait for the lock too.


def expire_approvals(connection: Connection) -> None:
    due = approvals.update().where(approvals.c.fingerprint.is_not(None), approvals.c.expires_at <= now())
    connection.execute(due.where(approvals.c.state.in_(OPEN_APPROVALS)).values(_EXPIRED))
    connection.execute(due.values(fingerprint=None))


def expire_approvals_of(connection: Connection, agents: Collection[str]) -> None:
    """The agents have been removed, and a namesake must not use their approvals."""
    theirs = approvals.update().where(approvals.c.agent.in_(agents), approvals.c.state.in_(OPEN_APPROVALS))
    if connection.execute(theirs.values(_EXPIRED)).rowcount:
        kv.advance(connection, "approvals")


def prune_approvals(connection: Connection, before: datetime) -> None:
    connection.execute(
        approvals.delete().where(approvals.c.requested_at < before, approvals.c.fingerprint.is_(None))
    )


def prune_usage(connection: Connection) -> None:
    connection.execute(usage.delete().where(usage.c.expires <= time.time()))


def prune_audit(connection: Connection, before: datetime) -> bool:
    """Delete some of the old rows, so that the lock is soon free again. Says whether more may be left."""
    oldest = select(audit.c.id).where(audit.c.time < before).limit(_ROWS_PER_PRUNING)
    return delete(connection, oldest) == _ROWS_PER_PRUNING


def prune_activity(connection: Connection, before: datetime | None) -> None:
    """Delete the totals that no chart shows, and those that ended before the audit's oldest rows."""
    audit_begins = microseconds(before) // 10**6 if before else 0
    for grain, kept_for in KEPT_FOR.items():
        last = max(int(time.time()) - kept_for, audit_begins) - grain
        connection.execute(activity.delete().where(activity.c.grain == grain, activity.c.start <= last))


def forget_writers(connection: Connection) -> None:
    """Not while any of a writer's rows is kept, as its journal may yet turn up."""
    before = now() - _WRITERS_KEPT_FOR
    oldest = connection.scalar(select(func.min(audit.c.time))) or before
    connection.execute(audit_writers.delete().where(audit_writers.c.time < min(before, oldest)))
