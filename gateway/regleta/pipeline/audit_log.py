"""The audit's rows wait here, off the calls' path, until they are written together."""

import secrets
import time

from regleta.store import Store, audit
from regleta.store.audit import Entry

MOST_BYTES = 64 * 2**20

_BYTES_PER_ROW = 300
_ROWS_PER_TRANSACTION = 10_000


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: list[Entry] = []
        self._bytes = 0
        self._waiting_since = 0.0
        self._writer = secrets.token_hex(8)
        self._batch_number = 0
        self._batch: list[Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def is_full(self) -> bool:
        return self._bytes > MOST_BYTES

    @property
    def delay(self) -> float:
        """For how many seconds rows have waited with none being written."""
        return time.monotonic() - self._waiting_since if self._entries else 0

    def add(self, entry: Entry) -> None:
        if not self._entries:
            self._waiting_since = time.monotonic()
        self._entries.append(entry)
        self._bytes += _size(entry)

    async def save(self) -> None:
        """Write the rows that wait now, and keep them if that fails. One caller at a time."""
        due = len(self._entries)
        while due > 0:
            # A batch that failed may have been committed, so it is repeated as it was, under its number.
            batch = self._batch = self._batch or self._entries[:_ROWS_PER_TRANSACTION]
            await self._store.append(audit.add_once, self._writer, self._batch_number, batch)
            self._batch, self._batch_number = [], self._batch_number + 1
            del self._entries[: len(batch)]
            due -= len(batch)
            self._bytes -= sum(map(_size, batch))
            self._waiting_since = time.monotonic()


def _size(entry: Entry) -> int:
    return _BYTES_PER_ROW + len(entry.name) + len(entry.arguments or "")
