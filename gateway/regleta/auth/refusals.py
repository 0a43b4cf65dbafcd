"""The audit's rows for refused keys and tokens. Anyone can cause them, so they are folded and rationed."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from regleta.auth.throttle import network_of
from regleta.calls import Origin
from regleta.store.audit import Entry
from regleta.store.journal import AuditLog

PERIOD = 60
"""Seconds for which the repeats of a refusal are counted, before they get one row."""
BURST, PER_PERIOD = 30, 5
"""How many sources get rows of their own: at once, and in the long run."""
UNKNOWN = "(unknown)"


class Refusal(NamedTuple):
    """It holds nothing of the key or token itself."""

    reason: str
    key_id: str | None = None
    """For a key that was issued here."""
    agent: str = UNKNOWN


@dataclass(slots=True)
class _Repeats:
    refusal: Refusal
    origin: Origin
    count: int = 0


class RefusalLog:
    """Issued keys have a ration of their own, so that a flood of guesses hides no use of a revoked one."""

    def __init__(self, log: AuditLog) -> None:
        self._log = log
        self._repeats: dict[tuple[Refusal, str], _Repeats] = {}
        self._others = Counter[Refusal]()
        self._ration = {"issued": BURST, "unknown": BURST}
        self._period_began = time.monotonic()

    def add(self, refusal: Refusal, origin: Origin) -> None:
        source = refusal, network_of(origin.address or "")
        kind = "issued" if refusal.key_id else "unknown"
        if repeats := self._repeats.get(source):
            repeats.count += 1
        elif self._ration[kind]:
            self._ration[kind] -= 1
            self._repeats[source] = _Repeats(refusal, origin)
            self._write(refusal, origin)
        else:
            self._others[refusal if refusal.key_id else Refusal("The key or token is not valid.")] += 1

    async def flush_if_due(self) -> None:
        if time.monotonic() - self._period_began >= PERIOD:
            self.flush()

    def flush(self) -> None:
        for it in self._repeats.values():
            if it.count:
                self._write(it.refusal, it.origin, f"{it.count} more like this.")
        for refusal, count in self._others.items():
            self._write(refusal, Origin(None), f"{count} more, from too many sources to list.")
        self._repeats, self._others, self._period_began = {}, Counter(), time.monotonic()
        self._ration = {kind: min(left + PER_PERIOD, BURST) for kind, left in self._ration.items()}

    def _write(self, refusal: Refusal, origin: Origin, detail: str | None = None) -> None:
        if self._log.is_full:
            return
        entry = Entry.of_change(refusal.agent, "keys/refused", refusal.key_id or UNKNOWN, detail, "denied")
        self._log.add(
            entry._replace(
                credential=f"key:{refusal.key_id}" if refusal.key_id else None,
                address=origin.address,
                client=origin.client,
                reason=refusal.reason,
            )
        )
