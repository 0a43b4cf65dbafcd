"""`isolation = "agent"`: a mount that runs its server once for each agent that uses it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from regleta.calls import Result
from regleta.mounts.base import Mount, Observer
from regleta.mounts.instances import Instance, InstancedMount
from regleta.mounts.listing import Kind
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig


class IsolatedMount(InstancedMount):
    def __init__(
        self,
        name: str,
        config: MountConfig,
        observer: Observer,
        build: Callable[[Observer], Mount],
    ) -> None:
        super().__init__(name, config, observer)
        self._build = partial(build, self)
        # Serves no call, so nothing that one agent does can show in what another is listed.
        self._listing = self._build()
        self.middleware = self._listing.middleware

    def stderr(self) -> list[str]:
        return [*self._listing.stderr(), *super().stderr()]

    def mount_changed(self, mount: Mount) -> None:
        if mount is self._listing:
            self.listing, self.middleware, self.router = mount.listing, mount.middleware, mount.router
            self._publish(mount.state, mount.error)

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        if mount is self._listing:
            self._observer.lists_announced(self, kinds)

    def relist(self, kinds: Iterable[Kind]) -> None:
        self._listing.relist(kinds)

    async def _serve(self) -> None:
        self._listing.start()
        await super()._serve()

    def _running(self) -> list[Mount]:
        return [self._listing, *super()._running()]

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        with await self._instance(agent) as mount:
            if self.config.pin:
                await self.settled()  # Until it has listed, nobody knows what is withheld.
            await mount.settled()
            return await mount._request(method, params, peer, agent)

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        return await self._listing._own_request(method, params)

    async def _instance(self, identity: str) -> Instance:
        await self._wait_for_room(identity)
        return self._instances.get(identity) or self._add(identity, self._build, self._listing)
