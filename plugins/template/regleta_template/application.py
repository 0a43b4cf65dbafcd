"""Use cases, and the ports through which they reach the world."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from regleta_template.domain import Health


class Clock(Protocol):
    def now(self) -> datetime: ...

    def uptime(self) -> timedelta: ...


class Gateway(Protocol):
    @property
    def version(self) -> str: ...

    def failed_mounts(self) -> int: ...


def greet(name: str) -> str:
    return f"Hello, {name}! Welcome to the HRM MCP Server."


@dataclass(frozen=True)
class CheckHealth:
    clock: Clock
    gateway: Gateway

    def __call__(self) -> Health:
        return Health(
            failed_mounts=self.gateway.failed_mounts(),
            uptime=self.clock.uptime(),
            version=self.gateway.version,
            checked_at=self.clock.now(),
        )
