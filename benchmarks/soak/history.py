"""What has been done to the replicas, and when: all that may explain an answer."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Disruption:
    name: str
    # The replicas that it touches, and the mount. With no mount, the replica itself is away.
    replicas: tuple[int, ...]
    mount: str | None = None
    # Whether it may cut off calls that are under way.
    is_crash: bool = False
    began: float = field(default_factory=time.monotonic)
    ended: float = math.inf


@dataclass
class History:
    disruptions: list[Disruption] = field(default_factory=list)
    # The edition that both replicas have been seen to serve, and the one that is in their files.
    settled_edition: int = 0
    newest_edition: int = 0
    # The mount that callers leave alone, so that it goes idle.
    resting: str | None = None

    @contextmanager
    def during(self, disruption: Disruption) -> Iterator[None]:
        self.disruptions.append(disruption)
        yield
        disruption.ended = time.monotonic()

    def was_away(self, replica: int, mount: str | None, since: float) -> bool:
        return any(
            replica in each.replicas and each.mount == mount and each.ended >= since
            for each in self.disruptions
        )

    def crashed(self, replica: int, since: float) -> bool:
        return any(
            replica in each.replicas and each.is_crash and each.ended >= since for each in self.disruptions
        )
