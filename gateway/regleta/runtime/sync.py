"""Keeps this process and the store in step: it saves what happened here, and follows what others changed."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from regleta.auth.authentication import ApiKeys
from regleta.extensions import Extensions
from regleta.runtime.registry import Registry
from regleta.store import Store, kv
from regleta.store.journal import AuditLog
from regleta.tasks import PeriodicTask

KEYS_TRUSTED_FOR = 60
"""Seconds that issued keys go on working while the store cannot be read."""

_LONGEST_DELAY = 2
_SAVE_WAIT = 6

logger = logging.getLogger(__name__)


class StoreSync:
    """It runs the extensions' `Jobs` beside its own, which are the audit log and the API keys."""

    def __init__(
        self, store: Store, audit_log: AuditLog, api_keys: ApiKeys, registry: Registry, extensions: Extensions
    ) -> None:
        self._store = store
        self._audit_log = audit_log
        self._api_keys = api_keys
        self._registry = registry
        self._extensions = extensions
        self._seen: dict[str, int] = {}
        self._unread_since: float | None = None
        self._read_at = 0.0
        self._overdue = False
        self.reading = PeriodicTask("read the store", [self._read])
        self.writing = PeriodicTask("write to the store", [self._write])

    @property
    def problem(self) -> str | None:
        """What is wrong with the store."""
        return (
            self.writing.problem
            or self._audit_log.problem
            or self.reading.problem
            or ("The audit waits for the store." if self._audit_log.delay > _LONGEST_DELAY else None)
            or ("The store does not answer." if self._unread_for > _LONGEST_DELAY else None)
        )

    def start(self) -> None:
        self.reading.start()
        self.writing.start()

    async def catch_up(self) -> bool:
        """Learn what others have changed by now. Says whether that could be done, and soon."""
        asked = time.monotonic()
        if self._unread_for <= _LONGEST_DELAY:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.reading.now(), _LONGEST_DELAY)
        return self._read_at >= asked

    async def save_soon(self) -> bool:
        """Write what has happened by now. Says whether that could be done, and soon."""
        if not self.problem:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.writing.now(), _LONGEST_DELAY)
                return not self.writing.problem
        return False

    async def save(self, by: float = math.inf) -> None:
        """It gives up in time to say what is lost, before the process is ended at `by`."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.writing.now(), max(min(_SAVE_WAIT, by - time.monotonic()), 0.2))

    async def stop(self, by: float) -> None:
        self.reading.abandon()  # A round that went on would find the store closed, and log a failure.
        self.writing.stop()
        await self.save(by)
        self._audit_log.close()

    async def doubt_keys(self) -> None:
        """Stop trusting the issued keys once the store has gone unread for too long."""
        # At two looks in a row, as a process that was suspended during a read finishes it on waking.
        was_overdue, self._overdue = self._overdue, self._unread_for > KEYS_TRUSTED_FOR
        if was_overdue and self._overdue and not self._api_keys.in_doubt:
            self._api_keys.doubt(True)
            logger.error("Issued keys are refused until the store can be read: one may have been revoked.")

    @property
    def _unread_for(self) -> float:
        return 0 if self._unread_since is None else time.monotonic() - self._unread_since

    async def _read(self) -> None:
        began = time.monotonic()
        # Counted from the first attempt, so a machine that slept between two reads has had no outage.
        self._unread_since = self._unread_since or began
        current = await self._store.read(kv.current)
        followed = [pair for jobs in self._extensions.jobs for pair in jobs.follow.items()]
        for topic, follow in (("keys", self._follow_keys), *followed):
            if topic in current and current[topic] != self._seen.get(topic):
                await follow()
                self._seen[topic] = current[topic]
        self._unread_since, self._read_at = None, began
        self._api_keys.doubt(False)
        for job in [job for jobs in self._extensions.jobs for job in jobs.read]:
            await job()

    async def _write(self) -> None:
        first = [job for jobs in self._extensions.jobs for job in jobs.write_first]
        others = [job for jobs in self._extensions.jobs for job in jobs.write]
        for job in (*first, self._audit_log.save, *others, self._api_keys.save):
            await job()

    async def _follow_keys(self) -> None:
        registry = self._registry
        await self._api_keys.refresh()
        if registry.agents.predates_first_key:
            registry.swap(registry.settings, registry.agents, registry.mounts)
            logger.info("A key has been issued or set, so the gateway is no longer open.")
