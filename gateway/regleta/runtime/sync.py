"""Keeps this process and the store in step: it saves what happened here, and follows what others changed."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from regleta.auth.revocations import Revocations
from regleta.features.cluster.announcements import RELOAD, Announcements
from regleta.features.cluster.missed_reloads import Withdrawals
from regleta.store import Store, approvals, audit, kv, usage
from regleta.store.tables import now
from regleta.tasks import Job, PeriodicTask

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

KEYS_TRUSTED_FOR = 60
"""Seconds that issued keys go on working while the store cannot be read."""

_TIDY_EVERY = 60
_LONGEST_DELAY = 2
_SAVE_WAIT = 6

logger = logging.getLogger(__name__)


class Follower:
    """Calls a topic's job whenever any process has changed that topic."""

    def __init__(self, store: Store, jobs: Mapping[kv.Topic, Job]) -> None:
        self._store = store
        self._jobs = jobs
        self._seen: dict[str, int] = {}

    async def __call__(self) -> None:
        current = await self._store.read(kv.current)
        for topic, job in self._jobs.items():
            if topic in current and current[topic] != self._seen.get(topic):
                await job()
                self._seen[topic] = current[topic]


class Upkeep:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        steps, keyring, pins = gateway.steps, gateway.keyring, gateway.pins
        self._unread_since: float | None = None
        self._read_at = 0.0
        self._overdue = False
        self._follower = Follower(
            gateway.store,
            {"keys": self._follow_keys, "approvals": steps.approvals.refresh, "pins": pins.refresh},
        )
        self.following = PeriodicTask("read the store", [self._follow, steps.limits.refresh])
        self.announcements = Announcements(gateway.store)
        self.revocations = Revocations(gateway)
        self.withdrawals = Withdrawals(gateway)
        # A round ends at its first failure, so what takes access away goes first.
        urgent = [self.revocations.save, self.announcements.save, self.withdrawals.save]
        self.saving = PeriodicTask(
            "write to the store", [*urgent, steps.audit_log.save, pins.save, steps.limits.save, keyring.save]
        )
        self._tidying = PeriodicTask("delete old rows", [self._tidy], _TIDY_EVERY)
        self._sweeping = PeriodicTask("end revoked requests", [self._doubt_keys, gateway.admission.sweep])
        self._checking = PeriodicTask("look for revocations in the data folder", [self.revocations.refresh])

    @property
    def problem(self) -> str | None:
        """What is wrong with the store."""
        stuck = self._gateway.steps.audit_log.delay > _LONGEST_DELAY
        return (
            self.saving.problem
            or self._gateway.steps.audit_log.problem
            or self.following.problem
            or ("The audit waits for the store." if stuck else None)
            or ("The store does not answer." if self._unread_for > _LONGEST_DELAY else None)
        )

    @property
    def _unread_for(self) -> float:
        return 0 if self._unread_since is None else time.monotonic() - self._unread_since

    async def catch_up(self) -> bool:
        """Learn what others have changed by now. Says whether that could be done, and soon."""
        asked = time.monotonic()
        if self._unread_for <= _LONGEST_DELAY:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.following.now(), _LONGEST_DELAY)
        return self._read_at >= asked

    async def announce_reload(self) -> None:
        """Neither the admin nor the other workers wait long for a store that is locked or frozen."""
        self.announcements.add(RELOAD)
        told = await self.save_soon()
        if not self.announcements.joined:
            return
        self.announcements.after_reload(not told)
        if not (told or await self.broadcast("reload", None)) and self._gateway.store.outlives_data_folder:
            logger.warning("Other replicas hear of this reload once the store is back. Reload each of them.")

    async def broadcast(self, topic: str, body: object) -> bool:
        """Tell the other processes through Redis what the store cannot. Says whether that could be done."""
        return self._gateway.replicas is not None and await self._gateway.replicas.broadcast(topic, body)

    async def save_soon(self) -> bool:
        """Write what has happened by now. Says whether that could be done, and soon."""
        if not self.problem:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.saving.now(), _LONGEST_DELAY)
                return not self.saving.problem
        return False

    def start(self) -> None:
        self.following.start()
        self.saving.start()
        if self._gateway.serving:
            self._tidying.start()
            self._sweeping.start()
            self._checking.start()

    async def save(self, by: float = math.inf) -> None:
        """It gives up in time to say what is lost, before the process is ended at `by`."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.saving.now(), max(min(_SAVE_WAIT, by - time.monotonic()), 0.2))

    async def stop(self, by: float) -> None:
        # A round that went on would find the store closed, and log that as a failure.
        for routine in (self.following, self._tidying, self._sweeping, self._checking):
            routine.abandon()
        self.saving.stop()
        await self.save(by)
        self._gateway.steps.audit_log.close()

    async def _follow(self) -> None:
        began = time.monotonic()
        # Counted from the first attempt, so a machine that slept between two reads has had no outage.
        self._unread_since = self._unread_since or began
        await self._follower()
        self._unread_since, self._read_at = None, began
        self._gateway.keyring.in_doubt = False

    async def _doubt_keys(self) -> None:
        keyring = self._gateway.keyring
        # At two looks in a row, as a process that was suspended during a read finishes it on waking.
        was_overdue, self._overdue = self._overdue, self._unread_for > KEYS_TRUSTED_FOR
        if was_overdue and self._overdue and not keyring.in_doubt:
            keyring.in_doubt = True
            logger.error("Issued keys are refused until the store can be read: one may have been revoked.")

    async def _follow_keys(self) -> None:
        gateway = self._gateway
        await gateway.keyring.refresh()
        if gateway.directory.predates_first_key:
            gateway.swap(gateway.settings, gateway.directory, gateway.mounts)
            self.withdrawals.enforce()
            logger.info("A key has been issued or set, so the gateway is no longer open.")

    async def _tidy(self) -> None:
        store = self._gateway.store
        await store.write(usage.prune)
        await store.write(approvals.expire)
        await store.write(audit.forget_writers)
        days = self._gateway.settings.audit_days
        before = now() - timedelta(days=days) if days else None
        await store.write(audit.prune_activity, before)
        if before:
            await store.write(approvals.prune, before)
            while await store.write(audit.prune, before):  # noqa: ASYNC110 - a pause, not a poll
                await asyncio.sleep(0.05)  # Other processes wait for the lock too.
