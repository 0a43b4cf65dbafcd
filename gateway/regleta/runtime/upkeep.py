"""Keeps this process and the store in step: it saves what happened here, and follows what others changed."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from regleta.identity import Directory
from regleta.runtime.routines import Follower, Routine
from regleta.store import activity, approvals, audit, usage
from regleta.times import now

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway

_TIDY_EVERY = 60
_LONGEST_DELAY = 2
_SAVE_WAIT = 6

logger = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        steps, keyring, pins = gateway.steps, gateway.keyring, gateway.pins
        follower = Follower(
            gateway.store,
            {"keys": self._follow_keys, "approvals": steps.approvals.refresh, "pins": pins.refresh},
        )
        self.following = Routine("read the store", [follower, steps.limits.refresh])
        self.saving = Routine(
            "write to the store", [steps.audit_log.save, pins.save, steps.limits.save, keyring.save]
        )
        self._tidying = Routine("delete old rows", [self._tidy], _TIDY_EVERY)
        self._sweeping = Routine("end revoked requests", [gateway.admission.sweep])

    @property
    def problem(self) -> str | None:
        """What is wrong with the store."""
        stuck = self._gateway.steps.audit_log.delay > _LONGEST_DELAY
        return (
            self.saving.problem
            or self.following.problem
            or ("The audit waits for the store." if stuck else None)
        )

    def start(self) -> None:
        self.following.start()
        self.saving.start()
        if self._gateway.serving:
            self._tidying.start()
            self._sweeping.start()

    async def save(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.saving.now(), _SAVE_WAIT)

    async def stop(self) -> None:
        # A round that went on would find the store closed, and log that as a failure.
        for routine in (self.following, self._tidying, self._sweeping):
            routine.abandon()
        self.saving.stop()
        await self.save()
        if lost := len(self._gateway.steps.audit_log):
            logger.error("Rows of the audit are lost, because the store could not be written: %d.", lost)

    async def _follow_keys(self) -> None:
        gateway = self._gateway
        await gateway.keyring.refresh()
        if gateway.directory.is_open and gateway.keyring.ever_used:
            closed = Directory(gateway.settings, gateway.data_folder, gateway.keyring)
            gateway.swap(gateway.settings, closed, gateway.mounts)
            logger.info("A key has been issued, so the gateway is no longer open.")

    async def _tidy(self) -> None:
        store = self._gateway.store
        await store.write(usage.prune)
        await store.write(approvals.expire)
        days = self._gateway.settings.audit_days
        before = now() - timedelta(days=days) if days else None
        await store.write(activity.prune, before)
        if before:
            await store.write(approvals.prune, before)
            while await store.write(audit.prune, before):  # noqa: ASYNC110 - a pause, not a poll
                await asyncio.sleep(0.05)  # Other processes wait for the lock too.
