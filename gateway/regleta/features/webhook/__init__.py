"""`webhook`: tells a chat or a program of pending approvals, withheld tools and failed mounts.

It has no step, so no call waits for it.
"""

import asyncio
import logging
import ssl
import time
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import httpx2
from sqlalchemy import Connection

from regleta.catalogue import Catalogue
from regleta.extensions import Extension
from regleta.features.webhook.messages import Composer, Message, Notice
from regleta.features.webhook.outbox import ATTEMPTS, Outbox, stored_notices
from regleta.runtime.registry import Registry
from regleta.store import Store
from regleta.system import is_loopback, retry_delay
from regleta.tasks import PeriodicTask

TIMEOUT = 10
LONGEST_WAIT = 600

_EVERY = 0.5
_STOP_WAIT = 2
_NOTICES_PER_SECOND = 500
"""A look reads every notice, so the more there are, the longer the pause after one that found nothing due."""

logger = logging.getLogger(__name__)


class Failure(NamedTuple):
    """`why` never quotes an error or an answer, either of which may hold the URL."""

    why: str
    may_pass: bool = True
    retry_after: float = 0


class Webhook(Extension):
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._registry = registry
        self._failed: set[str] = set()
        """The mounts that have failed since the last look, though they may be back."""
        self._unsettled: tuple[Message, float | None] | None = None
        self._next_look = 0.0
        self._tls: ssl.SSLContext | None = None
        self._task = PeriodicTask("post to the webhook", [self._post_what_is_due], _EVERY)

    def start(self) -> None:
        self._task.start()

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        if self._registry.settings.webhook:
            self._failed.update(self._mounts_that_are("failed"))

    async def drain(self, seconds: float) -> None:
        """A post that is cut off is sent again, so one that is under way gets a moment to end."""
        self._task.stop()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._task.now(), _STOP_WAIT)
        self._task.abandon()

    async def _post_what_is_due(self) -> None:
        await self._settle()
        if time.monotonic() < self._next_look:
            return
        while (url := self._registry.settings.webhook) and not self._registry.closing:
            if not (claimed := await self._claim()):
                return
            message, attempt = claimed
            failure = await self._post(url.get_secret_value(), message)
            self._unsettled = message, _retry_at(failure, attempt, message["event"]) if failure else None
            await self._settle()

    async def _claim(self) -> tuple[Message, int] | None:
        registry = self._registry
        self._failed.update(self._mounts_that_are("failed"))
        failed = {name: Notice("mount_failed", name) for name in sorted(self._failed)}
        starting = {Notice("mount_failed", name).key for name in self._mounts_that_are("starting")}
        pinned = [name for name, mount in registry.mounts.items() if mount.config.pin]
        composer = Composer(registry.settings.public_url, registry.secrets.label)

        def look(connection: Connection, *, saves: bool) -> tuple[Outbox, Message | None, bool, int]:
            outbox, moment = Outbox.load(connection), time.time()
            before = deepcopy(outbox)
            notices = {it.key: it for it in (*failed.values(), *stored_notices(connection, pinned))}
            outbox.remember(notices, starting, moment)
            message = outbox.claim(notices, composer, moment)
            if saves:
                outbox.save(connection)
            return outbox, message, outbox != before, len(notices)

        # Most looks find nothing to do, and need not take the store's lock.
        outbox, message, has_changed, count = await self._store.search(partial(look, saves=False))
        if has_changed:
            outbox, message, _, count = await self._store.write(partial(look, saves=True))
        self._failed -= {name for name, notice in failed.items() if notice.key in outbox.told}
        if message:
            return message, outbox.attempts
        self._next_look = time.monotonic() + count / _NOTICES_PER_SECOND
        return None

    async def _settle(self) -> None:
        """If the store fails here, the next round begins with this, so that nothing is posted twice."""
        if self._unsettled:
            await self._store.write(_settle, *self._unsettled)
            self._unsettled = None

    async def _post(self, url: str, message: Message) -> Failure | None:
        try:
            self._tls = self._tls or await asyncio.to_thread(httpx2.create_ssl_context)
            trust_env = not is_loopback(httpx2.URL(url).host)
            client = partial(httpx2.AsyncClient, verify=self._tls, trust_env=trust_env, timeout=None)
            # It follows no redirect, and the answer's body is never read.
            async with (
                asyncio.timeout(TIMEOUT),
                await asyncio.to_thread(client) as http,
                http.stream("POST", url, json=message) as answer,
            ):
                status, retry_after = answer.status_code, answer.headers.get("retry-after", "")
        except Exception as error:
            return Failure(type(error).__name__)
        if 200 <= status < 300:
            return None
        return Failure(f"status {status}", status in (408, 429) or status >= 500, retry_delay(retry_after))

    def _mounts_that_are(self, wanted: str) -> list[str]:
        return [name for name, state in self._registry.statuses() if state == wanted]


def _settle(connection: Connection, message: Message, retry_at: float | None) -> None:
    outbox = Outbox.load(connection)
    outbox.settle(message, retry_at)
    outbox.save(connection)


def _retry_at(failure: Failure, attempt: int, event: str) -> float | None:
    if failure.may_pass and attempt < ATTEMPTS:
        return time.time() + min(max(3.0 ** (attempt - 1), failure.retry_after), LONGEST_WAIT)
    logger.error("The webhook did not take a message (%s), which is dropped: %s.", event, failure.why)
    return None
