"""Deletes old rows, and wipes the arguments of requests for approval that can no longer run.

It covers the tables of features that are off too, as an earlier config may have filled them.
"""

import asyncio
import time
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection

from regleta.extensions import Extension
from regleta.store import Store, audit, kv
from regleta.store.tables import approvals, now, usage
from regleta.tasks import PeriodicTask

OPEN_APPROVALS = ("pending", "approved")

_EVERY = 60
_EXPIRED = {"state": "expired", "fingerprint": None, "arguments": None}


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
        await store.write(audit.forget_writers)
        before = now() - timedelta(days=days) if days else None
        await store.write(audit.prune_activity, before)
        if before:
            await store.write(prune_approvals, before)
            while await store.write(audit.prune, before):  # noqa: ASYNC110 - a pause, not a poll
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
