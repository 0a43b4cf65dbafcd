"""Mounts that run their server once for each caller, in a bounded table of instances that end when idle."""

import asyncio
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from regleta.calls import Caller
from regleta.errors import CallFailed, RegletaError
from regleta.mounts.base import STOP_GRACE, Mount, Observer
from regleta.mounts.listing import Kind
from regleta.settings import MountConfig
from regleta.tasks import background

MAX_LOCAL = 100
"""Of processes, or of a plugin's servers."""
MAX_REMOTE = 250

impersonation: ContextVar[Caller | None] = ContextVar("regleta.impersonator", default=None)


@contextmanager
def impersonating(admin: Caller) -> Iterator[None]:
    """Within it, an admin calls with another's grants, which does not lend them that caller's accounts."""
    token = impersonation.set(admin)
    try:
        yield
    finally:
        impersonation.reset(token)


def impersonator() -> Caller | None:
    return impersonation.get()


def is_impersonated() -> bool:
    return impersonator() is not None


@dataclass(eq=False)
class Instance:
    mount: Mount
    started: float = field(default_factory=time.monotonic)
    last_used: float = field(default_factory=time.monotonic)
    watched: bool = False

    def __enter__(self) -> Mount:
        """While it is in use, it is neither idle nor evicted."""
        self.mount.calls += 1
        return self.mount

    def __exit__(self, *_: object) -> None:
        self.mount.calls -= 1
        self.last_used = time.monotonic()


class InstancedMount(Mount):
    """It keeps its instances by `Caller.identity`, and is their `Observer`."""

    def __init__(self, name: str, config: MountConfig, observer: Observer) -> None:
        super().__init__(name, config, observer)
        self.repair_schema = observer.repair_schema
        self._instances: dict[str, Instance] = {}
        self._ending: dict[asyncio.Task[None], Mount] = {}
        self._queue_for_room = asyncio.Lock()
        self._kept: Counter[str] = Counter()

    @property
    def busy(self) -> bool:
        return super().busy or any(mount.busy for mount in self._running())

    @contextmanager
    def keeping(self, identity: str) -> Iterator[None]:
        """Within it, the caller's instance is neither idle nor evicted, though no call is in it."""
        self._kept[identity] += 1
        try:
            yield
        finally:
            self._kept -= Counter([identity])

    def stderr(self) -> list[str]:
        return [
            f"[{identity.removeprefix('agent:')}] {line}"
            for identity, instance in self._instances.items()
            for line in instance.mount.stderr()[-5:]
        ]

    async def watch(self, uris_by_agent: Mapping[str, frozenset[str]]) -> None:
        async def watch_for(identity: str) -> None:
            with suppress(RegletaError):
                instance = await self._instance(identity)
                instance.watched = identity in uris_by_agent
                await instance.mount.watch({identity: uris_by_agent.get(identity, frozenset())})
                await instance.mount.settled()

        watching = {identity for identity, instance in self._instances.items() if instance.watched}
        await asyncio.gather(*map(watch_for, watching | set(uris_by_agent)))

    @abstractmethod
    def mount_changed(self, mount: Mount) -> None: ...

    def resource_updated(self, mount: Mount, uri: str, agent: str | None = None) -> None:
        if owner := self._owner_of(mount):
            self._observer.resource_updated(self, uri, owner)

    def lists_announced(self, mount: Mount, kinds: Iterable[Kind]) -> None:
        """What one caller's server announces is no news to other processes."""

    @abstractmethod
    async def _instance(self, identity: str) -> Instance:
        """The caller's own, started if need be. Raises `CallFailed` if there can be none."""

    def _add(self, identity: str, build: Callable[[], Mount], lister: Mount | None = None) -> Instance:
        if self._stopping.is_set() or (self._is_full() and not self._evict()):
            raise CallFailed(f"The mount {self.name!r} cannot serve another caller now. Try again later.")
        mount = build()
        mount.become_instance_of(self, lister or mount)
        mount.start()
        self._instances[identity] = Instance(mount)
        return self._instances[identity]

    def _is_full(self) -> bool:
        return len(self._instances) >= (MAX_REMOTE if self.config.url else MAX_LOCAL)

    async def _wait_for_room(self, identity: str) -> bool:
        """For as long as the caller's own timeout allows. Says whether there was a queue."""
        if identity in self._instances or not self._is_full():
            return False
        async with self._queue_for_room:  # Only the first in the queue keeps looking.
            while self._is_full() and identity not in self._instances:
                if not all(it.mount.busy for it in self._instances.values()):
                    break
                await asyncio.sleep(0.02)
        return True

    def _evict(self) -> bool:
        """End the instance that has been idle longest, sparing those with subscriptions if it can."""
        idle = [
            (it.watched, it.last_used, identity)
            for identity, it in self._instances.items()
            if not (it.mount.busy or identity in self._kept)
        ]
        if idle:
            self._end(min(idle)[2])
        return bool(idle)

    def _end(self, identity: str, stop: Callable[[Mount], Coroutine[Any, Any, None]] | None = None) -> None:
        if instance := self._instances.pop(identity, None):
            task = background(stop(instance.mount) if stop else instance.mount.stop(STOP_GRACE))
            self._ending[task] = instance.mount
            task.add_done_callback(self._ending.pop)

    def _owner_of(self, mount: Mount) -> str | None:
        return next((identity for identity, it in self._instances.items() if it.mount is mount), None)

    def _running(self) -> list[Mount]:
        return [*(instance.mount for instance in self._instances.values()), *self._ending.values()]

    async def _serve(self) -> None:
        try:
            while not self._stopping.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), min(self.config.idle_timeout / 4, 10))
                self._end_idle()
        finally:
            await asyncio.gather(*(mount.stop(STOP_GRACE) for mount in self._running()))

    def _end_idle(self) -> None:
        now = time.monotonic()
        for identity, instance in list(self._instances.items()):
            if instance.mount.busy or instance.watched or identity in self._kept:
                instance.last_used = now
            elif now - instance.last_used > self.config.idle_timeout:
                self._end(identity)


class PersonalMount(InstancedMount):
    """Its definitions differ by caller. Its own listing stands in for a caller who has none."""

    stands_in = True

    @abstractmethod
    def listed_to(self, identity: str) -> Mount | None:
        """What has this caller's listing and takes their calls. Callers with equal listings share one."""

    @abstractmethod
    async def prepare(self, identity: str, seconds: float) -> None:
        """Learn the caller's listing if it is not known, giving their server `seconds` from its start."""

    @abstractmethod
    async def why_unlisted(self, identity: str) -> str:
        """What a caller who has no listing can do about it."""
