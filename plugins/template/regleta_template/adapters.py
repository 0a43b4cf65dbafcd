"""The ports of the application layer, implemented on the real world."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from regleta import MountStatus, __version__


@dataclass(frozen=True)
class SystemClock:
    started: float = field(default_factory=time.monotonic)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def uptime(self) -> timedelta:
        return timedelta(seconds=time.monotonic() - self.started)


@dataclass(frozen=True)
class RunningGateway:
    mounts: Callable[[], list[MountStatus]]
    version: str = __version__

    def failed_mounts(self) -> int:
        return sum(mount.state == "failed" for mount in self.mounts())
