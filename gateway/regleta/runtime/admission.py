"""Who holds a key, and the end of their open requests once they no longer do."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import anyio

from regleta.calls import Agent
from regleta.logs import KEY_PREFIX

if TYPE_CHECKING:
    from regleta.runtime.gateway import Gateway


class Caller(NamedTuple):
    agent: Agent
    key: str | None


class Admission:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.open_requests: dict[anyio.CancelScope, Caller] = {}

    async def identify(self, key: str | None) -> Caller | None:
        agent = self._gateway.directory.authenticate(key)
        if agent is None and key is not None and key.startswith(KEY_PREFIX):
            # Another process may have issued it a moment ago.
            await self._gateway.upkeep.following.now()
            agent = self._gateway.directory.authenticate(key)
        return Caller(agent, key) if agent else None

    async def sweep(self) -> None:
        """A key may have been revoked, have expired, or have left the config."""
        directory = self._gateway.directory
        for scope, caller in list(self.open_requests.items()):
            agent = directory.authenticate(caller.key, in_use=False)
            if agent is None or agent.name != caller.agent.name:
                scope.cancel()
