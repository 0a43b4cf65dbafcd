"""What has been told, and the message that is on its way. All processes on a store share it.

There is no queue: what waits for a person is in the store or the registry already, and whatever of that has
not been told is due. So a process that dies loses nothing, and a receiver that is down costs no memory.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Self, get_args

from sqlalchemy import Connection, select

from regleta.features.webhook.messages import Composer, Event, Message, Notice
from regleta.store import kv
from regleta.store.tables import approvals, now, pins

LEASE = 30
"""Seconds until another process may take a message over. It is well above a post's timeout."""
FORGOTTEN_AFTER = 300
"""What has been over for this long is told again if it comes back. A flapping mount never is."""
SINGLES, SINGLES_PERIOD = 20, 600
"""For each event, so many messages in so many seconds. The rest go into summaries."""
SUMMARY_EVERY = 60
ATTEMPTS = 5
MOST_NOTICES = 5_000

_SEEN_EVERY = 60
_NAME = "webhook"


def stored_notices(connection: Connection, pinned: Collection[str]) -> list[Notice]:
    """The pending approvals, and the withheld tools of the `pinned` mounts."""
    it = approvals.c
    pending = select(it.mount, it.id, it.name, it.agent, it.method).where(
        it.state == "pending", it.expires_at > now()
    )
    notices = [
        # A resource's name is its URI, which holds its arguments.
        Notice("approval_pending", mount, id, None if method.startswith("resources/") else name, agent)
        for mount, id, name, agent, method in connection.execute(
            pending.order_by(it.requested_at.desc()).limit(MOST_NOTICES)
        )
    ][::-1]
    withheld = select(pins.c.mount, pins.c.proposed_digest, pins.c.name).where(
        pins.c.proposed_digest.is_not(None), pins.c.mount.in_(pinned)
    )
    rows = connection.execute(withheld.order_by(pins.c.mount, pins.c.tool).limit(MOST_NOTICES))
    return notices + [Notice("tool_withheld", *row) for row in rows]


@dataclass
class Outbox:
    """Its times are seconds since 1970."""

    told: dict[str, float] = field(default_factory=dict)
    """By a notice's key: when some process last saw it."""
    singles: dict[str, list[float]] = field(default_factory=dict)
    summaries: dict[str, float] = field(default_factory=dict)
    message: Message | None = None
    attempts: int = 0
    not_before: float = 0

    @classmethod
    def load(cls, connection: Connection) -> Self:
        return cls(**kv.read(connection, _NAME) or {})

    def save(self, connection: Connection) -> None:
        kv.write(connection, _NAME, asdict(self))

    def remember(self, present: Collection[str], unknown: Collection[str], moment: float) -> None:
        """Of the keys that are told, keep those that are present, may be, or lately were."""
        self.told = {
            key: moment if key in present and moment - seen > _SEEN_EVERY else seen
            for key, seen in self.told.items()
            if key in present or key in unknown or moment - seen < FORGOTTEN_AFTER
        }

    def claim(self, notices: Mapping[str, Notice], composer: Composer, moment: float) -> Message | None:
        """The message that the caller is to post now, and then `settle`."""
        if moment < self.not_before:
            return None
        if self.message is None or self.attempts >= ATTEMPTS:
            self.message, self.attempts = self._next(notices, composer, moment), 0
        if self.message:
            self.attempts, self.not_before = self.attempts + 1, moment + LEASE
        return self.message

    def settle(self, message: Message, retry_at: float | None) -> None:
        """Without `retry_at`, the message is done with."""
        if self.message == message:
            self.message, self.not_before = message if retry_at else None, retry_at or 0

    def _next(self, notices: Mapping[str, Notice], composer: Composer, moment: float) -> Message | None:
        # The rarest event goes first, so that a flood of approvals holds up no word of a mount.
        for event in reversed(get_args(Event)):
            due = [key for key, notice in notices.items() if notice.event == event and key not in self.told]
            recent = [sent for sent in self.singles.get(event, ()) if moment - sent < SINGLES_PERIOD]
            may_sum_up = moment - self.summaries.get(event, 0) >= SUMMARY_EVERY
            has_room = len(due) + len(recent) <= SINGLES
            if not due or not (has_room or may_sum_up):
                continue
            if has_room:
                self.singles[event] = [*recent, moment]
                del due[1:]
            else:
                self.summaries[event] = moment
            self.told |= dict.fromkeys(due, moment)
            return composer.summary(event, len(due)) if due[1:] else composer.message(notices[due[0]])
        return None
