"""`isolation = "agent"`: a mount that runs its server once for each agent that uses it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from regleta.calls import Result
from regleta.errors import CallFailed
from regleta.mounts.base import STOP_GRACE, Mount, Observer
from regleta.mounts.listing import Kind
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig

MAX_INSTANCES = 100


@dataclass
class _Instance:
    mount: Mount
    last_used: float = field(default_factory=time.monotonic)
    watched: bool = False


class IsolatedMount(Mount):
    def __init__(
        self,
        name: str,
        config: MountConfig,
        observer: Observer,
        build: Callable[[Observer], Mount],
    ) -> None:
        super().__init__(name, config, observer)
        self.secrets = observer.secrets
        self.repair_schema = observer.repair_schema
        self._build = build
        # Serves no call, so nothing that one agent does can show in what another is listed.
        self._listing = build(self)
        self.middleware = self._listing.middleware
        self._instances: dict[str, _Instance] = {}

    @property
    def busy(self) -> bool:
        return super().busy or any(instance.mount.busy for instance in self._instances.values())

    def stderr(self) -> list[str]:
        own = (
            f"[{agent}] {line}" for agent, it in self._instances.items() for line in it.mount.stderr()[-5:]
        )
        return [*self._listing.stderr(), *own]

    async def watch(self, uris_by_agent: Mapping[str, frozenset[str]]) -> None:
        async def watch_for(agent: str) -> None:
            with suppress(CallFailed):
                instance = self._instance(agent)
                instance.watched = agent in uris_by_agent
                await instance.mount.watch({agent: uris_by_agent.get(agent, frozenset())})
                await instance.mount.settled()

        watching = {agent for agent, instance in self._instances.items() if instance.watched}
        await asyncio.gather(*map(watch_for, watching | set(uris_by_agent)))

    def mount_changed(self, mount: Mount) -> None:
        if mount is self._listing:
            self.listing, self.middleware, self.router = mount.listing, mount.middleware, mount.router
            self._publish(mount.state, mount.error)

    def resource_updated(self, mount: Mount, uri: str, agent: str | None = None) -> None:
        for owner, instance in self._instances.items():
            if instance.mount is mount:
                self._observer.resource_updated(self, uri, owner)

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        if mount is self._listing:
            self._observer.lists_announced(self, kinds)

    def relist(self, kinds: Iterable[Kind]) -> None:
        self._listing.relist(kinds)

    async def _serve(self) -> None:
        self._listing.start()
        try:
            while not self._stopping.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), min(self.config.idle_timeout / 4, 10))
                await asyncio.gather(*(mount.stop(STOP_GRACE) for mount in self._take_idle()))
        finally:
            mounts = [self._listing, *(instance.mount for instance in self._instances.values())]
            await asyncio.gather(*(mount.stop(STOP_GRACE) for mount in mounts))

    def _take_idle(self) -> list[Mount]:
        now = time.monotonic()
        for instance in self._instances.values():
            if instance.mount.busy or instance.watched:
                instance.last_used = now
        idle = [
            agent for agent, it in self._instances.items() if now - it.last_used > self.config.idle_timeout
        ]
        return [self._instances.pop(agent).mount for agent in idle]

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        instance = self._instance(agent)
        instance.mount.calls += 1
        try:
            if self.config.pin:
                await self.settled()  # Until it has listed, nobody knows what is withheld.
            await instance.mount.settled()
            return await instance.mount._request(method, params, peer, agent)
        finally:
            instance.mount.calls -= 1
            instance.last_used = time.monotonic()

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        return await self._listing._own_request(method, params)

    def _instance(self, agent: str) -> _Instance:
        if agent not in self._instances:
            if len(self._instances) >= MAX_INSTANCES or self._stopping.is_set():
                raise CallFailed(f"The mount {self.name!r} cannot serve another agent now. Try again later.")
            mount = self._build(self)
            mount.become_instance_of(self, self._listing)
            mount.start()
            self._instances[agent] = _Instance(mount)
        return self._instances[agent]
